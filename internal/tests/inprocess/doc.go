// Package inprocess has no code but tests. They take DelayQueue and PullQueue through
// the awkward cases of each promise, by the public API alone.
package inprocess
