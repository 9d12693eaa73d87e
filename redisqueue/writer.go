package redisqueue

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// write is one change, as lua/mutate.lua reads it.
type write struct {
	kind  byte
	flags byte
	lane  byte
	time  float64 // microseconds
	id    string
	body  []byte
}

// The kinds of write.
const (
	scheduleWrite   = 's'
	moveWrite       = 'm'
	cancelWrite     = 'c'
	clearWrite      = 'x'
	requeueWrite    = 'q'
	deleteDeadWrite = 'd'
	pauseWrite      = 'p'
	resumeWrite     = 'r'
)

// The flags of a write.
const (
	fromNow   = 1 << iota // time is a delay
	ifAbsent              // leave a live id alone
	unlimited             // exempt from MaxPending
)

// The results of a write that did nothing. Any other is zero, or Clear's count.
const (
	resultExists = -1 - iota
	resultFull
	resultNotFound
	resultNoMemory
)

// writer sends writes with one call in flight. A write goes out at once if there
// is none; otherwise it shares the next call with all that arrive meanwhile.
// Numbering the calls lets the server tell a repeat from a new one.
type writer struct {
	server     *server
	id         string
	maxPending int

	mu       sync.Mutex // guards what follows, and every request and batch
	waiting  []*request
	inFlight *batch
	calls    uint64
	answered int // callers in the latest batch
}

// request is the writes of one caller.
type request struct {
	ctx       context.Context
	unsent    []write
	result    int64 // of the latest write
	err       error
	batch     *batch // while it is in flight
	abandoned bool
	done      chan struct{}
}

// batch is one call.
type batch struct {
	ctx     context.Context
	cancel  context.CancelFunc
	number  uint64
	shares  []share
	callers int // how many still wait for it
}

// share is the part of a request that is in a batch.
type share struct {
	request *request
	writes  []write
}

func newWriter(server *server, maxPending int) *writer {
	return &writer{server: server, id: rand.Text(), maxPending: maxPending}
}

// do applies one or more writes in order, and returns the result of the last.
func (w *writer) do(ctx context.Context, writes ...write) (int64, error) {
	if ctx.Err() != nil {
		return 0, contextError(ctx)
	}
	r := &request{ctx: ctx, unsent: writes, done: make(chan struct{})}
	w.mu.Lock()
	w.waiting = append(w.waiting, r)
	b := w.nextBatchLocked()
	w.mu.Unlock()

	if b != nil && ctx.Done() == nil {
		b = w.send(b) // this caller cannot leave, so it needs no goroutine
	}
	w.dispatch(b)
	select {
	case <-r.done:
		return r.result, r.err
	case <-ctx.Done():
		w.abandon(r)
		return 0, contextError(ctx)
	}
}

// abandon withdraws what r has not sent. A call that nobody waits for any more
// makes way for the next, so a dead connection holds up no later caller.
func (w *writer) abandon(r *request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.abandoned = true
	if r.batch == nil {
		w.waiting = slices.DeleteFunc(w.waiting, func(other *request) bool { return other == r })
		return
	}
	if r.batch.callers--; r.batch.callers == 0 {
		r.batch.cancel()
		w.inFlight = nil
		w.dispatch(w.nextBatchLocked())
	}
}

// nextBatchLocked returns the batch that the caller must send, or nil.
func (w *writer) nextBatchLocked() *batch {
	if w.inFlight != nil || len(w.waiting) == 0 {
		return nil
	}
	w.calls++
	b := &batch{number: w.calls, shares: make([]share, 0, min(len(w.waiting), batchSize))}
	// The first caller's values reach the client's hooks, for tracing.
	b.ctx, b.cancel = context.WithCancel(context.WithoutCancel(w.waiting[0].ctx))

	// Those just answered tend to come back. With the callers in two equal
	// groups, one prepares its writes while the server works for the other.
	callers := min(len(w.waiting), (len(w.waiting)+w.answered+1)/2)
	count, bytes := 0, 0
	for _, r := range w.waiting[:callers] {
		n := 0
		for ; n < len(r.unsent) && count < batchSize && bytes < batchBytes; n++ {
			count++
			bytes += len(r.unsent[n].id) + len(r.unsent[n].body)
		}
		if n == 0 {
			break
		}
		r.batch = b
		b.shares = append(b.shares, share{r, r.unsent[:n]})
	}
	b.callers, w.answered = len(b.shares), len(b.shares)
	w.waiting = slices.Delete(w.waiting, 0, len(b.shares))
	w.inFlight = b
	return b
}

// dispatch has another goroutine send b, unless it is nil, and all that follow.
func (w *writer) dispatch(b *batch) {
	if b == nil {
		return
	}
	w.server.callers.start(func() {
		for next := b; next != nil; {
			next = w.send(next)
		}
	})
}

// send makes the call, answers its callers and returns the next batch, or nil.
func (w *writer) send(b *batch) *batch {
	args := w.argsOf(b)
	results, err := w.server.run(b.ctx, mutateScript, args).Int64Slice()
	if redis.IsOOMError(err) {
		// This variant refuses only what adds an item. It also finds the
		// receipt, if the refusal was of a repeat.
		results, err = w.server.run(b.ctx, mutateAtOOMScript, args).Int64Slice()
	}
	b.cancel()

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inFlight != b {
		return nil
	}
	var unreached []*request
	for _, s := range b.shares {
		r, n := s.request, min(len(s.writes), len(results))
		switch more := r.answerLocked(results[:n], err); {
		case more && n == 0:
			unreached = append(unreached, r)
		case more:
			w.waiting = append(w.waiting, r) // a long Restore takes turns with others
		}
		results = results[n:]
	}
	// These keep their place, or a Clear would never come first in a call.
	w.waiting = slices.Insert(w.waiting, 0, unreached...)
	w.inFlight = nil
	return w.nextBatchLocked()
}

// answerLocked ends r, unless it reports that r has more writes to send.
func (r *request) answerLocked(results []int64, err error) (more bool) {
	r.batch, r.unsent, r.err = nil, r.unsent[len(results):], err
	if slices.Contains(results, resultNoMemory) {
		r.err = errOutOfMemory
	}
	switch {
	case r.abandoned:
	case r.err != nil:
		close(r.done)
	case len(r.unsent) > 0:
		return true
	default:
		r.result = results[len(results)-1]
		close(r.done)
	}
	return false
}

func (w *writer) argsOf(b *batch) []any {
	args := append(make([]any, 0, 3+3*len(b.shares)), w.id, b.number, w.maxPending)
	for _, s := range b.shares {
		for _, change := range s.writes {
			command := append(make([]byte, 0, 11), change.kind, change.flags, change.lane)
			args = append(args, appendDouble(command, change.time), change.id, change.body)
		}
	}
	return args
}
