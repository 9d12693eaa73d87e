package redisqueue_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
