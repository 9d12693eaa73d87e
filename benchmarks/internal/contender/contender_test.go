package contender_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
)

// An adapter that skipped work would look fast, so each must show that it does
// what its features claim.
func TestContendersDoWhatTheyClaim(t *testing.T) {
	for _, c := range contender.All() {
		t.Run(c.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checkContender(t, c) })
		})
	}
}

func checkContender(t *testing.T, c contender.Contender) {
	delivered := make(chan int64, 10)
	q := c.Open(contender.Config{Deliver: func(value int64) { delivered <- value }, Precision: time.Second})
	defer q.Close()

	q.Schedule("late", 2, 20*time.Second)
	q.Schedule("soon", 1, 10*time.Second)
	want := []int64{1, 2}
	if c.Has(contender.Cancel) {
		q.Schedule("canceled", -1, 5*time.Second)
		q.Cancel("canceled")
	}
	if c.Has(contender.Override) {
		q.Schedule("postponed", -2, 5*time.Second)
		q.Schedule("postponed", 3, 30*time.Second)
		want = append(want, 3)
	}
	if c.Has(contender.Reschedule) {
		q.Schedule("moved back", 4, 5*time.Second)
		q.Reschedule("moved back", 40*time.Second)
		q.Schedule("moved forward", 0, time.Hour)
		q.Reschedule("moved forward", 2*time.Second)
		want = slices.Concat([]int64{0}, want, []int64{4})
	}
	q.Settle()
	time.Sleep(time.Minute)
	synctest.Wait()

	var got []int64
	for len(delivered) > 0 {
		got = append(got, <-delivered)
	}
	if !slices.Equal(got, want) {
		t.Errorf("delivered %v, want %v", got, want)
	}
}
