package child

import (
	"context"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

// Write is a Schedule or a Cancel, and a line of a producer's input.
type Write struct {
	Number   int // from 1
	Cancel   bool
	ID       string
	Value    string
	Delay    time.Duration
	Priority delayqueue.Priority

	// These need a Shop.
	IsOrder  bool  // the write is a Place or a Pay
	RollBack bool  // a Place ends with a rollback
	StallAt  Point // a Place is answered there, and goes no further
}

// Apply makes the write on a queue.
func (w Write) Apply(ctx context.Context, queue Queue) (canceled bool, err error) {
	switch {
	case w.IsOrder && w.Cancel:
		return queue.(Shop).Pay(ctx, w.ID)
	case w.IsOrder:
		return false, queue.(Shop).Place(ctx, w, w.reached)
	case w.Cancel:
		return queue.Cancel(ctx, w.ID)
	}
	return false, queue.Schedule(ctx, w.ID, w.Value, w.Delay, delayqueue.WithPriority(w.Priority))
}

func (w Write) reached(point Point) {
	if point == w.StallAt {
		report(Answer{Number: w.Number})
		select {}
	}
}

// Answer is a line of a producer's output. The first has the Number 0, and says
// that the producer has reached the store.
type Answer struct {
	Number   int
	Canceled bool
	Error    string
}

// produce makes writes, all at the same time, until the process is killed.
func produce(config Config, open Open) error {
	queue, err := open(config.Address, &durable.Options[string]{})
	if err != nil {
		return err
	}
	if _, err := queue.Stats(context.Background()); err != nil {
		return err
	}
	report(Answer{})
	takeOrders(func(w Write) {
		go func() {
			canceled, err := w.Apply(context.Background(), queue)
			answer := Answer{Number: w.Number, Canceled: canceled}
			if err != nil {
				answer.Error = err.Error()
			}
			report(answer)
		}()
	})
	return nil
}
