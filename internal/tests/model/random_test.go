package model

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/delayqueue/delayqueue"
)

// tick is the grain of most times. It is coarse so that they often tie.
const tick = 100 * time.Millisecond

var (
	longestID = strings.Repeat("x", maxIDLength)
	farEast   = time.FixedZone("far east", 14*60*60)
)

// dice makes the inputs of one seed.
type dice struct {
	*rand.Rand
	ids    int  // how many ids there are to choose from
	topics int  // and how many topics
	tagged bool // most items get a topic
	spread int  // how many ticks ahead items are scheduled
	serial int
}

func pick[T any](d *dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *dice) unique() int {
	d.serial++
	return d.serial
}

func (d *dice) ticks(below int) time.Duration { return time.Duration(d.IntN(below)) * tick }

func (d *dice) config(pull bool) config {
	c := config{
		pull:        pull,
		wallClock:   d.oneIn(4),
		concurrency: pick(d, 1, 1, 2, 3, 5, 0),
		maxPending:  pick(d, 0, 0, 1, 4),
		maxAttempts: pick(d, 0, 1, 2, 3, 3, 20),
		timeout:     pick(d, 0, 0, 3*tick),
		hasBackoff:  !d.oneIn(5),
		hasOnError:  !d.oneIn(3),
		hasOnDead:   !d.oneIn(3),
		hasLogger:   d.oneIn(2),
	}
	if !pull && d.oneIn(2) {
		c.perTopic, c.concurrency = pick(d, 1, 1, 2, 3), pick(d, 1, 2, 3, 5, 0, 0)
	}
	if !pull && d.oneIn(3) {
		c.every, c.burst = pick(d, 1, tick, tick+1, 3*tick, 10*tick, time.Minute), pick(d, 0, 1, 2, 5)
	}
	return c
}

func (d *dice) goodID() string { return "id" + strconv.Itoa(d.IntN(d.ids)) }

func (d *dice) id() string {
	if d.oneIn(40) {
		return pick(d, "", longestID, longestID+"x", "\x00\xff")
	}
	return d.goodID()
}

func (d *dice) delay() time.Duration {
	if d.oneIn(15) {
		return pick(d, 0, 1, -1, tick-1, tick+1, century, century+1, math.MaxInt64, math.MinInt64)
	}
	return d.ticks(d.spread)
}

func (d *dice) goodTime(now time.Time) time.Time {
	return now.Add(d.ticks(d.spread) - 3*tick).In(pick(d, time.UTC, farEast))
}

func (d *dice) time(now time.Time) time.Time {
	if d.oneIn(15) {
		return pick(d, time.Time{}, time.Unix(0, 0), now.Add(-century), now.Add(-1), now.Add(1),
			now.Add(century), now.Add(century+1), now.AddDate(600, 0, 0))
	}
	return d.goodTime(now)
}

const busyTopic = "topic0"

// topic favors one, so that it has a backlog however many others there are.
func (d *dice) topic() string {
	switch d.IntN(6) {
	case 0:
		return ""
	case 1, 2:
		return busyTopic
	}
	return "topic" + strconv.Itoa(d.IntN(d.topics))
}

func (d *dice) priority() delayqueue.Priority { return delayqueue.Priority(d.IntN(3) - 1) }

// options returns options for the queue, and their meaning for the model.
func (d *dice) options(mayBeBad bool) (opts []delayqueue.ItemOption, o itemOptions) {
	if d.tagged {
		o.topic = d.topic()
		opts = append(opts, delayqueue.WithTopic(o.topic))
	}
	for range pick(d, 0, 0, 1, 2, 4) {
		bad := mayBeBad && d.oneIn(20)
		var opt delayqueue.ItemOption
		switch d.IntN(6) {
		case 0:
			o.topic = d.topic()
			opt = delayqueue.WithTopic(o.topic)
		case 1, 2:
			if o.priority = d.priority(); bad {
				o.priority = pick[delayqueue.Priority](d, -2, 2, 256, math.MinInt)
			}
			opt = delayqueue.WithPriority(o.priority)
		case 3:
			if o.timeout = pick(d, 0, 1, tick, 5*tick, century); bad {
				o.timeout = pick(d, -1, century+1)
			}
			opt = delayqueue.WithTimeout(o.timeout)
		case 4:
			o.ifAbsent = true
			opt = delayqueue.IfAbsent()
		}
		opts = append(opts, opt)
	}
	return opts, o
}

// items returns n items to restore. Sometimes one of them is bad.
func (d *dice) items(n int, now time.Time) []item {
	items := make([]item, n)
	for i := range items {
		items[i] = item{ID: d.goodID(), Value: d.unique(), DueAt: d.goodTime(now)}
		if d.oneIn(2) {
			items[i].Topic, items[i].Priority = d.topic(), d.priority()
			items[i].Timeout, items[i].Attempt = d.ticks(3), pick(d, 0, 1, 2, 3, 14, 10_000)
		}
		if n < 10 { // a large queue must be able to drain
			d.makeRepeat(&items[i], now)
		}
	}
	if n > 0 && d.oneIn(6) {
		d.spoil(&items[d.IntN(n)], now)
	}
	return items
}

// spoil gives one field of it a value that Restore refuses.
func (d *dice) spoil(it *item, now time.Time) {
	switch d.IntN(5) {
	case 0:
		it.ID = pick(d, "", longestID+"x")
	case 1:
		it.DueAt = pick(d, time.Time{}, now.Add(century+1))
	case 2:
		it.Priority = pick[delayqueue.Priority](d, -2, 2)
	case 3:
		it.Timeout = pick(d, -1, century+1)
	case 4:
		it.Attempt = -1
	}
}

// edit returns what an Update makes of old. Sometimes the result is bad.
func (d *dice) edit(old item, found bool, now time.Time) item {
	next := old
	next.ID = pick(d, old.ID, old.ID, "")
	next.DueAt = old.DueAt.In(pick(d, time.UTC, farEast))
	if !found || !d.oneIn(4) {
		next.Value = d.unique()
	}
	if !found || d.oneIn(3) {
		next.DueAt = d.time(now)
	}
	if d.oneIn(3) || !found && d.tagged {
		next.Topic = d.topic()
	}
	if d.oneIn(3) {
		next.Priority = d.priority()
	}
	if d.oneIn(4) {
		next.Timeout, next.Attempt = d.ticks(3), pick(d, 0, 1, 2, 3, 10_000)
	}
	switch d.IntN(20) {
	case 0:
		next.ID = d.goodID()
	case 1, 2:
		d.spoil(&next, now)
	}
	return next
}

func (d *dice) wait() time.Duration {
	if d.oneIn(10) {
		return pick[time.Duration](d, -1, math.MinInt64, century+1, math.MaxInt64)
	}
	return d.ticks(4)
}

// crashSometimes returns a reply for a hook or a backoff.
func (d *dice) crashSometimes() reply {
	switch d.IntN(12) {
	case 0:
		return reply{panic: strconv.Itoa(d.unique())}
	case 1:
		return reply{goexit: true}
	}
	return reply{}
}

// outcome is what a handler's reply means. The zero outcome is a success.
type outcome struct {
	cause                         string // of a failure
	permanent, retryAfter, snooze bool
	wait                          time.Duration
}

// result returns a handler's reply for the queue, and its meaning for the model.
func (d *dice) result() (r reply, o outcome) {
	err := plainError("error " + strconv.Itoa(d.unique()) + ";")
	cause, wait := string(err), d.wait()
	switch d.IntN(20) {
	case 0, 1, 2, 3, 4:
		r.err, o = err, outcome{cause: cause}
	case 5:
		r.panic = strconv.Itoa(d.unique())
		o.cause = r.crash()
	case 6:
		r.goexit = true
		o.cause = r.crash()
	case 7:
		r.err, o = delayqueue.Permanent(err), outcome{cause: cause, permanent: true}
	case 8, 9:
		r.err, o = delayqueue.RetryAfter(err, wait), outcome{cause: cause, retryAfter: true, wait: wait}
	case 10, 11:
		r.err = pick(d, delayqueue.Snooze(wait), errors.Join(err, delayqueue.Snooze(wait)))
		o = outcome{snooze: true, wait: wait}
	case 12:
		r.err = pick(d,
			delayqueue.RetryAfter(delayqueue.Permanent(err), wait),
			delayqueue.Permanent(delayqueue.RetryAfter(err, wait)),
			delayqueue.Permanent(errors.Join(delayqueue.Snooze(wait), err)),
			errors.Join(delayqueue.Snooze(wait), delayqueue.Permanent(err)))
		o = outcome{cause: cause, permanent: true}
	case 13:
		r.err = pick(d,
			errors.Join(delayqueue.Snooze(time.Hour), delayqueue.RetryAfter(err, wait)),
			delayqueue.RetryAfter(errors.Join(err, delayqueue.Snooze(time.Hour)), wait))
		o = outcome{cause: cause, retryAfter: true, wait: wait}
	default:
		r.err = pick(d, nil, delayqueue.Permanent(nil), delayqueue.RetryAfter(nil, wait))
	}
	if r.err != nil && d.oneIn(3) {
		r.err = fmt.Errorf("wrapped: %w", r.err)
	}
	return r, o
}
