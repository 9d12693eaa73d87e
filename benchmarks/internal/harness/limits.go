package harness

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
)

// Limits are the options that limit each topic.
type Limits struct {
	Concurrency int
	Rate        delayqueue.Rate
}

// WithQueue passes work an empty queue with these limits, and a handle on it without any.
type WithQueue func(limits Limits, work func(q, plain *durable.Queue[string]) error) error

// fill stores n items, a microsecond apart.
func fill(ctx context.Context, q *durable.Queue[string], n int, from time.Time, topicOf func(i int) string) (err error) {
	items := make([]delayqueue.Item[string], 0, 1000)
	for i := 0; i < n && err == nil; i++ {
		topic := topicOf(i)
		items = append(items, delayqueue.Item[string]{
			ID: fmt.Sprint(topic, ":", i), Topic: topic, Value: strings.Repeat("v", 100), DueAt: from.Add(time.Duration(i) * time.Microsecond),
		})
		if len(items) == cap(items) || i == n-1 {
			items, err = items[:0], q.Restore(ctx, items)
		}
	}
	return err
}

func merchant(i int) string { return fmt.Sprint("merchant-", i) }

// FullTopic reports how late the items of other topics start while a tenth of most, and then most, wait
// behind one that is full. A hundredth as many further topics have an item that is not due.
func FullTopic(ctx context.Context, report Report, most int, with WithQueue) error {
	sizes := []int{0, most / 10, most, most / 10}
	columns := []string{"none", fmt.Sprint(most / 10), fmt.Sprint(most), fmt.Sprint(most/10, ", written without limits")}
	return report.Compare("Due behind a full topic", columns, 1, func(column int) (got []Figure, err error) {
		err = with(Limits{Concurrency: 1}, func(q, plain *durable.Queue[string]) error {
			writer := q
			if column == len(sizes)-1 {
				writer = plain
			}
			if err := fill(ctx, writer, most/100, time.Now().Add(time.Hour), merchant); err != nil {
				return err
			}
			if err := fill(ctx, writer, 1+sizes[column], time.Now().Add(-time.Hour), func(int) string { return "full" }); err != nil {
				return err
			}
			got, err = latenessOfOthers(ctx, q)
			return err
		})
		return got, err
	})
}

func latenessOfOthers(ctx context.Context, q *durable.Queue[string]) ([]Figure, error) {
	const others = 100
	starts, began := make(chan time.Time, 1), time.Now()
	var waits []time.Duration
	err := While(ctx, func(ctx context.Context) error {
		return q.Run(ctx, func(_ context.Context, item delayqueue.Item[string]) error {
			if ctx.Err() == nil {
				starts <- time.Now()
			}
			if item.Topic == "full" {
				<-ctx.Done()
			}
			return nil
		})
	}, func(ctx context.Context) error {
		for i := 0; ; i++ {
			at, err := Receive(ctx, starts)
			if waits = append(waits, at.Sub(began)); err != nil || i == others {
				return err
			}
			if i > 0 { // so that the consumer is idle again
				time.Sleep(5 * time.Millisecond)
			}
			began = time.Now()
			if err := q.Schedule(ctx, fmt.Sprint("other:", i), "", 0, delayqueue.WithTopic(fmt.Sprint("other-", i))); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return []Figure{
		Time("From Run to the first claim", waits[0]), Time("From Schedule to start: the first other item", waits[1]),
		Time("The median of 100", Percentile(waits[1:], 50)), Time("The 90th percentile", Percentile(waits[1:], 90)),
	}, nil
}

// ManyTopics reports how fast a tenth of most items drain, and then most, with ten items to a topic.
// Each drain is timed from the call of Run, for at most the given period.
func ManyTopics(ctx context.Context, report Report, most int, period time.Duration, with WithQueue) error {
	const perTopic = 10
	limits := []Limits{{}, {Concurrency: 1}, {Concurrency: 1, Rate: delayqueue.Rate{Every: time.Second / 50}}}
	return report.Compare("Drain", []string{"no limits", "one at a time", "and 50 a second"}, 1, func(column int) (got []Figure, err error) {
		for _, shape := range []struct {
			items   int
			order   string
			topicOf func(int) string
		}{
			{most / 10, "topic by topic", func(i int) string { return merchant(i / perTopic) }},
			{most / 10, "in turns", func(i int) string { return merchant(i % max(most/10/perTopic, 1)) }},
			{most, "topic by topic", func(i int) string { return merchant(i / perTopic) }},
		} {
			err := with(limits[column], func(q, _ *durable.Queue[string]) error {
				if err := fill(ctx, q, shape.items, time.Now().Add(-time.Hour), shape.topicOf); err != nil {
					return err
				}
				rate, err := drainRate(ctx, q, shape.items, period)
				got = append(got, PerSecond.Figure(fmt.Sprint(shape.items/perTopic, " topics of 10, due ", shape.order), rate))
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		return got, nil
	})
}

// drainRate runs a consumer until it has handled n items or the period is over.
func drainRate(ctx context.Context, q *durable.Queue[string], n int, period time.Duration) (perSecond float64, err error) {
	var runs atomic.Int64
	running, stop := context.WithTimeout(ctx, period)
	defer stop()
	start := time.Now()
	err = q.Run(running, func(context.Context, delayqueue.Item[string]) error {
		if runs.Add(1) == int64(n) {
			stop()
		}
		return nil
	})
	return float64(runs.Load()) / time.Since(start).Seconds(), err
}
