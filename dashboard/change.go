package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/inspect"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// request is the form of a change. Only a request's body counts, and never its address.
type request struct{ url.Values }

// result says what became of a change.
type result struct {
	status   int
	text     string
	progress *progress // of a change to many
}

func (s *site) serveChange(w http.ResponseWriter, r *http.Request, q Watched) {
	if !s.opts.AllowChanges {
		http.Error(w, "dashboard: this page changes nothing, as Options.AllowChanges is not set", http.StatusForbidden)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	if err := cmp.Or(r.ParseForm(), r.ParseMultipartForm(maxFormSize)); err != nil && !errors.Is(err, http.ErrNotMultipart) {
		r.PostForm = nil // what is left of a filter would match too much
	}
	changed := q.queue.change(r.Context(), request{r.PostForm})
	if r.PostForm.Has("brief") {
		respond(w, r, changed.status, "queue", queueView{summary: summary{Name: q.name}, Result: changed.text, Progress: changed.progress})
	} else {
		s.serveQueue(w, r, q, changed)
	}
}

// change does one thing to the queue, to the item or dead letter that the request names, or to all that match.
func (q typed[T]) change(ctx context.Context, asked request) result {
	if action, ok := bulkActions[asked.Get("do")]; ok && (action.kind == inspect.Cancel || q.letters != nil) {
		return q.changeMany(ctx, action, asked)
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	target := parseID(asked.Get("target"))
	item := showID(prefix(target, maxSoughtLen))
	letter := "the dead letter of " + cmp.Or(cut(asked.Get("id"), maxErrorLen), "the key "+item)
	switch do := asked.Get("do"); {
	case do == "pause":
		return resultOf(q.queue.Pause(ctx), "the queue", "Paused. Running attempts go on.", "")
	case do == "resume":
		return resultOf(q.queue.Resume(ctx), "the queue", "Resumed.", "")
	case target == "":
	case do == "run" && q.isDue(ctx, target): // to reschedule it would put it behind all that are due
		return result{status: http.StatusOK, text: item + " is due already, and keeps its place." + q.pauseHint(ctx)}
	case do == "run":
		return resultOf(q.queue.Reschedule(ctx, target, 0), item, item+" is due now."+q.pauseHint(ctx), item+" is no longer pending.")
	case do == "cancel":
		return resultOf(unlessFound(q.queue.Cancel(ctx, target)), item,
			"Canceled "+item+".", item+" is no longer pending. If it is running, that attempt is its last.")
	case do == "requeue" && q.letters != nil:
		return resultOf(q.letters.Requeue(ctx, target), letter, "Requeued "+letter+". Its item is due now."+q.pauseHint(ctx), "Nothing was changed: "+letter+" is gone already.")
	case do == "delete" && q.letters != nil:
		return resultOf(unlessFound(q.letters.DeleteDead(ctx, target)), letter, "Deleted "+letter+".", "Nothing was changed: "+letter+" is gone already.")
	}
	return result{status: http.StatusBadRequest, text: "Nothing was changed. Send do=pause or resume, do=run or cancel with an id as target, " +
		"do=requeue or delete with a dead letter's key, or do=cancel-all, requeue-all or delete-all with a filter."}
}

// isDue goes by the queue's clock, which may be a server's or a mock.
func (q typed[T]) isDue(ctx context.Context, id string) bool {
	found, _, _ := q.source.Pending(ctx, inspect.Query{Filter: rules.Filter{IDPrefix: id}, IsExact: true, Size: 1})
	status, err := q.source.Status(ctx)
	return err == nil && len(found) > 0 && !found[0].Item.DueAt.After(status.Now)
}

func (q typed[T]) pauseHint(ctx context.Context) string {
	if isPaused, _ := q.queue.Paused(ctx); isPaused {
		return " The queue is paused, so nothing starts until you resume it."
	}
	return ""
}

func unlessFound(found bool, err error) error {
	if err == nil && !found {
		return delayqueue.ErrNotFound
	}
	return err
}

// resultOf speaks to an operator, who cannot follow the advice that the queue's errors give to a programmer.
func resultOf(err error, subject, done, gone string) result {
	refused := func(why string) result {
		return result{status: http.StatusConflict, text: "Nothing was changed for " + subject + ": " + why}
	}
	switch {
	case err == nil:
		return result{status: http.StatusOK, text: done}
	case errors.Is(err, delayqueue.ErrNotFound):
		return result{status: http.StatusNotFound, text: gone}
	case errors.Is(err, delayqueue.ErrInvalidID):
		return result{status: http.StatusBadRequest, text: "Nothing was changed: no item can have such an id."}
	case errors.Is(err, delayqueue.ErrExists):
		return refused("that id is pending or running again. Look it up, and then wait for it, cancel it, or delete the letter.")
	case errors.Is(err, delayqueue.ErrFull):
		return refused("the queue is full. Try again when it has room.")
	case errors.Is(err, delayqueue.ErrClosed):
		return refused("the queue is closed in this process.")
	}
	return result{status: http.StatusServiceUnavailable, text: "The change to " + subject + " may or may not have been made: " + showError(err)}
}
