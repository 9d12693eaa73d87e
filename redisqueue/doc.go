// Package redisqueue keeps a delay queue in Redis, where it outlasts a restart and
// any number of processes can share it.
//
// Every process calls [New] with the same name, and consumers also call
// [durable.Queue.Run]. Package [durable] documents the methods and the guarantees.
// These points are particular to Redis:
//
//   - It needs Redis 7.0 or later, or Valkey: standalone, behind Sentinel, or as a cluster.
//   - Due times follow the server's clock, so there is no mock clock, and Advance fails.
//   - A write is as durable as the server's settings make it. A failover can undo the latest ones.
//   - While the server is at maxmemory, calls that add an item fail and change nothing.
//   - The time that Clear takes does not depend on the size of the queue.
package redisqueue
