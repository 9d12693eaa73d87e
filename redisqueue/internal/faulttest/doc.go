// Package faulttest holds only tests. They run redisqueue on real servers, with
// consumers in processes of their own, inject faults, and check every run against
// a ledger of what was scheduled. docs/redis-faults.md describes them.
package faulttest
