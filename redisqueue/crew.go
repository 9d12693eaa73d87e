package redisqueue

import "time"

// linger is how long a goroutine of a crew waits for another job.
const linger = 50 * time.Millisecond

// crew runs jobs as the go statement does, but on a goroutine that has just
// finished one if it can. A new goroutine has to grow its stack through the
// client or the codec, which takes about as long as a small job.
type crew chan func()

func (c crew) start(job func()) {
	select {
	case c <- job:
	default:
		go c.serve(job)
	}
}

func (c crew) serve(job func()) {
	idle := time.NewTimer(linger)
	defer idle.Stop()
	for {
		job()
		idle.Reset(linger)
		select {
		case job = <-c:
		case <-idle.C:
			return
		}
	}
}
