package rules

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/delayqueue/delayqueue/repeat"
)

func TestFollowReadsAZeroPlannedAtAsDueAt(t *testing.T) {
	running, rule := time.Unix(60, 0), repeat.Every(time.Second)
	dueAt := running
	next := Plan{Rule: &rule, DueAt: &dueAt, PlannedAt: new(time.Time), ResumesAt: new(time.Time), Attempt: new(int), LastError: new(string)}
	next.Follow(Plan{DueAt: &running, PlannedAt: &running}, running)
	assert.Equal(t, time.Second, next.PlannedAt.Sub(running))
	assert.Equal(t, time.Second, dueAt.Sub(running))
}
