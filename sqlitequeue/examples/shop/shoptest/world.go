package shoptest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/sqlitequeue/examples/shop/shop"
)

const stamp = "Jan 2 15:04:05.999"

// world is a shop with its clock, and a record of all that it has sent.
type world struct {
	*shop.Shop
	t      *testing.T
	ctx    context.Context
	store  shop.Store
	clock  *clock.Mock
	berlin *time.Location
	stop   func()
	onMail func()

	mu      sync.Mutex
	sent    []string
	reports []string
	failing map[string]int // how many more times each recipient refuses
}

// newWorld begins on 31 January 2027, at 10:00 in Berlin.
func newWorld(t *testing.T, store shop.Store) *world {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	w := &world{t: t, ctx: ctx, store: store, clock: clock.NewMock(), berlin: berlin, failing: map[string]int{}, onMail: func() {}}
	w.clock.Set(w.parse("Jan 31 10:00"))
	return w
}

// start opens the shop and runs it. Before it runs, prepare may wrap its handlers.
func (w *world) start(prepare func(*shop.Shop)) {
	s, err := shop.Open(w.ctx, w.store, w, w.clock)
	w.must(err)
	prepare(s)
	ctx, cancel := context.WithCancel(w.ctx)
	stopped := make(chan error)
	w.Shop, w.stop = s, sync.OnceFunc(func() {
		cancel()
		assert.NoError(w.t, errors.Join(<-stopped, s.Close()))
	})
	w.t.Cleanup(w.stop)
	go func() { stopped <- s.Run(ctx) }()
	w.must(s.WaitIdle(ctx))
}

func (w *world) Mail(_ context.Context, to, text string) error {
	w.onMail()
	name, _, _ := strings.Cut(to, "@")
	return w.receive(name, text)
}

func (w *world) Post(_ context.Context, hook shop.Webhook) error {
	return w.receive(hook.Merchant, fmt.Sprint(hook.Order, " ", hook.Status))
}

func (w *world) receive(name, text string) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failing[name] > 0 {
		w.failing[name]--
		text, err = text+" fails", errors.New("503 Service Unavailable")
	}
	if now := w.clock.Now().In(w.berlin); name == "office" {
		w.reports = append(w.reports, now.Format(stamp+" MST ")+text)
	} else {
		w.sent = append(w.sent, fmt.Sprintf("%s %s: %s", now.Format(stamp), name, text))
	}
	return err
}

// fail has a merchant or a buyer refuse what it is sent next.
func (w *world) fail(name string, times int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failing[name] = times
}

// expect checks all that buyers and merchants were sent since its last call.
func (w *world) expect(lines ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.ElementsMatch(w.t, lines, w.sent)
	w.sent = nil
}

func (w *world) must(err error) {
	w.t.Helper()
	require.NoError(w.t, err)
}

func (w *world) parse(when string) time.Time {
	at, err := time.ParseInLocation("2006 Jan 2 15:04", "2027 "+when, w.berlin)
	w.must(err)
	return at
}

// until runs all seven queues up to a time in Berlin.
func (w *world) until(when string) {
	w.t.Helper()
	w.must(w.Nightly.Advance(w.ctx, w.clock.Until(w.parse(when))))
}

func (w *world) buy(order, account int, merchant string) {
	w.t.Helper()
	o := shop.Order{ID: order, Account: account}
	w.must(w.Place(w.ctx, o, merchant))
	w.must(w.Pay(w.ctx, o))
}

// rows returns the one column of a query.
func (w *world) rows(query string) (all []string) {
	rows, err := w.store.DB.QueryContext(w.ctx, query)
	w.must(err)
	for rows.Next() {
		var value string
		w.must(rows.Scan(&value))
		all = append(all, value)
	}
	w.must(errors.Join(rows.Err(), rows.Close()))
	return all
}

func (w *world) invoices() []string {
	return w.rows(`SELECT account || ' ' || day FROM invoices ORDER BY day, account`)
}

// stored lists the pending items and dead letters of all queues.
func (w *world) stored() (all []string) {
	list(w, &all, "closing", w.Closings)
	list(w, &all, "reminder", w.Reminders)
	list(w, &all, "receipt", w.Receipts)
	list(w, &all, "webhook", w.Webhooks)
	list(w, &all, "nightly", w.Nightly)
	list(w, &all, "renewal", w.Renewals)
	list(w, &all, "digest", w.Digests)
	return all
}

func list[T any](w *world, all *[]string, kind string, q *shop.Queue[T]) {
	for item, err := range q.Pending(w.ctx) {
		w.must(err)
		*all = append(*all, kind+" "+item.ID)
	}
	for letter, err := range q.Dead(w.ctx) {
		w.must(err)
		*all = append(*all, "dead "+kind+" "+letter.Item.ID)
	}
}

// gate stops runs after the queue has started them, and before their handlers do anything.
type gate struct {
	*world
	reached chan string
	opened  chan struct{}
}

func (w *world) newGate() gate { return gate{w, make(chan string, 16), make(chan struct{})} }

func hold[T any](g gate, q *shop.Queue[T]) {
	handler := q.Handler
	q.Handler = func(ctx context.Context, item delayqueue.Item[T]) error {
		g.reached <- item.ID
		select {
		case <-g.opened:
			return handler(ctx, item)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// await checks which id is the next to reach the gate.
func (g gate) await(id string) {
	g.t.Helper()
	select {
	case reached := <-g.reached:
		require.Equal(g.t, id, reached)
	case <-g.ctx.Done():
		g.t.Fatal(id, "did not start")
	}
}

// startNow makes an item due, and waits until its run is at the gate.
func startNow[T any](g gate, q *shop.Queue[T], id string) {
	g.t.Helper()
	g.must(q.Reschedule(g.ctx, id, 0))
	g.await(id)
}

// open lets all runs finish.
func (g gate) open() {
	close(g.opened)
	g.must(g.Nightly.Advance(g.ctx, 0))
}
