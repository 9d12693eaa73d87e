package dashboard

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// This file reads the items of one queue into views.

func (q typed[T]) fillLists(ctx context.Context, view *queueView, showValues bool) {
	q.showValues = showValues
	if view.Lookup != nil {
		q.lookUp(ctx, view.Lookup)
	}
	view.Running, view.Upcoming = q.running(ctx, view.Lookup), q.upcoming(ctx)
	if q.stored != nil {
		view.Dead = q.dead(ctx)
	}
}

func (q typed[T]) row(it delayqueue.Item[T], decoded bool) row {
	r := row{
		ID: showID(it.ID), Topic: showTopic(it.Topic), Priority: int(it.Priority), Attempt: it.Attempt,
		Due: momentOf(it.DueAt), Rule: it.Repeat.String(), Undecodable: !decoded,
	}
	if !it.PlannedAt.IsZero() {
		r.Planned = momentOf(it.PlannedAt)
	}
	if decoded && q.showValues {
		r.Value = showValue(it.Value, q.stored == nil)
	}
	return r
}

func (q typed[T]) lookUp(ctx context.Context, into *lookup) {
	it, found, err := q.queue.Get(ctx, parseID(into.ID))
	if found {
		r := q.row(it, err == nil)
		into.Pending = &r
	} else {
		into.Problem = showError(err)
	}
}

// running lists the running items. If an id is being searched for, it also notes in sought
// whether that id is running.
func (q typed[T]) running(ctx context.Context, sought *lookup) *list {
	attempts, err := q.queue.Running(ctx)
	result := &list{Rows: []row{}, Total: len(attempts)}
	undecodable := new(store.UndecodableError)
	if !errors.As(err, &undecodable) {
		result.Problem = showError(err)
	}
	var soughtID string
	if sought != nil {
		soughtID, sought.Problem = parseID(sought.ID), cmp.Or(sought.Problem, result.Problem)
	}
	for i, a := range attempts {
		isSought := sought != nil && a.Item.ID == soughtID
		if i >= listLen && !isSought {
			continue
		}
		r := q.row(a.Item, !slices.Contains(undecodable.IDs, a.Item.ID))
		if !a.StartedAt.IsZero() {
			r.Started = momentOf(a.StartedAt)
		}
		if isSought {
			sought.Running = &r
		}
		if i < listLen {
			result.Rows = append(result.Rows, r)
		}
	}
	return result
}

// next yields the first pending items, and goes on after a value that cannot be
// decoded. Any other error comes last, without an id.
func (q typed[T]) next(ctx context.Context) iter.Seq2[delayqueue.Item[T], error] {
	if q.stored != nil {
		return q.stored.Pending(ctx)
	}
	return func(yield func(delayqueue.Item[T], error) bool) {
		items, err := q.queue.Upcoming(ctx, listLen)
		for _, it := range items {
			if !yield(it, nil) {
				return
			}
		}
		if err != nil {
			yield(delayqueue.Item[T]{}, err)
		}
	}
}

func (q typed[T]) upcoming(ctx context.Context) *list {
	result := &list{Rows: []row{}}
	for it, err := range q.next(ctx) {
		if it.ID == "" {
			result.Problem = showError(err)
		} else if result.Rows = append(result.Rows, q.row(it, err == nil)); len(result.Rows) == listLen {
			break
		}
	}
	return result
}

func (q typed[T]) dead(ctx context.Context) *list {
	letters, err := q.stored.RecentDead(ctx, listLen)
	result := &list{Rows: []row{}}
	if len(letters) > 0 {
		result.Total, err = q.stored.DeadLen(ctx)
	}
	result.Problem = showError(err)
	for _, letter := range letters {
		isDamaged := letter.Item.ID == ""
		r := q.row(letter.Item, !isDamaged)
		r.Key, r.Reason = showID(letter.Key), cut(letter.Error, maxErrorLen)
		if !isDamaged {
			r.Died = momentOf(letter.At)
		}
		// A zero value may mean that decoding failed, so show the stored bytes instead.
		if q.showValues && reflect.ValueOf(&letter.Item.Value).Elem().IsZero() {
			r.Value = cut(string(letter.Raw), maxValueLen)
		}
		result.Rows = append(result.Rows, r)
	}
	return result
}

func momentOf(t time.Time) *moment {
	// Unix seconds, since a Duration ends at 292 years.
	now := time.Now()
	fromNow := float64(t.Unix()-now.Unix()) + float64(t.Nanosecond()-now.Nanosecond())/1e9
	return &moment{At: t.UTC().Format(time.RFC3339Nano), FromNow: seconds(fromNow), Text: t.UTC().Format("2006-01-02 15:04:05 MST")}
}
