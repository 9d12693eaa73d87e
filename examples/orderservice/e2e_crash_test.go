package main

import (
	"flag"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/seeded"
)

var (
	orderCount = flag.Int("orders", 600, "TestCrashes: orders to place")
	orderRate  = flag.Int("rate", 100, "TestCrashes: most orders to place per second")
	killCount  = flag.Int("kills", 5, "TestCrashes: times to kill -9")
	maxWindow  = flag.Duration("window", 1500*time.Millisecond, "TestCrashes: longest wait for a deadline")
)

// distant is added to the deadline of orders that are there for their reminder.
const distant = 24 * time.Hour

// customer places one order, then perhaps pays or extends it.
type customer struct {
	replica                 int
	payWithin, remindBefore time.Duration
	action                  string        // "pay", "extend" or nothing
	actAfter, extendBy      time.Duration // actAfter counts from the placing

	placed         order
	answer         reply // to the action
	answeredBy     *process
	sent, answered time.Time
}

func newCustomer(random *rand.Rand) *customer {
	between := func(low, high time.Duration) time.Duration {
		return low + time.Duration(random.Int64N(int64(high-low)))
	}
	window := between(*maxWindow/5, *maxWindow)
	c := &customer{
		replica:      random.IntN(1 << 16),
		payWithin:    window,
		remindBefore: between(window/10, window),
		action:       []string{"", "pay", "extend"}[random.IntN(3)],
		extendBy:     between(*maxWindow/5, *maxWindow/2),
	}
	if random.IntN(10) == 0 {
		c.payWithin, c.remindBefore = distant+window, distant
	}
	if random.IntN(3) > 0 {
		c.actAfter = window + between(-10*time.Millisecond, 10*time.Millisecond)
	}
	return c
}

// fleet is the running replicas, and all that ran before them.
type fleet struct {
	*site
	replicas []atomic.Pointer[process]
	all      []*process
	placing  chan struct{} // bounds the placements in flight
}

func (f *fleet) restart(replicas ...int) {
	for _, i := range replicas {
		if old := f.replicas[i].Swap(nil); old != nil {
			require.False(f.t, old.hasExited(), "a replica ended by itself")
			old.kill()
		}
	}
	for _, i := range replicas {
		p := f.start()
		f.all = append(f.all, p)
		f.replicas[i].Store(p)
	}
}

// pick returns a running replica, the preferred one if it can, or nil once the test is over.
func (f *fleet) pick(preferred int) *process {
	for i := preferred; f.t.Context().Err() == nil; i++ {
		if p := f.replicas[i%len(f.replicas)].Load(); p != nil {
			return p
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

func uncertain(r reply) bool { return r.status == 0 || r.status == http.StatusServiceUnavailable }

// visit plays a customer, who has taken a token from f.placing.
func (f *fleet) visit(c *customer) {
	var r reply
	for p := f.pick(c.replica); p != nil; p = f.pick(c.replica) {
		if r = p.place(c.payWithin, c.remindBefore); !uncertain(r) {
			break
		}
	}
	<-f.placing
	c.placed = r.order
	if !assert.Equal(f.t, http.StatusCreated, r.status, r.body) || c.action == "" {
		return
	}
	time.Sleep(time.Until(c.placed.PlacedAt.Add(c.actAfter)))
	if c.answeredBy = f.pick(c.replica + 1); c.answeredBy == nil {
		return
	}
	c.sent = time.Now()
	if c.action == "pay" {
		c.answer = c.answeredBy.pay(c.placed.ID)
	} else {
		c.answer = c.answeredBy.extend(c.placed.ID, max(time.Until(c.placed.Deadline), 0)+c.extendBy)
	}
	c.answered = time.Now()
}

// admit starts the customers, no faster than -rate.
func (f *fleet) admit(customers []*customer, visits *sync.WaitGroup) {
	start := time.Now()
	for i, c := range customers {
		time.Sleep(time.Until(start.Add(time.Second * time.Duration(i) / time.Duration(*orderRate))))
		f.placing <- struct{}{}
		visits.Go(func() { f.visit(c) })
	}
}

// waitForTasks waits until every task that was due by t has had its effect.
func (f *fleet) waitForTasks(t time.Time) {
	f.t.Helper()
	waitFor(f.t, "every due order to be reminded or closed", func() bool {
		return f.count(`orders WHERE status = 'unpaid' AND (deadline < ?1 OR reminded_at IS NULL AND remind_at < ?1)`, t.UnixNano()) == 0
	})
}

// waitForReminderStarts catches a lost reminder whose order has closed since.
// A queue in memory owes none for the orders that an earlier process closed.
func (f *fleet) waitForReminderStarts() {
	f.t.Helper()
	var since int64
	if f.redis == nil {
		since = f.pick(0).waitForLog("listening").Time.UnixNano()
	}
	closed, err := f.db.list(f.t.Context(), `WHERE status = 'closed' AND settled_at > ?`, since)
	require.NoError(f.t, err)
	waitFor(f.t, "a reminder's handler to have started for every closed order", func() bool {
		starts := f.handlerStarts()
		return !slices.ContainsFunc(closed, func(o order) bool { return starts[taskID(topicRemind, o.ID)] == nil })
	})
}

// handlerStarts returns when the handler started, by task id.
func (f *fleet) handlerStarts() map[string][]time.Time {
	starts := map[string][]time.Time{}
	for _, p := range f.all {
		for _, e := range p.logged("task started") {
			starts[e.Task] = append(starts[e.Task], e.Time)
		}
	}
	return starts
}

// TestCrashes kills the service again and again under traffic. On Redis there
// are three replicas and no reload, so nothing makes up for a lost task.
func TestCrashes(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		random := seeded.Rand(t)
		customers := make([]*customer, *orderCount)
		for i := range customers {
			customers[i] = newCustomer(random)
		}
		s.exec(`CREATE TABLE forbidden (id TEXT);
			CREATE TRIGGER settled AFTER UPDATE ON orders WHEN old.status <> 'unpaid'
				BEGIN INSERT INTO forbidden VALUES (old.id); END;
			CREATE TRIGGER reminded AFTER UPDATE OF reminded_at ON orders WHEN old.reminded_at IS NOT NULL
				BEGIN INSERT INTO forbidden VALUES (old.id); END`)

		everyone := []int{0}
		if s.redis != nil {
			everyone = []int{0, 1, 2}
		}
		f := &fleet{site: s, replicas: make([]atomic.Pointer[process], len(everyone)), placing: make(chan struct{}, 16)}
		f.restart(everyone...)

		var visits sync.WaitGroup
		t.Cleanup(visits.Wait)
		round := func(n int) []*customer {
			return customers[n*len(customers)/(*killCount+1) : (n+1)*len(customers)/(*killCount+1)]
		}
		for n := range *killCount {
			// The second half of the round keeps traffic going through the kill.
			half := len(round(n)) / 2
			f.admit(round(n)[:half], &visits)
			admitted := make(chan struct{})
			visits.Go(func() {
				defer close(admitted)
				f.admit(round(n)[half:], &visits)
			})
			if s.redis == nil {
				f.waitForTasks(time.Now()) // or the next reload would cover up a lost task
			}
			if n == *killCount-1 {
				f.restart(everyone...)
			} else {
				f.restart(random.IntN(len(everyone)))
			}
			<-admitted
		}
		if s.redis == nil {
			f.pick(0).waitForLog("reloaded") // the last round gets no help from it
		}
		f.admit(round(*killCount), &visits)
		visits.Wait()
		time.Sleep(*maxWindow) // so that patience counts from about the last deadline
		f.waitForTasks(time.Now().Add(distant / 2))
		f.waitForReminderStarts()
		for _, p := range f.all {
			p.kill()
		}
		audit(f, customers)
	})
}
