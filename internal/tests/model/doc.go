// Package model holds no code but a test. It drives a queue through its
// public API with seeded random steps, and after each compares it with a
// reference model that shares no code with it.
//
// Every handler, hook and backoff is held until a step releases it, and the
// queue comes to rest inside testing/synctest before it is compared. So a seed
// gives the same steps at any concurrency, and operations meet ids in every
// stage of a run. Only the ids from Add and the default backoff's jitter vary.
// About one step in three goes through the queue's Client.
//
// record_test.go compares the rules of the durable queues with the same model.
//
//	go test ./internal/tests/model                             # a few seconds
//	go test ./internal/tests/model -seed 7                     # one seed; a failure prints every step
//	go test ./internal/tests/model -steps 10000000 -timeout 0  # several minutes
package model
