package dashboard

import (
	"context"
	"errors"
	"net/http"
	"time"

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
	s.serveQueue(w, r, q, q.change(ctx, r.PostFormValue("do"), parseID(r.PostFormValue("target"))))
}

// change does one thing to the queue, or to the item or dead letter that target names.
func (q Watched) change(ctx context.Context, do, target string) result {
	if changed, known := q.source.change(ctx, do, target); known {
		return changed
	}
	const letterIsGone = "That dead letter is gone already."
	switch {
	case target == "", q.letters == nil:
	case do == "requeue":
		return resultOf(q.letters.Requeue(ctx, target), "Requeued the dead letter. Its item is due now.", letterIsGone)
	case do == "delete":
		return resultOf(unlessFound(q.letters.DeleteDead(ctx, target)), "Deleted the dead letter.", letterIsGone)
	}
	return result{http.StatusBadRequest, "Nothing was changed. Send do=pause or resume, do=run or cancel with an id as target, " +
		"or do=requeue or delete with a dead letter's key."}
}

func (q typed[T]) change(ctx context.Context, do, id string) (_ result, known bool) {
	shown := showID(id)
	switch {
	case do == "pause":
		return resultOf(q.queue.Pause(ctx), "Paused. Running attempts go on.", ""), true
	case do == "resume":
		return resultOf(q.queue.Resume(ctx), "Resumed.", ""), true
	case id == "":
	case do == "run" && q.isDue(ctx, id): // to reschedule it would put it behind all that are due
		return result{http.StatusOK, shown + " is due already, and keeps its place."}, true
	case do == "run":
		return resultOf(q.queue.Reschedule(ctx, id, 0), shown+" is due now.", shown+" is no longer pending."), true
	case do == "cancel":
		return resultOf(unlessFound(q.queue.Cancel(ctx, id)),
			"Canceled "+shown+".", shown+" is no longer pending. If it is running, that attempt is its last."), true
	}
	return result{}, false
}

// isDue also asks for the lag, since the queue's clock may be a mock that shows 1970.
func (q typed[T]) isDue(ctx context.Context, id string) bool {
	it, found, _ := q.queue.Get(ctx, id) // an undecodable item has its time too
	if !found || it.DueAt.After(time.Now()) {
		return false
	}
	stats, err := q.queue.Stats(ctx)
	return err == nil && stats.Lag > 0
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
