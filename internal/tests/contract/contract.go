// Package contract is the test suite that every durable queue must pass. A
// store's tests implement [Store] and call [Run] and [RunRaw]. For an SQL database
// they implement [SQLStore], and also call [RunTx]. The part that is about neither storage nor
// processes also runs against the in-process [delayqueue.Client].
//
// The tests of Run use real time, since not every store's clock can be moved.
package contract

import (
	"context"
	"iter"
	"path"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/repeat"
)

type (
	item    = delayqueue.Item[string]
	handler = delayqueue.Handler[string]
	options = durable.Options[string]
	letter  = durable.DeadLetter[string]
)

// Store is where one queue is kept. It starts empty, and belongs to one test.
type Store interface {
	Storage

	// Open returns a handle that shares as little with the others as that of
	// another process would. The suite closes it. Bad options are an error.
	Open(opts durable.Options[string]) (Queue, error)
}

// Storage is a test's direct access to the keys or tables of a queue.
type Storage interface {
	// ExpireLease moves the end of id's lease into the past, and tells nobody.
	ExpireLease(id string)

	// Dump returns what each of the queue's keys or tables holds, and leaves out
	// the empty ones. What concerns the whole queue, such as its totals, is under
	// the name Meta. What a refused write may change is left out.
	Dump() map[string]any
}

// Meta is the one name in a dump that outlasts the items and the dead letters.
const Meta = "meta"

// Client is what the in-process Client and every durable queue have.
type Client interface {
	delayqueue.Scheduler[string]
	Add(ctx context.Context, value string, delay time.Duration, opts ...delayqueue.ItemOption) (string, error)
	Repeat(ctx context.Context, id, value string, rule repeat.Rule, opts ...delayqueue.ItemOption) error
	Update(ctx context.Context, id string, change func(old item, found, running bool) (item, bool)) error
	Restore(ctx context.Context, items []item, opts ...delayqueue.ItemOption) error
	CancelWhere(ctx context.Context, f delayqueue.Filter) (int, error)
	Clear(ctx context.Context) (int, error)
	Upcoming(ctx context.Context, n int) ([]item, error)
	Running(ctx context.Context) ([]delayqueue.RunningItem[string], error)
	Len(ctx context.Context) (int, error)
	Stats(ctx context.Context) (delayqueue.Stats, error)
	LastError() error
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	Paused(ctx context.Context) (bool, error)
}

// Queue is what every durable queue has.
type Queue interface {
	Client
	Run(ctx context.Context, h handler) error
	WaitIdle(ctx context.Context) error
	Close() error
	Pending(ctx context.Context) iter.Seq2[item, error]
	Dead(ctx context.Context) iter.Seq2[letter, error]
	DeadLen(ctx context.Context) (int, error)
	RecentDead(ctx context.Context, n int) ([]letter, error)
	Requeue(ctx context.Context, key string) error
	DeleteDead(ctx context.Context, key string) (bool, error)
	PendingWhere(ctx context.Context, f delayqueue.Filter) iter.Seq2[item, error]
	DeadWhere(ctx context.Context, f delayqueue.Filter) iter.Seq2[letter, error]
	RequeueWhere(ctx context.Context, f delayqueue.Filter) (requeued, left int, err error)
	DeleteDeadWhere(ctx context.Context, f delayqueue.Filter) (int, error)
}

// A sharedTest is for every queue, and a durableTest for those with a store.
type (
	sharedTest  = func(*testing.T, starter)
	durableTest = func(*testing.T, storeMaker)
	storeMaker  = func(*testing.T) Store
)

var (
	sharedTests  = slices.Concat(pendingTests, runningTests, inspectTests, seriesTests, lastErrorTests, updateTests, whereTests, limitTests)
	durableTests = slices.Concat(inputTests, deadTests, leaseTests, stopTests, processTests, idleTests, loadTests,
		durableSeriesTests, durableUpdateTests, durableWhereTests, durableLimitTests)
)

// Run runs the whole suite as parallel subtests, each on a new store.
func Run(t *testing.T, newStore func(*testing.T) Store) {
	runEach(t, sharedTests, func(t *testing.T, h handler, opts sharedOptions) subject {
		return newWorld(t, newStore).start(h, opts)
	})
	runEach(t, durableTests, newStore)
}

// runEach names each subtest after its function.
func runEach[A starter | storeMaker | sqlMaker | rawMaker](t *testing.T, tests []func(*testing.T, A), argument A) {
	for _, test := range tests {
		name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:]
		inParallel(t, name, func(t *testing.T) { test(t, argument) })
	}
}

func inParallel(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}
