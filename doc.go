// Package delayqueue runs work after a delay unless it is canceled first:
// "close this order in 30 minutes unless it is paid".
//
// A [DelayQueue] calls a handler for each item that falls due, and a
// [PullQueue] lets consumers take them. Both keep their items in memory, so
// the items are lost with the process. Reload them at start-up with
// [DelayQueue.Restore], or move the handler to a queue in SQLite, PostgreSQL or
// Redis: see package durable. Code that takes a [Scheduler] works with all of them.
//
// # Terms
//
//   - An item is pending while it waits, and running while the handler has it. Each call
//     of the handler is an attempt. A handler may snooze its item to have it run later.
//   - A worker is a goroutine that claims a due item, which takes it out of the pending
//     ones, and calls the handler. The hooks are [Options.OnError] and [Options.OnDead].
//   - A write is a call that adds or changes an item. Canceling is not a write.
//   - A series is an item that comes back by a rule: see [DelayQueue.Repeat].
//   - Scheduling an id while it runs adds a successor: a pending item with the same id,
//     which cannot start before the running one has ended.
//
// # Guarantees
//
//   - Never early. No item starts before its time on the queue's clock.
//   - Order. Among due items the higher priority starts first, then the earlier
//     DueAt, then the one that was scheduled first.
//   - Fairness. Under [Options.ConcurrencyPerTopic] and [Options.RatePerTopic], a
//     topic at its limit holds up no other.
//   - Override. An id names one pending item. Scheduling it again replaces it,
//     and [DelayQueue.Update] changes it with no other call in between.
//   - Cancel is exact. After it reports true, the item does not start.
//   - One run per id. An id never runs twice at once, hooks included.
//   - Failures are contained. An error, a panic or a Goexit fails one attempt
//     and harms nothing else.
//   - A timeout ends the handler's context. The attempt itself ends only when
//     the handler returns, so no retry overlaps it.
//   - Nothing vanishes. [Stats] accounts for every item, and each that is given
//     up on reaches [Options.OnDead] once.
//   - Stopping loses nothing. After Shutdown or Close, [DelayQueue.Pending]
//     holds all unfinished work.
//   - Restore takes all of its items or none.
//   - Tests are deterministic, on a mock clock with [DelayQueue.Advance] or
//     inside [testing/synctest].
//   - Time is monotonic. A step of the system clock moves no deadline, unless
//     [Options.WallClock] asks for that.
//   - A call that is refused changes nothing.
//
// A queue has one goroutine and one timer however many items it holds, plus a worker for
// each running handler.
package delayqueue
