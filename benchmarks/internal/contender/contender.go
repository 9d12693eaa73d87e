// Package contender puts each of the compared queues behind one interface.
package contender

import "time"

// Queue is what a workload drives. Its methods are safe for concurrent use and
// panic on a refusal, since no figure taken after one would mean anything.
type Queue interface {
	// Schedule delivers value after delay. With the Override feature, it
	// replaces a pending item that has the same id.
	Schedule(id string, value int64, delay time.Duration)
	// Reschedule makes a pending item due after delay, and keeps its value. It
	// needs the Reschedule feature.
	Reschedule(id string, delay time.Duration)
	// Cancel removes a pending item. It needs the Cancel feature.
	Cancel(id string)
	// Settle returns once the work of all earlier calls is done, including any
	// that they left to other goroutines.
	Settle()
	// Close stops the queue.
	Close()
}

// Config is what a workload tells a new queue.
type Config struct {
	// Deliver handles a due item. It may be called from many goroutines at once.
	Deliver func(value int64)
	// Precision is the coarsest timing that suits the workload. Only a timing
	// wheel has a use for it.
	Precision time.Duration
}

// Feature is a set of operations that not every contender has.
type Feature uint8

// The features. [Queue] says which methods need the first three.
const (
	Cancel Feature = 1 << iota
	Override
	Reschedule
	ExactTime // due times are not rounded to a tick
)

// Contender is one way to run delayed work.
type Contender struct {
	Name     string // for flags and tables
	Title    string // for the chart
	Features Feature
	Open     func(Config) Queue
}

// Has reports whether c has all of the features.
func (c Contender) Has(features Feature) bool { return c.Features&features == features }

func (c Contender) String() string { return c.Name }

// All returns the contenders in the order of a report's columns. The first is the queue under test.
func All() []Contender {
	const writes = Cancel | Override | Reschedule
	return []Contender{
		{"delayqueue", "delayqueue", writes | ExactTime, func(c Config) Queue { return OpenDelayQueue(c) }},
		{"afterfunc", "AfterFunc + map", writes | ExactTime, openAfterFunc},
		{"heap", "container/heap", writes | ExactTime, openHeap},
		{"workqueue", "client-go", ExactTime, openWorkqueue},
		{"timingwheel", "go-zero", writes, openTimingWheel},
		{"ttlcache", "ttlcache", Cancel | Override | ExactTime, openTTLCache},
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
