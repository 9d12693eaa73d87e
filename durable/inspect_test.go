package durable_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestRunningListsTheLongestFirstEvenIfAValueIsUndecodable(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{Codec: queuetest.Verbatim{}})
		p.run(queuetest.NewStage(w.T).Handle)
		for _, it := range []item{{ID: "c", Value: `"fine"`}, {ID: "a", Value: "no JSON"}, {ID: "b", Value: `"fine"`}} {
			require.NoError(w, p.Schedule(w.ctx, it.ID, it.Value, 0))
			sleep(time.Second)
		}
		running, err := w.process(options{}).Running(w.ctx)
		assert.ErrorContains(w, err, `cannot decode item "a"`)
		require.Len(w, running, 3)
		for i, want := range []struct{ id, value string }{{"c", "fine"}, {"a", ""}, {"b", "fine"}} {
			assert.Equal(w, want.id, running[i].Item.ID)
			assert.Equal(w, want.value, running[i].Item.Value)
			assert.Equal(w, time.Duration(i)*time.Second, running[i].StartedAt.Sub(w.start))
		}
	})
}

func TestRecentDeadListsADamagedLetterBesideItsError(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.process(options{Concurrency: 1})
		w.load(200)
		p.run(queuetest.Reject)
		w.server.letters[198].Damage = errors.New("junk")

		letters, err := p.RecentDead(w.ctx, 150)
		assert.ErrorContains(w, err, "junk; remove it with DeleteDead")
		require.Len(w, letters, 150)
		assert.Equal(w, []string{"1", "", "150"}, []string{letters[0].Item.ID, letters[1].Item.ID, letters[149].Item.ID})
		assert.Empty(w, queuetest.Must(p.RecentDead(w.ctx, 0))(w.T))
	})
}

func TestRefusedValuesAreExplainedAndChangeNothing(t *testing.T) {
	type outcome struct{ Err error }
	inWorld(t, func(w *world) {
		err := w.process(options{MaxValueSize: 2}).Schedule(w.ctx, "a", "x", 0)
		assert.ErrorIs(w, err, durable.ErrTooLarge)
		assert.ErrorContains(w, err, "the value encodes to 3 bytes")

		q, _, err := open[outcome](w.server, nil)
		require.NoError(w, err)
		assert.ErrorContains(w, q.Schedule(w.ctx, "a", outcome{errDown}, 0), "testqueue: cannot encode the value: the field Err")
		assert.Zero(w, w.stats())
	})
}
