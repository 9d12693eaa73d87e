package durable_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

// server is a store in memory, which all the queues of a test share. It has what
// the engine's timing depends on, and leaves the rest to the tests of real
// stores: it cannot reschedule, clear, requeue, update or filter, and knows no priorities.
type server struct {
	mu        sync.Mutex
	sequence  int
	pending   map[string]entry
	claimed   map[string]*claim
	letters   []store.Letter
	state     store.State
	listeners map[*session]func(time.Duration)
	held      map[string]bool // ids that an open transaction has written

	gathersWrites bool          // for the processes that are made from now on
	unlistenTime  time.Duration // how long Listen goes on once its context has ended
}

type entry struct {
	store.Item
	sequence int
}

type claim struct {
	entry
	token            string
	startedAt, until time.Time
	inHooks          bool
}

func newServer() *server {
	return &server{pending: map[string]entry{}, claimed: map[string]*claim{}, listeners: map[*session]func(time.Duration){}, held: map[string]bool{}}
}

// hold stands for a transaction that blocks the writes and outcomes of an id.
func (s *server) hold(id string) (release func()) {
	set := func(held bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held[id] = held
	}
	set(true)
	return func() { set(false) }
}

// storeCall is a call on its way from the engine to the server.
type storeCall struct {
	ctx     context.Context
	method  string
	batch   store.Batch   // of Apply
	request store.Request // of Exchange

	deliver func() // has the server carry it out
}

// network decides whether and when a call is delivered, and whether its answer comes back.
type network func(storeCall) error

// link is one process's [store.Store].
type link struct {
	*server
	store.Store // nil; the engine must not call what the server lacks

	settings store.Settings
	skew     time.Duration

	networkMu sync.Mutex
	network   network
}

// route sends the calls that begin from now on through n. With nil they take no time.
func (l *link) route(n network) {
	l.networkMu.Lock()
	defer l.networkMu.Unlock()
	l.network = n
}

func (l *link) send(c storeCall, work func()) error {
	c.deliver = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		work()
	}
	l.networkMu.Lock()
	n := l.network
	l.networkMu.Unlock()
	if n == nil {
		return direct(c)
	}
	return n(c)
}

func (l *link) now() time.Time {
	if l.settings.Clock != nil {
		return l.settings.Clock.Now()
	}
	return time.Now()
}

// Now is skew away from the time that the link otherwise uses.
func (l *link) Now(ctx context.Context) (now time.Time, err error) {
	err = l.send(storeCall{ctx: ctx, method: "Now"}, func() { now = l.now().Add(l.skew) })
	return now, err
}

func (l *link) Apply(ctx context.Context, batch store.Batch) (results []store.Result, err error) {
	err = l.send(storeCall{ctx: ctx, method: "Apply", batch: batch}, func() {
		for _, w := range batch.Writes {
			if l.held[w.Item.ID] || w.Follows && results[len(results)-1].Blocked {
				results = append(results, store.Result{Blocked: true})
			} else {
				results = append(results, store.Result{Refusal: l.apply(w)})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (l *link) apply(w store.Write) error {
	_, exists := l.pending[w.Item.ID]
	switch w.Kind {
	case store.Schedule, store.Repeat:
		if exists && w.IfAbsent {
			return delayqueue.ErrExists
		}
		l.state.Stats.Scheduled++
		l.put(w.Item, cmp.Or(w.Item.DueAt, l.now().Add(w.Delay)))
	case store.Cancel:
		if !exists {
			return delayqueue.ErrNotFound
		}
		delete(l.pending, w.Item.ID)
		l.state.Stats.Canceled++
	case store.Pause, store.Resume:
		l.state.Paused = w.Kind == store.Pause
		l.announce(0)
	default:
		panic(fmt.Sprint("the test store has no write of kind ", w.Kind))
	}
	return nil
}

func (l *link) put(item store.Item, due time.Time) {
	item.DueAt, item.LostLeases = time.UnixMicro(store.UnixMicros(due)), 0
	l.sequence++
	l.pending[item.ID] = entry{item, l.sequence}
	l.announce(max(item.DueAt.Sub(l.now()), 0))
}

func (s *server) announce(wait time.Duration) {
	for _, wake := range s.listeners {
		wake(wait)
	}
}

func (s *server) inOrder() []entry {
	return slices.SortedFunc(maps.Values(s.pending), func(a, b entry) int {
		return cmp.Or(a.DueAt.Compare(b.DueAt), a.sequence-b.sequence)
	})
}

func (l *link) Get(ctx context.Context, id string) (item store.Item, found bool, err error) {
	var e entry
	err = l.send(storeCall{ctx: ctx, method: "Get"}, func() { e, found = l.pending[id] })
	return e.Item, found, err
}

func (l *link) Pending(ctx context.Context, page store.Page) ([]store.Item, store.Cursor, error) {
	var items []store.Item
	err := l.send(storeCall{ctx: ctx, method: "Pending"}, func() {
		for _, e := range l.inOrder() {
			items = append(items, e.Item)
		}
	})
	return pageOf(items, page, err)
}

func (l *link) Dead(ctx context.Context, page store.Page) ([]store.Letter, store.Cursor, error) {
	var letters []store.Letter
	err := l.send(storeCall{ctx: ctx, method: "Dead"}, func() { letters = slices.Clone(l.letters) })
	if page.NewestFirst {
		slices.Reverse(letters)
	}
	return pageOf(letters, page, err)
}

func pageOf[E any](all []E, page store.Page, err error) ([]E, store.Cursor, error) {
	if err != nil {
		return nil, "", err
	}
	from, _ := strconv.Atoi(string(page.After)) // the first page has none
	if to := from + page.Size; to < len(all) {
		return all[from:to], store.Cursor(strconv.Itoa(to)), nil
	}
	return all[from:], "", nil
}

func (l *link) Running(ctx context.Context, _ bool) (running []store.RunningItem, err error) {
	err = l.send(storeCall{ctx: ctx, method: "Running"}, func() { running = l.running() })
	return running, err
}

func (s *server) running() (running []store.RunningItem) {
	for _, c := range s.claimed {
		if !c.inHooks {
			running = append(running, store.RunningItem{Item: c.Item, StartedAt: c.startedAt})
		}
	}
	return running
}

func (l *link) State(ctx context.Context) (state store.State, err error) {
	err = l.send(storeCall{ctx: ctx, method: "State"}, func() {
		state = l.state
		state.Stats.Pending, state.Stats.Running, state.DeadLetters = len(l.pending), len(l.running()), len(l.letters)
		if pending := l.inOrder(); len(pending) > 0 {
			state.Stats.Lag = max(l.now().Sub(pending[0].DueAt), 0)
		}
	})
	return state, err
}

func (l *link) NewConsumer(*slog.Logger) store.Consumer { return &session{link: l} }

// session is a [store.Consumer].
type session struct {
	*link
	number  uint64
	receipt store.Answer
}

func (s *session) Listen(ctx context.Context, wake func(time.Duration)) {
	s.mu.Lock()
	s.listeners[s] = wake
	s.mu.Unlock()
	wake(0)

	<-ctx.Done()
	time.Sleep(s.unlistenTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.listeners, s)
}

func (s *server) claimOf(l store.Lease) *claim {
	if c := s.claimed[l.ID]; c != nil && c.token == l.Token {
		return c
	}
	return nil
}

func (s *session) Extend(ctx context.Context, leases []store.Lease) ([]bool, error) {
	renewed := make([]bool, len(leases))
	return renewed, s.send(storeCall{ctx: ctx, method: "Extend"}, func() {
		for i, l := range leases {
			if c := s.claimOf(l); c != nil {
				c.until, renewed[i] = time.Now().Add(s.settings.Lease), true
			}
		}
	})
}

func (s *session) Exchange(ctx context.Context, r store.Request) (a store.Answer, err error) {
	err = s.send(storeCall{ctx: ctx, method: "Exchange", request: r}, func() {
		if r.Number > s.number {
			s.number, s.receipt = r.Number, s.exchange(r)
			a = s.receipt
		} else {
			a = store.Answer{Stored: s.receipt.Stored, Blocked: s.receipt.Blocked, NextDue: s.now()}
			a.Claims = slices.DeleteFunc(slices.Clone(s.receipt.Claims), func(c store.Claim) bool {
				return s.claimOf(store.Lease{ID: c.Item.ID, Token: c.Token}) == nil
			})
		}
		a.Now, a.LeaseNow = s.now(), time.Now()
		for _, c := range s.claimed {
			if a.NextLapse.IsZero() || c.until.Before(a.NextLapse) {
				a.NextLapse = c.until
			}
		}
	})
	return a, err
}

func (s *session) exchange(r store.Request) (a store.Answer) {
	for _, o := range r.Outcomes {
		c := s.claimOf(o.Lease)
		if s.held[o.Lease.ID] {
			c, a.Blocked = nil, append(a.Blocked, o.Lease)
		}
		if a.Stored = append(a.Stored, c != nil); c != nil {
			s.settle(c, o)
		}
	}
	for _, c := range s.claimed {
		if !c.until.After(r.TakeBackUpTo) {
			c.LostLeases++
			s.settle(c, store.Outcome{Kind: store.HandBack})
			a.TakenBack++
		}
	}
	if s.state.Paused {
		return a
	}
	for _, e := range s.inOrder() {
		suspect := r.SuspectAt > 0 && e.LostLeases == r.SuspectAt
		switch {
		case s.claimed[e.ID] != nil:
			continue
		case e.DueAt.After(s.now()) || len(a.Claims) == r.Wanted:
			a.NextDue = e.DueAt
			return a
		case suspect && r.SuspectsWanted == 0:
			a.PassedOver = true
			continue
		case suspect:
			r.SuspectsWanted--
		}
		s.sequence++
		c := &claim{entry: e, token: strconv.Itoa(s.sequence), startedAt: s.now(), until: time.Now().Add(s.settings.Lease)}
		delete(s.pending, e.ID)
		s.claimed[e.ID] = c
		a.Claims = append(a.Claims, store.Claim{Token: c.token, Item: e.Item})
	}
	return a
}

func (s *session) settle(c *claim, o store.Outcome) {
	stats := &s.state.Stats
	switch item := c.Item; {
	case c.inHooks:
	case o.Kind == store.Succeed:
		stats.Succeeded++
	case o.Kind == store.HandBack:
		s.pending[c.ID] = c.entry
	case o.Kind == store.Retry, o.Kind == store.Snooze:
		item.Attempt = o.Attempt
		s.put(item, s.now().Add(o.Wait))
	default:
		stats.Dead++
		s.letters = append(s.letters, store.Letter{Key: c.token, Item: item, Reason: o.Reason, At: s.now()})
	}
	if c.inHooks = o.KeepLease; !c.inHooks {
		delete(s.claimed, c.ID)
	}
	if e, isPending := s.pending[c.ID]; isPending {
		s.announce(max(e.DueAt.Sub(s.now()), 0))
	}
}
