package durable_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

func TestTheFirstTimeComesFromTheStoresClock(t *testing.T) {
	inWorld(t, func(w *world) {
		hourly := queuetest.Must(repeat.Cron("@hourly", time.UTC))(t)
		for i, skew := range []time.Duration{0, 90 * time.Minute, -90 * time.Minute} {
			p, readings := w.process(options{}), 0
			p.link.skew = skew
			p.link.route(func(c storeCall) error {
				if c.method == "Now" {
					readings++
				}
				return direct(c)
			})
			for n := range 4 {
				id := fmt.Sprint(i, n)
				require.NoError(t, p.Repeat(w.ctx, id, "", hourly))
				got, _, err := p.Get(w.ctx, id)
				require.NoError(t, err)
				assert.WithinDuration(t, hourly.Next(time.Now().Add(skew)), got.PlannedAt, 0)
				time.Sleep(600 * time.Millisecond) // in the bubble
			}
			assert.Equal(t, 2, readings, "a reading serves for a second")
		}
	})
}

func TestRepeatWritesNothingIfTheClockCannotBeRead(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{})
		p.link.route(func(c storeCall) error {
			assert.Equal(t, "Now", c.method)
			return errDown
		})
		assert.ErrorIs(t, p.Repeat(w.ctx, "a", "", repeat.Every(time.Hour)), errDown)
	})
}
