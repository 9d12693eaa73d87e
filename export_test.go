package delayqueue

import "time"

// SkewWallClock makes the queue see the wall clock off by skew(), while its
// monotonic clock runs on. A change of skew is a step or a suspend.
func SkewWallClock[T any](q *DelayQueue[T], skew func() time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	read := q.time.read
	q.time.read = func() (time.Time, time.Duration) {
		wall, elapsed := read()
		return wall.Add(skew()), elapsed
	}
}
