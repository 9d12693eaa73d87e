//go:build unix

package faulttest

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/internal/tests/seeded"
)

const (
	// Backlog is the number of items that each fault meets, unless the Store says otherwise.
	Backlog = 200

	// ShortLease is for a consumer whose items a test waits to see taken over. A
	// busy machine may cost it a lease too, so what it runs may run again.
	ShortLease = 2 * time.Second

	// LongLease outlasts a test, so what such a consumer runs must not run again.
	LongLease = time.Hour
)

// Store is where one test's queue is.
type Store struct {
	// Address reaches the queue directly. It means something only to Open and to a [child.Open].
	Address string

	// Open opens the queue in the test's process, until the test ends. If that
	// is a [Shop], here and in the children, some of the items are orders.
	Open func(address string) child.Queue

	// Proxied, unless it is nil, starts a proxy and returns the address that leads
	// through it. The producer and each consumer then have a proxy of their own.
	Proxied func() (address string, via *Proxy)

	// Backlog, unless it is zero, replaces the constant. It is a multiple of 20, and at least 60.
	Backlog int

	// WhileLocked, unless it is nil, calls do while no other process holds a lock
	// that all need. A process that is frozen with such a lock stops the others.
	WhileLocked func(do func())
}

// These are the leases of the usual three consumers.
var (
	AllLong    = []time.Duration{LongLease, LongLease, LongLease}
	FirstShort = []time.Duration{ShortLease, LongLease, LongLease}
	AllShort   = []time.Duration{ShortLease, ShortLease, ShortLease}
)

// Rig is one queue with a producer, consumer processes and their ledger.
type Rig struct {
	Producer *Producer

	t             *testing.T
	store         Store
	random        *rand.Rand
	ledger        *ledger
	consumers     []*consumer // oldest first
	observer      child.Queue // behind no proxy
	producerProxy *Proxy
	hasLimits     bool // its consumers have limits on each topic
}

// Start starts a consumer process for each lease. The producer is in the test's process.
func Start(t *testing.T, store Store, leases []time.Duration) *Rig {
	store.Backlog = cmp.Or(store.Backlog, Backlog)
	r := &Rig{t: t, store: store, random: seeded.Rand(t), ledger: newLedger(), observer: store.Open(store.Address)}
	address, via := r.route()
	r.producerProxy = via
	r.Producer = &Producer{t: t, ledger: r.ledger, queue: store.Open(address)}
	if shop, ok := r.observer.(Shop); ok {
		require.NoError(t, shop.createTables(t.Context()))
		r.Producer.hasShop = true
	}
	for _, lease := range leases {
		r.addConsumer(lease)
	}
	return r
}

// StartProducerProcess moves the producer's writes to a new process, which a fault can kill.
func (r *Rig) StartProducerProcess() { r.Producer.process.Store(startProducer(r.t, r.store.Address)) }

func (r *Rig) route() (address string, via *Proxy) {
	if r.store.Proxied == nil {
		return r.store.Address, nil
	}
	return r.store.Proxied()
}

func (r *Rig) addConsumer(lease time.Duration) {
	address, via := r.route()
	c := &consumer{lease: lease, proxy: via}
	start(r.t, &c.process, child.Config{Address: address, Lease: lease, HasLimits: r.hasLimits}, func(e child.Event) { r.ledger.note(c, e) })
	r.consumers = append(r.consumers, c)
}

// replace starts another consumer for one that has ended.
func (r *Rig) replace(ended *consumer) {
	r.consumers = slices.DeleteFunc(r.consumers, func(c *consumer) bool { return c == ended })
	r.addConsumer(ended.lease)
}

// Load adds items, and returns with every worker of every consumer in its handler.
func (r *Rig) Load(items int) {
	r.t.Helper()
	r.ledger.hold(everyRun)
	r.Producer.fill(items)
	for _, c := range r.consumers {
		r.await("every worker has an item", func() bool { return len(r.heldBy(c)) == child.Concurrency })
	}
}

// Flow follows Load. It keeps two items of each consumer in their handlers, also
// when another takes them over, and returns while the rest are being worked off.
// So a fault meets both handlers and calls to the store.
func (r *Rig) Flow() {
	r.t.Helper()
	pinned := make(map[string]bool)
	for _, c := range r.consumers {
		for _, held := range r.heldBy(c)[:2] {
			pinned[held.item.ID] = true
		}
	}
	target := r.ledger.runsStarted() + r.store.Backlog/20 + r.random.IntN(r.store.Backlog/5)
	r.ledger.hold(func(candidate *run) bool { return pinned[candidate.item.ID] })
	r.await("the backlog moves", func() bool { return r.ledger.runsStarted() >= target })
}

// Meet injects a fault into a busy queue, and then has the queue worked off.
func (r *Rig) Meet(fault func()) {
	r.t.Helper()
	r.Load(r.store.Backlog)
	stop := r.Producer.trickle()
	r.Flow()
	fault()
	r.AwaitRuns(10)
	stop()
	r.Drain()
}

// Fault is a fault for Meet, with a name for the log.
type Fault struct {
	Name   string
	Inject func()
}

var faultCount = flag.Int("faults", 0, "how many faults the long run injects into one queue (default: no long run)")

// SkipUnlessLongRun skips a test if the flag -faults is not set.
func SkipUnlessLongRun(t *testing.T) {
	if *faultCount <= 0 {
		t.Skip("this long run needs the flag -faults; other tests inject each kind of fault once")
	}
}

// MeetInRandomOrder meets as many faults as -faults says, in rounds that have each kind once, and finishes.
func (r *Rig) MeetInRandomOrder(kinds []Fault) {
	r.t.Helper()
	for i := range *faultCount {
		turn := i % len(kinds)
		if turn == 0 {
			r.random.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		r.t.Logf("fault %d: %s", i+1, kinds[turn].Name)
		r.Meet(kinds[turn].Inject)
	}
	assert.GreaterOrEqual(r.t, r.Finish().Accepted, *faultCount*r.store.Backlog)
}

// OutliveMaster follows Load. It kills the master under the running handlers, and
// has the queue worked off on the replica that promote brings in.
func (r *Rig) OutliveMaster(master Server, promote func()) {
	r.t.Helper()
	master.Kill()
	r.ledger.hold(noRun) // these results must find the new master
	stop := r.Producer.trickle()
	promote()
	r.AwaitRuns(100)
	stop()
	r.Drain()
}

func (r *Rig) heldBy(c *consumer) []*run {
	return r.ledger.held(func(held *run) bool { return held.consumer == c })
}

// AwaitRuns waits until count more handlers have started. It is for use inside a
// fault, where the producer keeps writing, since the backlog may be used up.
func (r *Rig) AwaitRuns(count int) {
	r.t.Helper()
	target := r.ledger.runsStarted() + count
	r.await("more items start", func() bool { return r.ledger.runsStarted() >= target })
}

// Drain lets every handler end, and waits until the queue is empty.
func (r *Rig) Drain() {
	r.t.Helper()
	r.ledger.hold(noRun)
	r.await("the queue is empty", func() bool {
		stats, err := r.observer.Stats(r.t.Context())
		return err == nil && stats.Pending+stats.Running == 0
	})
}

// Stats reads the queue's Stats past any proxy.
func (r *Rig) Stats() delayqueue.Stats {
	r.t.Helper()
	return queuetest.Must(r.observer.Stats(r.t.Context()))(r.t)
}

// Finish checks that new items still wake the idle consumers, stops them, and
// audits the ledger.
func (r *Rig) Finish() Tally {
	r.t.Helper()
	r.Load(min(100, r.store.Backlog))
	r.Drain()
	for _, c := range r.consumers {
		c.stop()
	}
	sum := r.ledger.audit(r.t, r.Stats())
	if shop, ok := r.observer.(Shop); ok {
		r.ledger.auditOrders(r.t, queuetest.Must(shop.readBooks(r.t.Context()))(r.t))
	}
	r.t.Logf("%d items accepted, %d canceled, %d runs repeated, %d calls failed",
		sum.Accepted, sum.canceled, sum.Repeats, r.Producer.Errors())
	return sum
}

func (r *Rig) await(what string, condition func() bool) {
	r.t.Helper()
	queuetest.Await(r.t, what, condition)
}
