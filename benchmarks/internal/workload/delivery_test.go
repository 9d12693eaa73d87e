package workload

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
)

func TestTallyAcceptsOnlyOneOfEach(t *testing.T) {
	for name, test := range map[string]struct {
		values []int64
		ok     bool
	}{
		"complete": {[]int64{2, 0, 1}, true},
		"lost":     {[]int64{1, 2}, false},
		"extra":    {[]int64{0, 1, 2, 0}, false},
		"mistaken": {[]int64{0, 1, 1}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			delivered := newTally(3)
			for _, value := range test.values {
				delivered.add(value)
			}
			if _, err := delivered.wait(); (err == nil) != test.ok {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

// slowLoader takes 10 ms for each item, and 100 ms to settle.
type slowLoader struct{ contender.Queue }

func (slowLoader) Schedule(string, int64, time.Duration) { time.Sleep(10 * time.Millisecond) }
func (slowLoader) Settle()                               { time.Sleep(100 * time.Millisecond) }

func TestWindowRefusesToOpenDuringLoading(t *testing.T) {
	const needed = 1100 * time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		w := newWindow(random, 100, burstWindow)
		for _, lead := range []time.Duration{needed / 2, needed} {
			r := &Round{Lead: lead}
			if err := w.load(slowLoader{}, r); !errors.Is(err, ErrShortLead) || r.LoadTime < needed*3/4 {
				t.Errorf("with a lead of %v: estimated %v, error %v", lead, r.LoadTime, err)
			}
		}
		r := &Round{Lead: 2 * needed}
		if err := w.load(slowLoader{}, r); err != nil || r.LoadTime != needed {
			t.Errorf("with time to spare: took %v, error %v", r.LoadTime, err)
		}
	})
}
