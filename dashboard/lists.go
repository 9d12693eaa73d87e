package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
)

const (
	// listLen is about how many rows a page of a list has.
	listLen = 20

	// mostCounted bounds how many entries are read to count them, or to sum up their reasons.
	mostCounted = 1000

	// mostReads bounds the calls for a list without a filter, which returns few entries in each if they are large.
	mostReads = 2 * listLen

	// searchTime is how long a list goes on looking. On Redis a prefix can take longer, and
	// the next page then goes on with the search.
	searchTime = 2 * time.Second
)

// lister reads the items of one queue for one request.
type lister[T any] struct {
	typed[T]
	now        time.Time // on the queue's clock
	showValues bool
	deadline   time.Time
}

type reader[T any] = func(context.Context, inspect.Query) ([]entry[T], string, error)

func (q typed[T]) fillLists(ctx context.Context, view *queueView, showValues bool) {
	l, at := lister[T]{q, view.status.Now, showValues, time.Now().Add(searchTime)}, view.address
	var reading sync.WaitGroup
	reading.Go(func() {
		if view.Upcoming = l.list(ctx, q.source.Pending, at.filter, at.after, view.Stats.Pending); view.Upcoming.HasMore {
			l.countFor(ctx, q.source.Pending, at.filter, view.Upcoming)
		}
	})
	if view.DeadLetters != nil {
		reading.Go(func() {
			view.Dead = l.list(ctx, q.source.Dead, at.filter, at.deadAfter, *view.DeadLetters)
			if view.Dead.Total > 0 {
				counted := l.countFor(ctx, q.source.Dead, at.filter, view.Dead)
				view.Dead.Reasons, view.Dead.SummedUp = sumUp(counted), len(counted)
			}
		})
	}
	running, err := q.source.Running(ctx, showValues)
	view.Running = &list{Rows: l.rows(running[:min(len(running), listLen)]), tally: tally{Total: len(running)}, Problem: showError(err)}
	if at.id != "" {
		view.Lookup = l.lookUp(ctx, at.id, running)
		if trimmed := strings.TrimSpace(at.id); view.Lookup.IsUnknown() && trimmed != at.id && trimmed != "" {
			view.Lookup = l.lookUp(ctx, trimmed, running)
		}
		view.Lookup.Problem = cmp.Or(view.Lookup.Problem, view.Running.Problem)
	}
	reading.Wait()
}

// collect reads at least query.Size entries, unless there are fewer or that costs too much.
func (l lister[T]) collect(ctx context.Context, read reader[T], query inspect.Query) (entries []entry[T], next string, err error) {
	type name struct{ id, key string }
	seen := make(map[name]bool) // a scan may meet an entry twice
	for wanted, reads := query.Size, 1; ; query.Size, reads = wanted-len(entries), reads+1 {
		some, next, err := read(ctx, query)
		if err != nil {
			return entries, query.After, err
		}
		for _, e := range some {
			if !seen[name{e.Item.ID, e.Key}] {
				seen[name{e.Item.ID, e.Key}], entries = true, append(entries, e)
			}
		}
		isCostly := time.Now().After(l.deadline) || reads == mostReads && query.Filter.IsEmpty()
		if query.After = next; next == "" || len(entries) >= wanted || isCostly {
			return entries, next, nil
		}
	}
}

// list returns a page of what matches, out of so many entries in all.
func (l lister[T]) list(ctx context.Context, read reader[T], filter rules.Filter, after string, all int) *list {
	entries, next, err := l.collect(ctx, read, inspect.Query{Filter: filter, After: after, Size: listLen, WithValues: l.showValues})
	if err == nil && next != "" && len(entries) >= listLen && l.letters != nil { // a store cannot tell a full page from the last
		if more, further, err := read(ctx, inspect.Query{Filter: filter, After: next, Size: 1}); err == nil && len(more) == 0 {
			next = further
		}
	}
	result := &list{Rows: l.rows(entries), tally: tally{Total: all}, Problem: showError(err)}
	if err == nil {
		result.Next = showCursor(next)
	}
	if !filter.IsEmpty() {
		result.tally = tally{len(entries), after != "" || next != "" || err != nil}
	}
	return result
}

// count reads the first matches without their values.
func (l lister[T]) count(ctx context.Context, read reader[T], filter rules.Filter) ([]entry[T], tally) {
	entries, next, err := l.collect(ctx, read, inspect.Query{Filter: filter, Size: mostCounted + 1})
	n := min(len(entries), mostCounted)
	return entries[:n], tally{n, err != nil || next != "" || n < len(entries)}
}

// countFor is count, and puts the number into a page that lacks it.
func (l lister[T]) countFor(ctx context.Context, read reader[T], filter rules.Filter, page *list) (counted []entry[T]) {
	counted, matches := l.count(ctx, read, filter)
	if page.HasMore && (matches.Total >= page.Total || !matches.HasMore) {
		page.tally = matches
	}
	return counted
}

func (l lister[T]) lookUp(ctx context.Context, id string, running []entry[T]) *lookup {
	found := &lookup{ID: showID(id)}
	query := inspect.Query{Filter: rules.Filter{IDPrefix: id}, IsExact: true, Size: 1, WithValues: l.showValues}
	pending, _, err := l.collect(ctx, l.source.Pending, query)
	isSought := func(e entry[T]) bool { return e.Item.ID == id }
	if len(pending) > 0 {
		found.Pending = &l.rows(pending)[0]
	} else if err == nil && !slices.ContainsFunc(running, isSought) {
		running, err = l.source.Running(ctx, l.showValues) // it may have started between the two reads
	}
	if i := slices.IndexFunc(running, isSought); i >= 0 {
		found.Running = &l.rows(running[i : i+1])[0]
	}

	// The letters come in any order. If they are many, finding the newest must not read all their values.
	query.Size = listLen + 1
	letters, _, deadErr := l.collect(ctx, l.source.Dead, query)
	if found.HasMoreDead = len(letters) > listLen; found.HasMoreDead {
		query.Size, query.WithValues, l.showValues = mostCounted, false, false
		letters, _, deadErr = l.collect(ctx, l.source.Dead, query)
	}
	slices.SortFunc(letters, func(a, b entry[T]) int { return b.DiedAt.Compare(a.DiedAt) })
	found.Dead, found.Problem = l.rows(letters[:min(len(letters), listLen)]), showError(cmp.Or(err, deadErr))
	return found
}

func (l lister[T]) rows(entries []entry[T]) []row {
	rows := make([]row, len(entries))
	for i, e := range entries {
		it := &e.Item
		rows[i] = row{
			ID: showID(it.ID), Topic: showTopic(it.Topic), Priority: int(it.Priority), Attempt: it.Attempt, LastError: cut(it.LastError, maxErrorLen),
			Due: l.moment(it.DueAt), Rule: it.Repeat.String(), Planned: l.moment(it.PlannedAt), Undecodable: e.IsUndecodable,
			Started: l.moment(e.StartedAt), Trouble: troubleOf(e, l.now),
			Key: showID(e.Key), Reason: cut(e.Reason, maxErrorLen), Died: l.moment(e.DiedAt),
		}
		if len(it.Topic) <= maxLinkedLen {
			rows[i].TopicLink = address{filter: rules.Filter{Topic: it.Topic}}.link()
		}
		if l.showValues && e.IsUndecodable {
			rows[i].Value = cut(string(e.Raw), maxValueLen)
		} else if l.showValues {
			rows[i].Value = showValue(it.Value, l.letters == nil)
		}
	}
	return rows
}

// moment returns nil for the zero time.
func (l lister[T]) moment(t time.Time) *moment {
	if t.IsZero() {
		return nil
	}
	// Unix seconds, since a Duration ends at 292 years.
	fromNow := float64(t.Unix()-l.now.Unix()) + float64(t.Nanosecond()-l.now.Nanosecond())/1e9
	return &moment{At: t.UTC().Format(time.RFC3339Nano), FromNow: seconds(fromNow), Text: t.UTC().Format("2006-01-02 15:04:05 MST")}
}
