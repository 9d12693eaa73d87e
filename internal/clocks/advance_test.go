package clocks_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/clocks"
)

// These queues run an item only while they are waited for, which is the slowest that a real one can be.
func TestAdvanceSeesWhatALaterQueuePutsIntoAnEarlierOne(t *testing.T) {
	mock, states, runs := clock.NewMock(), make([]clocks.Idle, 3), []string{}
	start, queues := mock.Now(), make([]*clocks.Queue, len(states))
	for i := range queues {
		queues[i] = clocks.Join(mock, clocks.Queue{WaitIdle: func(context.Context) (clocks.Idle, error) {
			if due := states[i].NextDue; !due.IsZero() && !due.After(mock.Now()) {
				runs = append(runs, fmt.Sprint(i, " at ", mock.Since(start)))
				states[i] = clocks.Idle{Starts: states[i].Starts + 1}
				states[(i+2)%3].NextDue = due.Add(time.Minute)
			}
			return states[i], nil
		}})
		defer queues[i].Leave()
	}

	states[2].NextDue = start.Add(time.Minute)
	require.NoError(t, queues[0].Advance(t.Context(), start.Add(4*time.Minute)))
	assert.Equal(t, []string{"2 at 1m0s", "1 at 2m0s", "0 at 3m0s", "2 at 4m0s"}, runs)
}
