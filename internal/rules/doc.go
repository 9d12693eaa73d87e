// Package rules holds what the in-process queue and the durable ones must agree
// on: which input is valid, what the item options mean, how user code is
// contained, and what follows an attempt.
//
// The package is append-only. Go may build an older store against a newer
// root module, so no exported name here may be removed or change its meaning.
package rules
