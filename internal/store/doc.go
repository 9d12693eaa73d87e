// Package store is the line between package durable and the places that keep a
// queue. The engine checks, encodes, batches, times and retries. A store only
// stores: it applies writes, exchanges outcomes for claims, extends leases,
// listens and reads. It knows no handler, hook or retry policy.
//
// # Calls
//
// Every method may be called from several goroutines at once, and its context
// has a deadline. A method should return when the context ends. If it does not,
// the engine leaves it behind, so nothing may depend on the call being over.
//
// Errors reach users as they are. So they start with the name of the store's
// package, and those that waiting may not mend are a [Failure].
//
// # Clocks
//
// Due times, timeouts and deaths are on the queue's clock, which is
// [Settings.Clock] or else the store's own. Leases are on the store's own clock
// in either case. A store keeps microseconds and rounds up, with [Micros] and
// [UnixMicros].
package store
