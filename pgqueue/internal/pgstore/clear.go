package pgstore

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

const (
	clearSQL = `SELECT removed, held, holders FROM @clear($1, $2, $3, $4, $5, $6, $7)`

	// A blocked Clear waits a multiple of the time that its try took. Otherwise one that keeps
	// starting over would hold up the queue most of the time.
	restPerClearTime = 4
	longestClearRest = 10 * time.Second
)

// clearWait has the ids and transactions that blocked the latest Clear, and when it may try
// again.
type clearWait struct {
	held      [][]byte // see delayqueue_clear
	holders   []string
	notBefore time.Time
}

func (s *Store) clear(ctx context.Context, number uint64, fence bool) ([]store.Result, error) {
	wait, began := *s.clearWait.Load(), time.Now()
	switch {
	case began.Before(wait.notBefore) && !fence:
		return []store.Result{{Blocked: true}}, nil
	case began.Sub(wait.notBefore) > longestClearRest: // this is left from a Clear whose caller gave up
		wait = clearWait{}
	}
	var removed *int
	err := s.takeTurn(ctx, s.sql.clear, []any{format, s.Queue, s.sender, number, fence, wait.held, wait.holders},
		into(&removed, &wait.held, &wait.holders))
	switch {
	case err != nil:
		return nil, err
	case removed != nil:
		s.clearWait.Store(new(clearWait))
		return []store.Result{{Cleared: *removed}}, nil
	}
	wait.notBefore = time.Now().Add(min(restPerClearTime*time.Since(began), longestClearRest))
	s.clearWait.Store(&wait)
	return []store.Result{{Blocked: true}}, nil
}
