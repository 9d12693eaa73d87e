// Package durable is the engine of the queues that outlast a restart, and that
// any number of processes can share. A program gets a [Queue] from the package
// of a store, and imports this one for the types that all stores have in common.
// Items, handlers, item options, retry policies and most errors are those of
// package delayqueue.
//
// # Guarantees
//
//   - No item starts before it is due on the queue's clock. Of the due items, the highest
//     priority starts first, then the earliest, then the one that was scheduled first. Only
//     an item that has nearly reached [Options.MaxLostLeases] may be overtaken.
//   - Delivery is at least once, so handlers must be idempotent. A consumer
//     leases each item that it runs. If the consumer dies or freezes, another
//     gets the item when the lease ends, and no attempt is spent.
//   - An item for which Cancel returned true does not start.
//   - An id has one run at a time across all processes, unless a handler goes on after
//     its context was canceled for a lost lease or a shutdown.
//   - A write that returned nil is as durable as the store is. A write that was refused,
//     for a reason that its method names, has changed nothing. A write that gave any other
//     error may or may not have been applied. No write is applied twice.
//   - Every method returns when its context ends.
package durable
