package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

func TestAnyIDCanBeLookedUpAndCanceled(t *testing.T) {
	s := idleSite(t, everything)
	ids := []string{"a", " a", "a ", `"a"`, `"><script>`, "a\r\nb", "\x00", "\xff", "\ufffd", "\u202eb", "%41+&", "`a`", "'a'", strings.Repeat("\xfe", 1024)}
	// Each of these is how the one before it is shown.
	ids = append(ids, strconv.Quote("\xff"), strconv.Quote(strconv.Quote("\xff")))
	for i, id := range ids {
		require.NoError(t, s.queue.ScheduleAt(id, fmt.Sprint(i), queuetest.Future))
	}
	assert.NotContains(t, s.html(), "<script>")
	assert.True(t, utf8.ValidString(s.html()))
	assert.Equal(t, `"\xff"`, s.lookUp("\xff").Lookup.Pending.ID, "the bytes themselves do too")
	assert.Equal(t, `"a"`, s.read().Upcoming.Items[3].ID)

	for i, shown := range s.read().Upcoming.Items {
		assert.Equal(t, strconv.Quote(fmt.Sprint(i)), s.lookUp(shown.ID).Lookup.Pending.Value)
		s.assertChange("cancel", shown.ID, http.StatusOK, shown.ID)
		_, isPending := s.queue.Get(ids[i])
		assert.False(t, isPending, shown.ID)
	}
	assert.Zero(t, s.queue.Len())
}

func TestAResponseStaysSmallWhateverTheQueueHolds(t *testing.T) {
	long, stage := strings.Repeat("€", 1<<15), queuetest.NewStage(t)
	s := newSite(t, newQueue(t, stage.Handle, delayqueue.Options[string]{Concurrency: 50, Retry: queuetest.RetryAtOnce(1)}), everything)
	items := queuetest.Numbered(10_000, time.Unix(-1<<50, 0))
	for i := range items {
		items[i].Value, items[i].Topic = long, long
	}
	require.NoError(t, s.queue.Restore(items))
	queuetest.Receive(t, stage.Calls).End(errors.New(long))
	for range 50 {
		queuetest.Receive(t, stage.Calls)
	}

	last := s.queue.Running()[49].Item.ID
	a := s.lookUp(last)
	assert.Len(t, a.Upcoming.Items, 20)
	assert.Len(t, a.Running.Items, 20)
	assert.Equal(t, 50, a.Running.Total)
	assert.Equal(t, last, a.Lookup.Running.ID)
	assert.Equal(t, `"`+strings.Repeat("€", 166)+"…", a.Lookup.Running.Value)
	page := s.html()
	assert.Contains(t, page, "9,949 items")
	assert.Contains(t, page, "years late")
	assert.Less(t, len(page), 80<<10)
}

type treacherous struct{}

func (treacherous) MarshalJSON() ([]byte, error) { panic("no JSON") }
func (treacherous) Error() string                { panic("no text") }

func TestNoValueOrErrorBreaksThePage(t *testing.T) {
	s := newSite(t, newQueue(t, func(context.Context, delayqueue.Item[any]) error { return treacherous{} }, delayqueue.Options[any]{Retry: queuetest.RetryAtOnce(1)}), everything)
	require.NoError(t, s.queue.Schedule("fails", nil, 0))
	require.NoError(t, s.queue.WaitIdle(t.Context()))
	for i, value := range []any{math.NaN(), 1i, treacherous{}, "<b>"} {
		require.NoError(t, s.queue.ScheduleAt(fmt.Sprint(i), value, queuetest.Future))
	}

	a := s.read()
	assert.Contains(t, a.LastError, "no text")
	for _, r := range a.Upcoming.Items[:3] {
		assert.Contains(t, r.Value, "JSON cannot show")
	}
	assert.Equal(t, `"<b>"`, a.Upcoming.Items[3].Value)
	assert.Contains(t, s.html(), "&lt;b&gt;")
}

// showWhileWritten returns how the page shows a value while its handler writes to counts.
func showWhileWritten[T any](t *testing.T, counts map[int]int, value T) string {
	started := make(chan struct{})
	s := newSite(t, newQueue(t, func(ctx context.Context, _ delayqueue.Item[T]) error {
		close(started)
		for i := 0; ctx.Err() == nil; i++ {
			counts[i%100]++
			runtime.Gosched()
		}
		return nil
	}, delayqueue.Options[T]{}), everything)
	require.NoError(t, s.queue.Schedule("a", value, 0))
	<-started
	shown := s.read().Running.Items[0].Value
	require.NoError(t, errors.Join(s.queue.Close(), s.queue.Shutdown(t.Context())))
	return shown
}

// tally writes itself from an unexported map.
type tally struct{ counts map[int]int }

func (t tally) MarshalJSON() ([]byte, error) { return json.Marshal(t.counts) }

func TestThePageReadsNothingThatAHandlerMayWrite(t *testing.T) {
	type inner struct{ Counts any }
	type order struct {
		ID    int
		At    time.Time
		Inner inner
	}
	counts := map[int]int{}
	assert.Equal(t, `{"ID":41,"At":"2020-01-01T01:00:00+01:00","Inner":{"Counts":null}} (without its pointers, slices and maps, which a handler may be changing)`,
		showWhileWritten(t, counts, order{41, queuetest.Past.In(time.FixedZone("", 3600)), inner{counts}}))
	for _, shown := range []string{
		showWhileWritten(t, counts, counts),
		showWhileWritten(t, counts, &order{Inner: inner{counts}}),
		showWhileWritten[any](t, counts, [1]inner{{counts}}),
		showWhileWritten(t, counts, struct{ Tally tally }{tally{counts}}),
	} {
		assert.Contains(t, shown, "not shown")
	}
}
