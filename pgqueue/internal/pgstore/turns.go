package pgstore

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// The queue's own calls pass over an id that is locked, so that it holds up no other. But
// users' transactions wait in line for the lock, and if they keep coming the id is never free.
// So once an id has blocked the queue for a while, a connection on the side joins that line.
// When it has the lock, the next call that needs the id is made in its transaction.
const (
	// blockedBeforeTurn is longer than most transactions, which are not worth a connection.
	blockedBeforeTurn = 25 * time.Millisecond

	maxTurns    = 4                // at a time
	longestWait = 10 * time.Second // in line, before another id gets the connection

	// A turn that no call has come for is given up. If the client has frozen, the server ends it.
	longestOffer = 250 * time.Millisecond
	longestHold  = time.Second

	// forgetAfter is how long a wish that nobody repeats is kept, and an unused connection.
	forgetAfter = 2 * time.Second
)

// wish is a need for an id.
type wish struct {
	purpose purpose
	id      string
}

type purpose uint8

const (
	toWrite purpose = iota
	toSettle
	toClaim
)

// standing is how a wish has fared.
type standing struct {
	since, latest time.Time // when it was first and last blocked
	isNewID       bool      // the id's row was not committed

	holder string // for a claim: the transaction that had the lock

	isInLine bool // a connection waits for the lock
}

// turn is a connection whose open transaction holds an id.
type turn struct {
	*pgxpool.Conn
	taken chan struct{} // closed when a call has come for it
}

// turns gets a Store its turns on busy ids.
type turns struct {
	store *Store

	mu          sync.Mutex
	wishes      map[wish]*standing
	offered     map[wish]turn
	side        *side // nil while no connection is needed
	lastBlocked time.Time
	isTidying   bool // a timer will call tidy
}

// side is the connections for turns.
type side struct {
	*pgxpool.Pool
	ctx    context.Context
	cancel context.CancelFunc
	users  int // goroutines in line; turns.mu guards it
}

func newTurns(s *Store) *turns {
	return &turns{store: s, wishes: make(map[wish]*standing), offered: make(map[wish]turn)}
}

// note is told whether a call has found the id locked. isNewID says that its row was not committed.
func (t *turns) note(w wish, isBlocked, isNewID bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !isBlocked {
		delete(t.wishes, w)
		return
	}
	s := t.blockedLocked(w)
	s.isNewID = isNewID
	t.joinLineLocked(w, s)
}

// passedOver is note for a due item, and returns for how long that has been blocked. It asks for
// a turn only once the id has gone from one holder to another. Otherwise the turns would keep
// the items of a transaction that ends from starting in their order.
func (t *turns) passedOver(id, holder string) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.blockedLocked(wish{toClaim, id})
	if s.holder = cmp.Or(s.holder, holder); s.holder != holder {
		t.joinLineLocked(wish{toClaim, id}, s)
	}
	return s.latest.Sub(s.since)
}

func (t *turns) blockedLocked(w wish) *standing {
	if t.wishes[w] == nil {
		t.wishes[w] = &standing{since: time.Now()}
	}
	if !t.isTidying {
		t.isTidying = true
		time.AfterFunc(forgetAfter, t.tidy)
	}
	t.lastBlocked = time.Now()
	t.wishes[w].latest = t.lastBlocked
	return t.wishes[w]
}

// joinLineLocked has a connection wait for the id, if it is time and one is free.
func (t *turns) joinLineLocked(w wish, s *standing) {
	if _, isOffered := t.offered[w]; isOffered || s.isInLine || s.latest.Sub(s.since) < blockedBeforeTurn {
		return
	}
	if t.side == nil {
		pool, err := t.store.newSidePool(maxTurns)
		if err != nil {
			return
		}
		t.side = &side{Pool: pool}
		t.side.ctx, t.side.cancel = context.WithCancel(context.Background())
	}
	if t.side.users < maxTurns {
		t.side.users++
		s.isInLine = true
		go t.waitInLine(t.side, w, s)
	}
}

// isWanted reports whether any of the ids has blocked such a call lately.
func (t *turns) isWanted(p purpose, ids map[string]bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id := range ids {
		if t.wishes[wish{p, id}] != nil {
			return true
		}
	}
	return false
}

// isOffered reports whether a turn waits for its call.
func (t *turns) isOffered() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.offered) > 0
}

// awaitsCommit reports whether a write to id can only fail for now. Trying would cost the
// whole batch a lock timeout, and put an error into the server's log.
func (t *turns) awaitsCommit(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.wishes[wish{toWrite, id}]
	if s == nil || !s.isNewID || !s.isInLine {
		return false
	}
	t.blockedLocked(wish{toWrite, id})
	return true
}

func (t *turns) waitInLine(side *side, w wish, s *standing) {
	conn, err := t.lock(side, w.id)
	mine := turn{conn, make(chan struct{})}
	t.mu.Lock()
	s.isInLine, s.since = false, time.Now()
	if err != nil {
		s.since = s.since.Add(forgetAfter) // the server may refuse connections, or other ids need one
	}
	isWanted := err == nil && t.wishes[w] == s
	if isWanted {
		t.offered[w] = mine
	}
	t.mu.Unlock()

	if isWanted {
		t.store.settings.Unblocked(w.id)
		select {
		case <-mine.taken:
		case <-time.After(longestOffer):
		case <-side.ctx.Done():
		}
		conn = t.take(func(offer wish) bool { return t.offered[offer] == mine })
	}
	if conn != nil {
		release(conn)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	side.users--
}

// lock returns a connection whose open transaction holds id, unless there is an error.
func (t *turns) lock(side *side, id string) (*pgxpool.Conn, error) {
	ctx, cancel := context.WithTimeout(side.ctx, longestWait+longestHold)
	defer cancel()
	conn, err := side.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	c := &call{store: t.store, args: args{"id": []byte(id), "longest_wait": millis(longestWait), "longest_hold": millis(longestHold)}}
	c.batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	c.add(statement{name: "begin"}, nil).add(statement{name: "wait for id"}, nil).add(statement{name: "delete blank row"}, nil)
	return conn, conn.SendBatch(ctx, &c.batch).Close()
}

// release ends the connection's transaction, if it has one. If that fails, the pool closes it.
func release(conn *pgxpool.Conn) {
	defer conn.Release()
	if conn.Conn().PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), longestHold)
		defer cancel()
		_, _ = conn.Exec(ctx, "ROLLBACK")
	}
}

// send makes a call, in the transaction of a turn that it serves if there is one. A call of
// more than largestMessage must serve none. The server does not time a client that has begun to send.
func (t *turns) send(ctx context.Context, c *call, serves func(wish) bool) error {
	conn := t.take(serves)
	if conn == nil {
		return c.send(ctx)
	}
	defer release(conn)
	c.batch.Queue("COMMIT")
	return explain(conn.SendBatch(ctx, &c.batch).Close())
}

// take returns the connection of a turn, or nil. It calls serves under the lock.
func (t *turns) take(serves func(wish) bool) *pgxpool.Conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	for w, offer := range t.offered {
		if serves(w) {
			delete(t.offered, w)
			close(offer.taken)
			return offer.Conn
		}
	}
	return nil
}

// tidy forgets old wishes. It closes the connections once none has been needed since its last call.
func (t *turns) tidy() {
	t.mu.Lock()
	maps.DeleteFunc(t.wishes, func(_ wish, s *standing) bool { return time.Since(s.latest) >= forgetAfter })
	goesOn := time.Since(t.lastBlocked) < forgetAfter
	t.isTidying = goesOn
	t.mu.Unlock()
	if goesOn {
		time.AfterFunc(forgetAfter, t.tidy)
	} else {
		t.close()
	}
}

// close gives up all turns, and closes their connections. A later wish opens new ones.
func (t *turns) close() {
	t.mu.Lock()
	side := t.side
	t.side = nil
	t.mu.Unlock()
	if side != nil {
		side.cancel()
		side.Close()
	}
}

// Close ends the Store's work in the background. The Store can still be used.
func (s *Store) Close() { s.turns.close() }
