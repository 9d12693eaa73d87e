//go:build unix

package faulttest

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/redistest"
	"github.com/delayqueue/delayqueue/internal/seeded"
	"github.com/delayqueue/delayqueue/redisqueue"
)

const (
	backlog  = 1000 // items that each fault meets
	patience = time.Minute
	tick     = 5 * time.Millisecond
)

// rig is one queue with a producer, three consumer processes and their ledger.
type rig struct {
	t         *testing.T
	random    *rand.Rand
	ledger    *ledger
	producer  *producer
	consumers []*consumer
	observer  *redisqueue.Queue[string] // behind no proxy
	endpoint  endpoint

	// Only with a standalone server, which every process reaches through a proxy of its own.
	server        *redistest.Server
	admin         *redis.Client
	producerProxy *proxy
}

// leases has the lease of each consumer.
type leases [3]time.Duration

var (
	allLong    = leases{longLease, longLease, longLease}
	firstShort = leases{shortLease, longLease, longLease}
	allShort   = leases{shortLease, shortLease, shortLease}
)

// durable makes a server write to disk before it answers.
var durable = []string{"--appendonly", "yes", "--appendfsync", "always"}

func standaloneRig(t *testing.T, l leases, serverArgs ...string) *rig {
	server := redistest.Start(t, serverArgs...)
	r := &rig{t: t, endpoint: endpoint{Addr: server.Addr()}, server: server, admin: connect(t, server.Addr())}
	r.start(l)
	return r
}

func directRig(t *testing.T, l leases, to endpoint) *rig {
	r := &rig{t: t, endpoint: to}
	r.start(l)
	return r
}

func (r *rig) start(l leases) {
	r.random, r.ledger, r.observer = seeded.Rand(r.t), newLedger(), openQueue(r.t, r.endpoint.client())
	to, via := r.route()
	r.producerProxy = via
	r.producer = &producer{t: r.t, queue: openQueue(r.t, to.client()), ledger: r.ledger, quiesce: func() {}}
	for _, lease := range l {
		r.addConsumer(lease)
	}
}

func (r *rig) route() (endpoint, *proxy) {
	if r.server == nil {
		return r.endpoint, nil
	}
	via := startProxy(r.t, r.server.Addr())
	return endpoint{Addr: via.addr()}, via
}

func (r *rig) addConsumer(lease time.Duration) {
	to, via := r.route()
	r.consumers = append(r.consumers, startConsumer(r.t, r.ledger, to, via, lease))
}

// replace starts another consumer for one that has ended.
func (r *rig) replace(ended *consumer) {
	r.consumers = slices.DeleteFunc(r.consumers, func(c *consumer) bool { return c == ended })
	r.addConsumer(ended.lease)
}

// load adds items, and returns with every worker of every consumer in its handler.
func (r *rig) load(items int) {
	r.t.Helper()
	r.ledger.hold(everyRun)
	r.producer.fill(items)
	for _, c := range r.consumers {
		await(r.t, "every worker has an item", func() bool { return len(r.heldBy(c)) == concurrency })
	}
}

// flow follows load. It keeps two items of each consumer in their handlers, also
// when another takes them over, and returns while the rest are being worked off.
// So a fault meets both handlers and calls to the server.
func (r *rig) flow() {
	r.t.Helper()
	pinned := make(map[string]bool)
	for _, c := range r.consumers {
		for _, held := range r.heldBy(c)[:2] {
			pinned[held.item.ID] = true
		}
	}
	target := r.ledger.runsStarted() + 50 + r.random.IntN(200)
	r.ledger.hold(func(candidate *run) bool { return pinned[candidate.item.ID] })
	await(r.t, "the backlog moves", func() bool { return r.ledger.runsStarted() >= target })
}

// meet injects a fault into a busy queue.
func (r *rig) meet(fault func(*rig)) {
	r.t.Helper()
	r.load(backlog)
	r.producer.trickle()
	r.flow()
	fault(r)
	r.awaitRuns(10)
	r.producer.quiesce()
	r.drain()
}

// outliveMaster follows load. It kills the master under the running handlers, and
// has the queue worked off on the replica that promote brings in.
func (r *rig) outliveMaster(master *redistest.Server, promote func()) {
	r.t.Helper()
	master.Kill()
	r.ledger.hold(noRun) // these results must find the new master
	r.producer.trickle()
	promote()
	r.awaitRuns(100)
	r.producer.quiesce()
	r.drain()
}

func (r *rig) heldBy(c *consumer) []*run {
	return r.ledger.held(func(held *run) bool { return held.consumer == c })
}

// awaitRuns needs the trickle, since the backlog may be used up.
func (r *rig) awaitRuns(count int) {
	r.t.Helper()
	target := r.ledger.runsStarted() + count
	await(r.t, "more items start", func() bool { return r.ledger.runsStarted() >= target })
}

// drain lets every handler end, and waits until the queue is empty.
func (r *rig) drain() {
	r.t.Helper()
	r.ledger.hold(noRun)
	await(r.t, "the queue is empty", func() bool {
		stats, err := r.observer.Stats(r.t.Context())
		return err == nil && stats.Pending+stats.Running == 0
	})
}

func (r *rig) stats() delayqueue.Stats {
	r.t.Helper()
	stats, err := r.observer.Stats(r.t.Context())
	require.NoError(r.t, err)
	return stats
}

// finish checks that new items still wake the idle consumers, stops them, and
// audits the ledger.
func (r *rig) finish() tally {
	r.t.Helper()
	r.load(100)
	r.drain()
	for _, c := range r.consumers {
		c.stop()
	}
	sum := r.ledger.audit(r.t, r.stats())
	r.t.Logf("%d items accepted, %d canceled, %d runs repeated, %d calls failed",
		sum.accepted, sum.canceled, sum.repeats, r.producer.errors.Load())
	return sum
}

// await polls on the test's goroutine, so condition may use require.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(tick) {
		require.True(t, time.Now().Before(deadline), "waited %v in vain until %s", patience, what)
	}
}
