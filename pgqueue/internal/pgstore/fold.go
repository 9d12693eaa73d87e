package pgstore

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// A fold merges a queue's rows in delayqueue_counts into one. foldEvery is about how many
	// rows gather between two folds.
	foldEvery = 200

	foldTimeout = time.Minute
)

// addedCounts is told how many rows a call has added, and starts a fold with the
// probability rows/foldEvery. That way short-lived processes do their share too.
func (s *Store) addedCounts(rows int) {
	if rand.N(foldEvery) < rows {
		s.foldSoon()
	}
}

// foldSoon merges the queue's counts in the background. A caller's transaction
// cannot do that: it would hold the rows, or fail to serialize.
func (s *Store) foldSoon() {
	if !s.folding.CompareAndSwap(false, true) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), foldTimeout)
		defer cancel()
		began := time.Now()
		c := s.newCall(args{"clock": s.now().micros}, variant{}).add(statement{name: "try to lock topics"}, nil)
		_ = c.add(statement{name: "fold"}, nil).sendOn(ctx, s.Pool) // the sums are right without it

		// While an old transaction blocks vacuum, each fold scans the rows that earlier ones
		// deleted. Pausing afterwards keeps that to a small share of the server's time.
		time.AfterFunc(min(10*time.Since(began), foldTimeout), func() { s.folding.Store(false) })
	}()
}
