package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// A change to many takes as many requests as it needs. Each works for sliceTime and says where the
// next is to go on, so no proxy times out, and no work goes on once the operator has left.
const (
	sliceTime = time.Second

	// batchTimeout leaves a batch that began within sliceTime room to end.
	batchTimeout = 8 * time.Second
)

type bulkAction struct {
	kind       inspect.Action
	past, noun string
}

var bulkActions = map[string]bulkAction{
	"cancel-all":  {inspect.Cancel, "Canceled", "pending item"},
	"requeue-all": {inspect.Requeue, "Requeued", "dead letter"},
	"delete-all":  {inspect.Delete, "Deleted", "dead letter"},
}

// progress has the fields of the form that goes on with the change. After is empty at the end.
type progress struct {
	Do      string `json:"do"`
	Topic   string `json:"topic"`
	Prefix  string `json:"prefix"`
	All     bool   `json:"all"`
	Done    int    `json:"done"`
	Refused int    `json:"refused"`
	After   string `json:"after"`
}

func (q typed[T]) changeMany(ctx context.Context, action bulkAction, asked request) result {
	filter := filterOf(asked.Values)
	if filter.All = asked.Get("all") == "true"; filter.CheckForChange() != nil {
		return result{status: http.StatusBadRequest, text: "Nothing was changed. Send a topic, a prefix or all=true."}
	}
	p := &progress{Do: asked.Get("do"), Topic: showID(filter.Topic), Prefix: showID(filter.IDPrefix), All: filter.All}
	p.Done, _ = strconv.Atoi(asked.Get("done")) // the first request has neither
	p.Refused, _ = strconv.Atoi(asked.Get("refused"))

	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	end := time.Now().Add(sliceTime)
	if expected, err := strconv.Atoi(asked.Get("expected")); err == nil {
		// A busy queue's count always moves a little between the question and the answer.
		if now := q.countMatches(ctx, action, filter); now.Total > expected+max(expected/10, 10) || now == (tally{mostCounted, true}) {
			return result{status: http.StatusConflict, text: fmt.Sprintf("Nothing was changed. The question was about %s, but there are now %s%s.",
				showCount(expected), now.Count(action.noun), describe(filter))}
		}
	}
	var err error
	after := parseCursor(asked.Get("after"))
	for more := true; more; more = err == nil && after != "" && time.Now().Before(end) {
		var step inspect.Progress
		step, err = q.source.Change(ctx, action.kind, filter, after)
		p.Done, p.Refused, after = p.Done+step.Made, p.Refused+step.Refused, step.Next
	}

	text := fmt.Sprintf("%s %s%s", action.past, plural(p.Done, action.noun), describe(filter))
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return result{status: http.StatusBadRequest, text: "Nothing was changed. This queue changes one item at a time."}
	case err != nil:
		return result{http.StatusServiceUnavailable, text + ", or a few more, and then stopped. Do it again for the rest. The cause: " + showError(err), p}
	case after != "":
		p.After = showCursor(after)
		return result{http.StatusOK, text + " so far.", p}
	}
	return result{http.StatusOK, text + ". " + q.describeRest(ctx, action, filter, p.Refused), p}
}

func (q typed[T]) countMatches(ctx context.Context, action bulkAction, filter rules.Filter) (matches tally) {
	var err error
	switch l := (lister[T]{deadline: time.Now().Add(searchTime)}); {
	case filter.IsEmpty() && action.kind == inspect.Cancel:
		var stats delayqueue.Stats
		stats, err = q.queue.Stats(ctx)
		matches = tally{stats.Pending, err != nil}
	case filter.IsEmpty():
		var status inspect.Status
		status, err = q.source.Status(ctx)
		matches = tally{status.Letters, err != nil}
	case action.kind == inspect.Cancel:
		_, matches = l.count(ctx, q.source.Pending, filter)
	default:
		_, matches = l.count(ctx, q.source.Dead, filter)
	}
	return matches
}

// describeRest counts what still matches, which includes what has appeared during the change.
func (q typed[T]) describeRest(ctx context.Context, action bulkAction, filter rules.Filter, refused int) (text string) {
	switch left := q.countMatches(ctx, action, filter); {
	case left == tally{}:
		text = "None are left."
	case refused > 0:
		text = fmt.Sprintf("Left: %s. For %s, the id is pending or running again, or the queue is full.", left.Count(action.noun), showCount(refused))
	case left.Total == 0:
		text = "The list shows whether any are left."
	default:
		text = fmt.Sprintf("Left: %s that came or moved meanwhile.", left.Count(action.noun))
	}
	switch action.kind {
	case inspect.Requeue:
		text += q.pauseHint(ctx)
	case inspect.Cancel:
		running, _ := q.source.Running(ctx, false)
		if running = slices.DeleteFunc(running, func(e entry[T]) bool { return !filter.Matches(e.Item.ID, e.Item.Topic) }); len(running) > 0 {
			text += fmt.Sprintf(" Still running: %s. One that began meanwhile may come back.", plural(len(running), "item"))
		}
	}
	return text
}
