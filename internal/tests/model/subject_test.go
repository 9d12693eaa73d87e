package model

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/repeat"
)

// kind names a call that blocks: one that the queue makes or one that it serves.
type kind string

const (
	inHandler  kind = "handler"
	inBackoff  kind = "Backoff"
	inOnError  kind = "OnError"
	inOnDead   kind = "OnDead"
	inTake     kind = "Take"
	inWaitIdle kind = "WaitIdle"
	inAdvance  kind = "Advance"
	inShutdown kind = "Shutdown"

	// These two return at once.
	inLogger     kind = "Options.Logger"
	inDefaultLog kind = "slog.Default"
)

// event is the entry into a user function, or the return of a blocked method.
type event struct {
	kind kind
	item item
	err  string
}

func returned(call kind, err error) event {
	if err == nil {
		return event{kind: call}
	}
	return event{kind: call, err: err.Error()}
}

// config is a queue's options in a form that the model reads too.
type config struct {
	pull, wallClock                   bool
	concurrency, perTopic             int
	maxPending, maxAttempts           int
	timeout, every                    time.Duration
	burst                             int
	hasBackoff, hasOnError, hasOnDead bool
	hasLogger                         bool
}

// queue is what DelayQueue and PullQueue have in common.
type queue interface {
	Schedule(id string, value int, delay time.Duration, opts ...delayqueue.ItemOption) error
	ScheduleAt(id string, value int, at time.Time, opts ...delayqueue.ItemOption) error
	Add(value int, delay time.Duration, opts ...delayqueue.ItemOption) (string, error)
	Repeat(id string, value int, rule repeat.Rule, opts ...delayqueue.ItemOption) error
	Restore(items []item, opts ...delayqueue.ItemOption) error
	Reschedule(id string, delay time.Duration) error
	RescheduleAt(id string, at time.Time) error
	Update(id string, change func(old item, found, running bool) (item, bool)) error
	Cancel(id string) bool
	CancelFunc(match func(item) bool) int
	Clear() int
	Get(id string) (item, bool)
	Upcoming(n int) []item
	Pending() []item
	Len() int
	Stats() delayqueue.Stats
	Pause()
	Resume()
	Paused() bool
	Client() *delayqueue.Client[int]
	Close() error
}

// reply tells a held function how to end.
type reply struct {
	err    error
	wait   time.Duration
	panic  string
	goexit bool
}

// crash is how the reply shows in causes, if it does not return.
func (r reply) crash() string {
	switch {
	case r.goexit:
		return goexitCause
	case r.panic != "":
		return panicCause(r.panic)
	}
	return ""
}

// crashIfTold panics or ends the goroutine, if that is the reply.
func (r reply) crashIfTold() {
	if r.goexit {
		runtime.Goexit()
	}
	if r.panic != "" {
		panic(r.panic)
	}
}

type heldCall struct {
	ctx     context.Context // nil but for a handler
	replies chan reply
}

type blockedCall struct {
	kind   kind
	giveUp context.CancelFunc
}

// subject is the real queue, with user functions that wait for the test.
type subject struct {
	queue // direct or viaClient, as the step has chosen

	direct    queue
	viaClient *viaClient
	push      *delayqueue.DelayQueue[int] // one of these two is nil
	pull      *delayqueue.PullQueue[int]

	abandoned  chan struct{}
	advanceBy  time.Duration // for the next Advance
	mayAdvance bool          // an Advance was blocked when the queue last came to rest, or has begun since

	mu         sync.Mutex
	events     []event
	held       map[string]heldCall
	blocked    []*blockedCall
	advanceErr error  // of the latest Advance
	backoffFor string // a Backoff is not told its id
}

func newSubject(t *testing.T, c config, mock *clock.Mock) (*subject, error) {
	s := &subject{held: map[string]heldCall{}, abandoned: make(chan struct{})}
	if err := s.open(c, mock); err != nil {
		return nil, err
	}
	s.direct, s.viaClient = s.queue, &viaClient{s.queue, t, s.Client()}
	// This comes after New, because the default at the time of a line is the one that counts.
	slog.SetDefault(slog.New(logRecorder{s, inDefaultLog}))
	return s, nil
}

func (s *subject) open(c config, mock *clock.Mock) (err error) {
	opts := &delayqueue.Options[int]{WallClock: c.wallClock, MaxPending: c.maxPending}
	if mock != nil {
		opts.Clock = mock
	}
	if c.pull {
		s.pull, err = delayqueue.NewPull(opts)
		s.queue = s.pull
		return err
	}
	opts.ConcurrencyPerTopic, opts.RatePerTopic = c.perTopic, delayqueue.Rate{Every: c.every, Burst: c.burst}
	if c.hasLogger {
		opts.Logger = slog.New(logRecorder{s, inLogger})
	}
	opts.Concurrency, opts.Timeout, opts.Retry.MaxAttempts = c.concurrency, c.timeout, c.maxAttempts
	if c.hasBackoff {
		opts.Retry.Backoff = s.backoff
	}
	if c.hasOnError {
		opts.OnError = s.hook(inOnError)
	}
	if c.hasOnDead {
		opts.OnDead = s.hook(inOnDead)
	}
	s.push, err = delayqueue.New(s.handle, opts)
	s.queue = s.push
	return err
}

// Running goes through the Client on a PullQueue, which has no such method.
func (s *subject) Running() []runningItem {
	if s.pull != nil || s.queue != s.direct {
		return s.viaClient.Running()
	}
	return s.push.Running()
}

// LastError does the same.
func (s *subject) LastError() error {
	if s.pull != nil || s.queue != s.direct {
		return s.viaClient.client.LastError()
	}
	return s.push.LastError()
}

// rest waits until the queue has done all that it can.
func (s *subject) rest() {
	if s.mayAdvance {
		// The mock sleeps after each move, on the bubble's clock.
		time.Sleep(time.Minute)
	}
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mayAdvance = slices.ContainsFunc(s.blocked, func(call *blockedCall) bool { return call.kind == inAdvance })
}

// logRecorder turns each error line of a log into an event with the line's id. It
// ignores the warnings, which are throttled in real time and have tests of their own.
type logRecorder struct {
	*subject
	kind kind
}

func (logRecorder) Enabled(_ context.Context, l slog.Level) bool { return l >= slog.LevelError }
func (l logRecorder) WithAttrs([]slog.Attr) slog.Handler         { return l }
func (l logRecorder) WithGroup(string) slog.Handler              { return l }

func (l logRecorder) Handle(_ context.Context, line slog.Record) error {
	e := event{kind: l.kind}
	for attr := range line.Attrs {
		if attr.Key == "id" {
			e.item.ID = attr.Value.String()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
	return nil
}

func (s *subject) handle(ctx context.Context, it item) error {
	return s.hold(heldCall{ctx: ctx}, event{kind: inHandler, item: inUTC(it)}).err
}

func (s *subject) hook(k kind) func(item, error) {
	return func(it item, err error) { s.hold(heldCall{}, event{k, inUTC(it), causes(err)}) }
}

func (s *subject) backoff(attempt int) time.Duration {
	s.mu.Lock()
	id := s.backoffFor
	s.mu.Unlock()
	if id == "" {
		// The queue may ask for a wait that it has no use for. Were this one
		// used, the item's DueAt would show it.
		return 777 * time.Hour
	}
	return s.hold(heldCall{}, event{kind: inBackoff, item: item{ID: id, Attempt: attempt}}).wait
}

func (s *subject) hold(call heldCall, e event) (r reply) {
	call.replies = make(chan reply, 1)
	s.mu.Lock()
	s.events = append(s.events, e)
	s.held[e.item.ID] = call
	s.mu.Unlock()

	select {
	case r = <-call.replies:
	case <-s.abandoned:
	}
	r.crashIfTold()
	return r
}

// release lets the function that is held for id end.
func (s *subject) release(id string, r reply, holdBackoff bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backoffFor = ""
	if holdBackoff {
		s.backoffFor = id
	}
	s.held[id].replies <- r
	delete(s.held, id)
}

func (s *subject) contextOf(id string) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[id].ctx
}

// block calls Take, WaitIdle, Advance or Shutdown on a goroutine of its own.
func (s *subject) block(k kind, alreadyGivenUp bool) {
	ctx, cancel := context.WithCancel(context.Background())
	if alreadyGivenUp {
		cancel()
	}
	call := &blockedCall{k, cancel}
	s.mayAdvance = s.mayAdvance || k == inAdvance
	s.mu.Lock()
	s.blocked = append(s.blocked, call)
	s.mu.Unlock()

	go func() {
		defer cancel()
		e := s.call(ctx, k)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, e)
		s.blocked = slices.DeleteFunc(s.blocked, func(other *blockedCall) bool { return other == call })
	}()
}

func (s *subject) call(ctx context.Context, k kind) event {
	switch k {
	case inWaitIdle:
		return returned(k, s.push.WaitIdle(ctx))
	case inShutdown:
		return returned(k, s.push.Shutdown(ctx))
	case inAdvance:
		err := s.push.Advance(ctx, s.advanceBy)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.advanceErr = err
		if errors.Is(err, context.Canceled) {
			err = context.Canceled // the rest of its text is checked apart
		}
		return returned(k, err)
	case inTake:
		it, err := s.pull.Take(ctx)
		e := returned(k, err)
		e.item = inUTC(it)
		return e
	}
	panic(fmt.Sprintf("%s is not a method", k))
}

// giveUp ends the context of the nth blocked call of a kind.
func (s *subject) giveUp(k kind, nth int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := slices.DeleteFunc(slices.Clone(s.blocked), func(call *blockedCall) bool { return call.kind != k })
	calls[nth].giveUp()
}

func (s *subject) advanceError() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprint(s.advanceErr)
}

func (s *subject) takeEvents() []event {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events = nil
	return events
}

// abandon ends every goroutine of the test's own, so that one which synctest
// then finds blocked was leaked by the queue.
func (s *subject) abandon() error {
	err := s.Close()
	close(s.abandoned)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range s.blocked {
		call.giveUp()
	}
	return err
}

func inUTC(it item) item {
	it.DueAt, it.PlannedAt = it.DueAt.UTC(), it.PlannedAt.UTC()
	return it
}
