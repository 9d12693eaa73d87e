// Package faulttest runs a durable queue with consumers in processes of their
// own, injects faults, and checks every run against a ledger of what was
// scheduled. It knows no store. docs/architecture.md describes what it asserts.
//
// A store's tests call [child.Main] from TestMain, give [Start] a [Store], and
// have the [Rig] meet faults: its own, or those that only this store can have.
// A store in an SQL database opens its queue as a [Shop], which adds orders that
// are written in transactions. The package needs a Unix system.
package faulttest
