package backlog

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/table"
)

func newRatedBacklog(limits rules.Limits, topics, each int) testBacklog {
	values := new(table.Values[int])
	b := testBacklog{New(values, limits), values}
	for i := range topics * each {
		plainItem{id: strconv.Itoa(i), due: -1e6}.putInTopic(b, table.None, strconv.Itoa(i%topics), false)
	}
	return b
}

// runAll starts and ends each item that may start at now, and returns how many there were.
func (b testBacklog) runAll(now Instant) (n int) {
	for slot := b.NextDue(now); slot != table.None; slot = b.NextDue(now) {
		var item Item
		b.Read(slot, &item)
		b.Remove(slot)
		b.Start(item.Topic)
		b.AddAttempts(item.Topic, -1)
		n++
	}
	return n
}

func TestAllowancesAreKeptUntilTheyAreFull(t *testing.T) {
	for _, topics := range []int{1, 36_000} { // so many that they are fetched ahead and compacted
		b := newRatedBacklog(rules.NewLimits(0, 10, 2), topics, 3)
		require.Equal(t, 2*topics, b.runAll(0))
		require.EqualValues(t, 10, b.NextWake(0))
		require.Zero(t, b.runAll(9))
		require.Equal(t, topics, b.runAll(10))

		assert.EqualValues(t, 20, b.NextWake(10))
		assert.EqualValues(t, 30, b.NextWake(29))
		assert.False(t, b.IsIdle())
		assert.Equal(t, Never, b.NextWake(30))
		assert.True(t, b.IsIdle())
		assert.LessOrEqual(t, b.topics.byName.Len(), 1)
	}
}

func TestAllowancesFollowOnlyForwardMovesOfTheClock(t *testing.T) {
	b := newRatedBacklog(rules.NewLimits(0, 10, 1), 1, 2)
	require.Equal(t, 1, b.runAll(100))
	require.EqualValues(t, 110, b.NextWake(104))
	assert.EqualValues(t, -494, b.NextWake(-500))
	assert.Zero(t, b.runAll(-495))
	assert.Equal(t, 1, b.runAll(-494))
}

func TestAStartWithoutATopicLeavesNoAllowance(t *testing.T) {
	b := newRatedBacklog(rules.NewLimits(0, 10, 1), 0, 0)
	plainItem{id: "a"}.put(b, table.None, false)
	require.Equal(t, 1, b.runAll(0))
	assert.True(t, b.IsIdle())
}
