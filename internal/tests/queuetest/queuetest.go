// Package queuetest has helpers for tests that run a queue of strings in real time.
package queuetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

type item = delayqueue.Item[string]

const (
	// Patience is how long a test waits for what must happen, however busy the machine is.
	Patience = time.Minute

	// Tick is how often a test looks at a condition that it waits for.
	Tick = 2 * time.Millisecond
)

// Past is a due time that has come, and Future one that no test reaches.
var (
	Past   = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	Future = time.Now().Add(24 * time.Hour).Truncate(time.Second)
)

// ErrFailed is the error of an attempt that a test wants to fail.
var ErrFailed = errors.New("it failed")

// Succeed is a handler that always succeeds.
func Succeed(context.Context, item) error { return nil }

// Fail is a handler that always returns ErrFailed.
func Fail(context.Context, item) error { return ErrFailed }

// Reject is a handler that makes every item dead at once, with ErrFailed.
func Reject(context.Context, item) error { return delayqueue.Permanent(ErrFailed) }

// RetryAtOnce allows so many attempts, with no wait between them.
func RetryAtOnce(attempts int) delayqueue.RetryPolicy {
	return delayqueue.RetryPolicy{MaxAttempts: attempts, Backoff: delayqueue.StepBackoff()}
}

// Must fails the test on an error, and otherwise gives the value: Must(q.Len(ctx))(t).
func Must[V any](value V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// Collect returns all that seq yields, and fails the test on an error.
func Collect[E any](t *testing.T, seq iter.Seq2[E, error]) []E {
	t.Helper()
	all := []E{}
	for element, err := range seq {
		require.NoError(t, err)
		all = append(all, element)
	}
	return all
}

// Receive fails the test if nothing arrives within Patience.
func Receive[V any](t *testing.T, from <-chan V) (value V) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

// Await polls on the test's goroutine, so condition may use require. It polls less
// often as time passes, to leave the CPUs to the work that it waits for.
func Await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(min(max(time.Since(start)/10, Tick), 25*Tick)) {
		require.Less(t, time.Since(start), Patience, "waited %v in vain for this: %s", Patience, what)
	}
}

// AwaitStats waits until read gives want in every field but Lag.
func AwaitStats(t *testing.T, read func(context.Context) (delayqueue.Stats, error), want delayqueue.Stats) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		got, err := read(t.Context())
		got.Lag = 0
		assert.NoError(c, err)
		assert.Equal(c, want, got)
	}, Patience, 5*Tick)
}

// Numbered returns n items with one due time, whose ids do not sort in the order given.
func Numbered(n int, due time.Time) []delayqueue.Item[string] {
	items := make([]item, n)
	for i := range items {
		items[i] = item{ID: fmt.Sprint(n - i), DueAt: due, Attempt: 1}
	}
	return items
}

// IDs returns the items' ids in order.
func IDs(items []item) []string {
	ids := []string{}
	for _, it := range items {
		ids = append(ids, it.ID)
	}
	return ids
}

// InUTC makes items comparable, since no queue keeps a time's location.
func InUTC(items ...item) []delayqueue.Item[string] {
	converted := []item{}
	for _, it := range items {
		it.DueAt, it.PlannedAt, it.ResumesAt = it.DueAt.UTC(), it.PlannedAt.UTC(), it.ResumesAt.UTC()
		converted = append(converted, it)
	}
	return converted
}

// Verbatim is a codec that stores a string's bytes as they are. It panics on decoding "panic".
type Verbatim struct{}

// Encode returns the bytes of value.
func (Verbatim) Encode(value string) ([]byte, error) { return []byte(value), nil }

// Decode returns data as a string.
func (Verbatim) Decode(data []byte) (string, error) {
	if string(data) == "panic" {
		panic("bad bytes")
	}
	return string(data), nil
}

// Log collects what several goroutines write, and can be read meanwhile.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until text has been logged.
func (l *Log) Await(t *testing.T, text string) {
	t.Helper()
	Await(t, "a log line with "+text, func() bool { return strings.Contains(l.String(), text) })
}

// CaptureDefaultLog redirects [slog.Default] for the rest of the test.
func CaptureDefaultLog(t *testing.T) *Log {
	captured, previous := new(Log), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(captured, nil)))
	t.Cleanup(func() {
		slog.SetDefault(previous)
		log.SetOutput(os.Stderr)
	})
	return captured
}
