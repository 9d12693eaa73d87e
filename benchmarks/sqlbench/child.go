package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/delayqueue/delayqueue/benchmarks/internal/harness"
)

type role int

const (
	producer role = iota // schedules Items that are due at once, Rate a second
	starter              // opens our queue and waits for one delivery
	consumer             // drains our queue
)

// task is the work of a child process. The parent sends it twice: first to make
// the child ready, and then to make it begin.
type task struct {
	Role                         role
	Database, Contender, Address string
	Items, Rate                  int
}

type result struct {
	Began, Ended time.Time
	Handled      int
}

// inChildren runs a task in n child processes, which all begin at the same time.
func (b *bench) inChildren(ctx context.Context, n int, t task) (results []result, err error) {
	t.Database = b.db.name
	children := make([]*harness.Child[task, result], n)
	for i := range children {
		if children[i], err = harness.StartChild[task, result](ctx); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, children[i].Stop()) }()
	}
	results = make([]result, n)
	askAll := func() error {
		var group errgroup.Group
		for i, child := range children {
			group.Go(func() (err error) {
				results[i], err = child.Ask(t)
				return err
			})
		}
		return group.Wait()
	}
	if err := askAll(); err != nil {
		return nil, err
	}
	return results, askAll()
}

// serveTask is the child's side of inChildren.
func serveTask(ctx context.Context) error {
	var begin func() (result, error)
	return harness.Serve(func(t task) (_ result, err error) {
		if begin != nil {
			return begin()
		}
		begin, err = t.prepare(ctx)
		return result{}, err
	})
}

// prepare does what is not to be timed, and returns the rest of the task.
func (t task) prepare(ctx context.Context) (func() (result, error), error) {
	db, err := harness.Find("database", t.Database, databases)
	if err != nil {
		return nil, err
	}
	switch t.Role {
	case starter:
		return func() (result, error) { return openAndDeliverOne(ctx, db, t.Address) }, nil
	case consumer:
		q, err := db.openOurs(ctx, t.Address, nil)
		return func() (result, error) {
			r, err := q.drainAll(ctx)
			return r, errors.Join(err, q.close())
		}, err
	}
	c, err := harness.Find("contender", t.Contender, db.contenders())
	if err != nil {
		return nil, err
	}
	q, err := c.open(ctx, t.Address, usualWorkers)
	return func() (result, error) {
		return result{}, errors.Join(produce(ctx, q.schedule, t.Items, t.Rate, 0), q.close())
	}, err
}

func openAndDeliverOne(ctx context.Context, db database, address string) (result, error) {
	r := result{Began: time.Now()}
	q, err := db.openOurs(ctx, address, nil)
	if err != nil {
		return r, err
	}
	delivered := make(chan time.Time, 1)
	err = consumeWhile(ctx, q, func(string) { delivered <- time.Now() }, func(ctx context.Context) (err error) {
		r.Ended, err = harness.Receive(ctx, delivered)
		return err
	})
	return r, errors.Join(err, q.close())
}
