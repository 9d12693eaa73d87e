package durable

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// deadlineSlack lets a batch outlast its callers' deadlines, so that they get
// their context's error and not the client's.
const deadlineSlack = time.Second

// writer sends writes with one batch in flight. A write goes out at once if
// there is none. Otherwise it shares the next with all that arrive meanwhile.
type writer struct {
	caller
	store   store.Store
	gathers bool // see [store.Driver.GathersWrites]

	// mu guards what follows, and every request and batch.
	mu          sync.Mutex
	waiting     []*request // oldest first; may include some whose callers have left
	departures  int        // callers that have given up since their requests were last removed from w.waiting
	inFlight    *batch
	batches     uint64                   // sent so far
	lastCallers int                      // in the latest batch
	buffer      []store.Write            // empty, for the next batch
	blocked     map[*request]*time.Timer // requests that are set aside, and what puts them back
	waking      int                      // callers that have an answer but have not run since; see wokeLocked
	failure     writeFailure
}

// request is the writes of one caller.
type request struct {
	ctx      context.Context
	unsent   []store.Write
	batch    *batch // while some of the writes are in flight
	sending  int    // how many are
	hasLeft  bool   // its caller no longer waits
	isWaking bool   // it counts in the writer's waking
	isBulk   bool   // the unsent writes may be made in any order, and their results go into the tally

	// How often in a row, and since when, the first unsent write has been blocked.
	blocks       int
	blockedSince time.Time

	// The caller reads these once done is closed.
	tally tally // of a Clear, or of bulk writes
	err   error
	done  chan struct{}
}

// batch is one call to the store.
type batch struct {
	store.Batch
	ctx      context.Context
	cancel   context.CancelFunc
	requests []*request
	callers  int // how many still wait for it
}

// apply makes one or more writes in order, and returns the result of the last.
// It stops at any refusal but ErrExists.
func (w *writer) apply(ctx context.Context, writes ...store.Write) (cleared int, err error) {
	t, err := w.submit(ctx, &request{unsent: writes})
	return t.made, err
}

// applyEach makes one or more writes that do not depend on each other.
func (w *writer) applyEach(ctx context.Context, writes []store.Write) (tally, error) {
	return w.submit(ctx, &request{unsent: writes, isBulk: true})
}

func (w *writer) submit(ctx context.Context, r *request) (tally, error) {
	if ctx.Err() != nil {
		return tally{}, w.pkg.contextError(ctx)
	}
	r.ctx, r.done = ctx, make(chan struct{})
	w.mu.Lock()
	w.waiting = append(w.waiting, r)
	b := w.nextBatchLocked()
	w.mu.Unlock()

	if b != nil && ctx.Done() == nil {
		b = w.send(b) // this caller cannot leave, so it needs no goroutine
	}
	w.sendInBackground(b)
	select {
	case <-r.done:
		if r.isWaking {
			w.mu.Lock()
			w.wokeLocked()
			w.mu.Unlock()
		}
		return r.tally, r.err
	case <-ctx.Done():
		soFar, wasBlocked := w.leave(r)
		if wasBlocked {
			return soFar, w.blockedError(ctx.Err())
		}
		return soFar, w.pkg.contextError(ctx)
	}
}

func (w *writer) write(ctx context.Context, write store.Write) error {
	_, err := w.apply(ctx, write)
	return err
}

// leave is for a caller whose context has ended. A batch that nobody waits for
// any more makes way for the next, so a dead connection holds up no later caller.
func (w *writer) leave(r *request) (soFar tally, wasBlocked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.hasLeft = true
	if r.isWaking {
		w.wokeLocked()
	} else if r.batch == nil {
		// Sweeping only once half have left keeps a mass departure linear.
		if w.departures++; w.departures > len(w.waiting)/2 {
			w.waiting, w.departures = slices.DeleteFunc(w.waiting, (*request).hasEnded), 0
		}
	} else if r.batch.callers--; r.batch.callers == 0 {
		r.batch.cancel()
		w.inFlight = nil
		w.sendInBackground(w.nextBatchLocked())
	}
	return r.tally, r.blocks > 0
}

// wokeLocked notes that a caller has seen its answer. The next batch is sent once all
// callers of the last one have. That gives a caller who writes again at once a chance to
// join the batch, without a timer that would delay everybody.
func (w *writer) wokeLocked() {
	w.waking--
	w.sendInBackground(w.nextBatchLocked())
}

func (r *request) hasEnded() bool { return r.ctx.Err() != nil }

// nextBatchLocked returns the batch that the caller must send, or nil.
func (w *writer) nextBatchLocked() *batch {
	if w.inFlight != nil || w.waking > 0 || len(w.waiting) == 0 {
		return nil
	}
	share := min(len(w.waiting), store.MaxItems)
	if !w.gathers {
		// The callers of the last batch tend to write again soon. Taking only half of all callers
		// splits them into two groups, so that one prepares its writes while the store works for
		// the other.
		share = min(share, (len(w.waiting)+w.lastCallers+1)/2)
	}
	b := &batch{requests: make([]*request, 0, share)}
	b.Writes, w.buffer = w.buffer, nil
	for bytes := 0; len(w.waiting) > 0 && len(b.requests) < share && b.hasRoom(bytes); {
		r := w.waiting[0]
		w.waiting[0], w.waiting = nil, w.waiting[1:]
		if !r.hasEnded() {
			bytes = b.add(r, bytes)
		}
	}
	if len(b.requests) == 0 {
		return nil
	}
	w.batches++
	b.Number, b.callers = w.batches, len(b.requests)
	// The first caller's values reach the store's client, for tracing.
	b.ctx, b.cancel = context.WithTimeout(context.WithoutCancel(b.requests[0].ctx), b.timeout())
	w.inFlight, w.lastCallers = b, b.callers
	return b
}

func (b *batch) hasRoom(bytes int) bool {
	return len(b.Writes) < store.MaxItems && bytes < store.MaxBytes
}

// add takes as many of r's writes as fit, and returns the batch's new size.
func (b *batch) add(r *request, bytes int) int {
	n := 0
	for ; n < len(r.unsent) && b.hasRoom(bytes); n++ {
		bytes += r.unsent[n].Item.Size()
		b.Writes = append(b.Writes, r.unsent[n])
		b.Writes[len(b.Writes)-1].Follows = n > 0 && !r.isBulk
	}
	r.batch, r.sending = b, n
	b.requests = append(b.requests, r)
	return bytes
}

// timeout lets the batch last for as long as its most patient caller waits.
func (b *batch) timeout() time.Duration {
	var latest time.Time
	for _, r := range b.requests {
		deadline, ok := r.ctx.Deadline()
		if !ok {
			return callTimeout
		}
		if deadline.After(latest) {
			latest = deadline
		}
	}
	return min(time.Until(latest), callTimeout) + deadlineSlack
}

// sendInBackground has another goroutine send b, unless it is nil, and all that follow.
func (w *writer) sendInBackground(b *batch) {
	if b == nil {
		return
	}
	w.goroutines.start(func() {
		for next := b; next != nil; {
			next = w.send(next)
		}
	})
}

// send makes the call, answers its callers and returns the next batch, or nil.
func (w *writer) send(b *batch) *batch {
	results, err := w.store.Apply(b.ctx, b.Batch)
	b.cancel()
	clear(b.Writes)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.buffer = b.Writes[:0]
	if w.inFlight != b {
		return nil
	}
	if w.failure.err = err; err != nil {
		w.failure.at = time.Now()
	}
	var unreached []*request
	for _, r := range b.requests {
		n := min(r.sending, len(results))
		if r.isBulk {
			r.putBlockedLast(results[:n])
		}
		made := slices.IndexFunc(results[:n], func(result store.Result) bool { return result.Blocked })
		blocked := made >= 0
		if !blocked {
			made = n
		}
		switch more := r.answerLocked(results[:made], err); {
		case !more:
			w.endLocked(r)
		case blocked:
			w.setAsideLocked(r)
		case n == 0:
			unreached = append(unreached, r)
		default:
			w.waiting = append(w.waiting, r) // a long Restore takes turns with others
		}
		results = results[n:]
	}
	// Requests that the store did not reach go back to the front. Otherwise a write that must
	// be the first of its batch might never be.
	w.waiting = slices.Insert(w.waiting, 0, unreached...)
	w.inFlight = nil
	return w.nextBatchLocked()
}

// writeFailure is a batch that the store has failed.
type writeFailure struct {
	err error
	at  time.Time
}

// latestFailure has no error if a batch has succeeded since.
func (w *writer) latestFailure() writeFailure {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

// answerLocked notes r's results, and reports whether it has more writes to send.
func (r *request) answerLocked(results []store.Result, err error) (more bool) {
	sent := r.unsent
	r.batch, r.unsent, r.err = nil, r.unsent[len(results):], err
	failed := err != nil
	for i := 0; i < len(results) && !failed; i++ {
		r.tally.made += results[i].Removed
		if r.err, r.blocks = results[i].Refusal, 0; r.isBulk {
			r.err = r.tally.add(&sent[i], r.err)
		}
		for _, id := range results[i].LeftToCancel {
			r.isBulk, r.unsent = true, append(r.unsent, store.Write{Kind: store.Cancel, Item: store.Item{ID: id}})
		}
		failed = r.err != nil && !errors.Is(r.err, delayqueue.ErrExists)
	}
	return !failed && len(r.unsent) > 0
}

func (w *writer) endLocked(r *request) {
	if r.isWaking = w.gathers && !r.hasLeft; r.isWaking {
		w.waking++
	}
	close(r.done)
}
