package dashboard

import (
	"context"
	"errors"
	"net/http"

	"github.com/delayqueue/delayqueue"
)

// result says what became of a change.
type result struct {
	status int
	text   string
}

func (s *site) serveChange(w http.ResponseWriter, r *http.Request, q Watched) {
	if !s.opts.AllowChanges {
		http.Error(w, "dashboard: this page changes nothing, as Options.AllowChanges is not set", http.StatusForbidden)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	ctx, cancel := withStoreTimeout(r)
	defer cancel()
	s.serveQueue(w, r, q, q.source.change(ctx, r.PostFormValue("do"), parseID(r.PostFormValue("target"))))
}

// change does one thing to the queue, or to the item or dead letter that target names.
func (q typed[T]) change(ctx context.Context, do, target string) result {
	const letterIsGone = "That dead letter is gone already."
	shown := showID(target)
	switch {
	case do == "pause":
		return resultOf(q.queue.Pause(ctx), "Paused. Running attempts go on.", "")
	case do == "resume":
		return resultOf(q.queue.Resume(ctx), "Resumed.", "")
	case target == "":
	case do == "run" && q.isDue(ctx, target): // to reschedule it would put it behind all that are due
		return result{http.StatusOK, shown + " is due already, and keeps its place."}
	case do == "run":
		return resultOf(q.queue.Reschedule(ctx, target, 0), shown+" is due now.", shown+" is no longer pending.")
	case do == "cancel":
		return resultOf(unlessFound(q.queue.Cancel(ctx, target)),
			"Canceled "+shown+".", shown+" is no longer pending. If it is running, that attempt is its last.")
	case do == "requeue" && q.stored != nil:
		return resultOf(q.stored.Requeue(ctx, target), "Requeued the dead letter. Its item is due now.", letterIsGone)
	case do == "delete" && q.stored != nil:
		return resultOf(unlessFound(q.stored.DeleteDead(ctx, target)), "Deleted the dead letter.", letterIsGone)
	}
	return result{http.StatusBadRequest, "Nothing was changed. Send do=pause or resume, do=run or cancel with an id as target, " +
		"or do=requeue or delete with a dead letter's key."}
}

// isDue reports whether the item is due on the queue's clock, which may be a server's or a
// mock. It works that clock out as the due time of the queue's earliest item plus
// Stats.Lag.
func (q typed[T]) isDue(ctx context.Context, id string) bool {
	it, found, _ := q.queue.Get(ctx, id) // an undecodable item has its time too
	if !found {
		return false
	}
	for first, err := range q.next(ctx) {
		if err != nil && first.ID == "" {
			break
		}
		stats, err := q.queue.Stats(ctx)
		return err == nil && stats.Lag > 0 && !it.DueAt.After(first.DueAt.Add(stats.Lag))
	}
	return false
}

func unlessFound(found bool, err error) error {
	if err == nil && !found {
		return delayqueue.ErrNotFound
	}
	return err
}

func resultOf(err error, done, gone string) result {
	switch {
	case err == nil:
		return result{http.StatusOK, done}
	case errors.Is(err, delayqueue.ErrNotFound):
		return result{http.StatusNotFound, gone}
	case errors.Is(err, delayqueue.ErrInvalidID):
		return result{http.StatusBadRequest, "Nothing was changed: " + showError(err)}
	case errors.Is(err, delayqueue.ErrExists), errors.Is(err, delayqueue.ErrFull), errors.Is(err, delayqueue.ErrClosed):
		return result{http.StatusConflict, "Nothing was changed: " + showError(err)}
	}
	return result{http.StatusServiceUnavailable, "The change may or may not have been made: " + showError(err)}
}
