package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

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
	var err error
	after := parseCursor(asked.Get("after"))
	for end, more := time.Now().Add(sliceTime), true; more; more = err == nil && after != "" && time.Now().Before(end) {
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
	text += ". " + q.describeRest(ctx, action, filter, p.Refused)
	if action.kind == inspect.Requeue {
		text += q.pauseHint(ctx)
	}
	return result{http.StatusOK, text, p}
}

// describeRest counts what still matches, which includes what has appeared during the change.
func (q typed[T]) describeRest(ctx context.Context, action bulkAction, filter rules.Filter, refused int) string {
	read := q.source.Dead
	if action.kind == inspect.Cancel {
		read = q.source.Pending
	}
	l := lister[T]{deadline: time.Now().Add(searchTime)}
	rest, next, err := l.collect(ctx, read, inspect.Query{Filter: filter, Size: mostCounted + 1})
	left := list{Total: min(len(rest), mostCounted), HasMore: next != "" || len(rest) > mostCounted}
	switch {
	case err != nil, left.Total == 0 && left.HasMore:
		return "The list shows whether any are left."
	case left.Total == 0:
		return "None are left."
	case refused == 0:
		return fmt.Sprintf("Left: %s that came or moved meanwhile.", left.Count(action.noun))
	}
	return fmt.Sprintf("Left: %s. For %s, the id is pending or running again, or the queue is full.", left.Count(action.noun), showCount(refused))
}
