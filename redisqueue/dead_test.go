package redisqueue_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/redisqueue"
)

func TestAPanicsStackIsInTheDeadLetterAndTheLog(t *testing.T) {
	w := newWorld(t)
	letters := w.kill(func(context.Context, item) error { panic("a bug") }, item{ID: "a", DueAt: past})

	text, stack, _ := strings.Cut(letters[0].Error, "\n\n")
	assert.Equal(t, "delayqueue: panic: a bug", text)
	assert.Contains(t, stack, "dead_test.go")
	w.awaitLog("dead_test.go")
}

func TestTheNewestLetterOfAnIDWinsUnderTheDocumentedRecipe(t *testing.T) {
	w := newWorld(t)
	w.kill(queuetest.Fail, item{ID: "a", Value: "old", DueAt: past})
	letters := w.kill(queuetest.Fail, item{ID: "a", Value: "new", DueAt: past}, item{ID: "b", Value: "dead", DueAt: past})
	q := w.queue(options{})
	require.NoError(t, q.Schedule(w.ctx, "b", "newer still", time.Hour))

	err := q.Requeue(w.ctx, letters[2].Key)
	assert.ErrorIs(t, err, delayqueue.ErrExists)
	assert.ErrorContains(t, err, "DeleteDead")
	assert.NotContains(t, err.Error(), "IfAbsent")

	values := make(chan string, 3)
	run(w, q, func(_ context.Context, it item) error { values <- it.Value; return nil })
	require.NoError(t, requeueNewest(w.ctx, q))
	require.NoError(t, q.WaitIdle(w.ctx))
	assert.Equal(t, "new", <-values)
	assert.Empty(t, values)
	assert.Equal(t, "newer still", queuetest.Must(q.Upcoming(w.ctx, 1))(t)[0].Value)
	assert.Zero(t, queuetest.Must(q.DeadLen(w.ctx))(t))
}

func TestADamagedDeadLetterCanBeSeenAndDeleted(t *testing.T) {
	w := newWorld(t)
	key := w.kill(queuetest.Fail, item{ID: "a", DueAt: past})[0].Key
	w.do("HSET", stem+"letters", key, "junk")
	q := w.queue(options{})

	var seen []redisqueue.DeadLetter[string]
	for letter, err := range q.Dead(w.ctx) {
		assert.ErrorContains(t, err, "damaged")
		seen = append(seen, letter)
	}
	assert.Equal(t, []redisqueue.DeadLetter[string]{{Key: key, Raw: []byte("junk")}}, seen)
	assert.ErrorIs(t, q.Requeue(w.ctx, key), delayqueue.ErrNotFound)
	assert.True(t, queuetest.Must(q.DeleteDead(w.ctx, key))(t))
}
