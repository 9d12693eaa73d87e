// Package rules holds what the in-process queue and the durable ones must agree
// on: which input is valid, what the item options mean, how user code is
// contained, and what follows an attempt.
package rules
