package browser_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

var past, future = queuetest.Past, queuetest.Future

func TestThePageRefreshesWithoutLosingWhatIsTypedOrSelected(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	require.NoError(t, q.ScheduleAt(ctx, "close:41", "", future))
	p := visit(t, "", dashboard.Watch("orders", q))
	loaded := p.WaitNavigation(proto.PageLifecycleEventNameLoad)
	p.MustElementR("a", "orders").MustClick()
	loaded()

	p.MustElement("#id").MustInput("clos")
	require.NoError(t, q.ScheduleAt(ctx, "close:42", "", future))
	p.await("#upcoming", "close:42")
	p.MustInsertText("e:41").Keyboard.MustType(input.Enter)
	p.await("#lookup", "close:41")

	p.MustEval(`() => getSelection().selectAllChildren(document.querySelector("#upcoming .id"))`)
	require.NoError(t, q.ScheduleAt(ctx, "close:43", "", past))
	p.await("#health", "late")
	assert.Equal(t, "close:41", p.MustEval(`() => String(getSelection())`).Str())
	assert.NotContains(t, p.text("#upcoming"), "close:43")
	p.MustEval(`() => getSelection().empty()`)
	p.await("#upcoming", "close:43")

	p.await("#backlog", "3 items · peak 3")
	p.await("#throughput", "0/s")
	queuetest.Run(t, q, queuetest.Succeed)
	p.await("#backlog", "2 items · peak 3")
	queuetest.Await(t, "the throughput has a peak", func() bool { return !strings.Contains(p.text("#throughput"), "peak 0 ") })
	assert.Greater(t, p.MustEval(`() => document.querySelector("#backlog polyline").getBBox().height`).Num(), 50.0)

	p.server.Close()
	queuetest.Await(t, "the page says that it is out of date", func() bool { return p.MustElement("#offline").MustVisible() })
	p.await("#backlog", "no figures now")
}

func TestAQuestionCanBeDeclinedAndStaysWithItsItem(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	require.NoError(t, q.Restore(ctx, []item{{ID: "gone", DueAt: future}, {ID: "other", DueAt: future}}))
	p := visit(t, "orders", dashboard.Watch("orders", q))

	p.press("#upcoming .rows", "Cancel")
	p.await("#upcoming", "Cancel gone for good?")
	p.press("#upcoming .rows", "Keep it")
	assert.NotContains(t, p.text("#upcoming"), "for good")
	assert.Equal(t, 2, queuetest.Must(q.Len(ctx))(t))

	p.press("#upcoming .rows", "Cancel")
	require.True(t, queuetest.Must(q.Cancel(ctx, "gone"))(t))
	p.await("#upcoming li", "no longer in this list")
	p.press("#upcoming .rows", "Yes")
	p.await("#result", "gone is no longer pending")
	assert.Equal(t, 1, queuetest.Must(q.Len(ctx))(t))
}

func TestADoubleClickActsOnce(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	p.press("#switch", "Pause")
	p.await("#switch", "Resume")
	p.MustEval(`() => addEventListener("submit", () => problems.push("the second click has sent a form"))`)
	require.NoError(t, p.MustElement("#switch button").Click("left", 2))
	assert.True(t, queuetest.Must(q.Paused(ctx))(t))
}

func TestARefusalSaysThatNothingChanged(t *testing.T) {
	p := visit(t, "orders", dashboard.Watch("orders", openQueue[string](t, openDatabase(t))))
	p.MustEval(`() => history.replaceState(null, "", "renamed/")`)
	p.press("#switch", "Pause")
	p.await("#result", "Nothing was changed: the service answered 405. dashboard:")
	p.Keyboard.MustType(input.Escape)
	assert.Empty(t, p.text("#result"))
}

func TestAListHoldsStillUnderAFinger(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	require.NoError(t, q.ScheduleAt(ctx, "old", "", future))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	p.MustEval(`() => setInterval(() => document.querySelector("#upcoming .id")
		.dispatchEvent(new PointerEvent("pointerdown", {pointerType: "touch", bubbles: true})), 50)`)
	queuetest.Await(t, "the list is held", func() bool { return p.MustHas("#upcoming.held") })
	require.NoError(t, q.ScheduleAt(ctx, "new", "", past))
	p.await("#health", "late")
	assert.NotContains(t, p.text("#upcoming"), "new")
}

func TestTextStaysTextAndFitsAPhoneInTheDark(t *testing.T) {
	text := `"><img src=x onerror=alert(1)></script>` + strings.Repeat("w", 300)
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	fail := func(context.Context, item) error { return errors.New(text + "\n\x00\xff") }
	contract.Kill(t, q, fail, item{ID: text, Topic: text, Value: text, DueAt: past})
	require.NoError(t, q.ScheduleAt(ctx, text, text, future, delayqueue.WithTopic(text)))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	background := func(scheme string) string {
		require.NoError(t, proto.EmulationSetEmulatedMedia{Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}.Call(p))
		return p.MustEval(`() => getComputedStyle(document.body).backgroundColor`).Str()
	}
	assert.NotEqual(t, background("light"), background("dark"))

	p.MustSetViewport(360, 700, 1, true)
	p.MustElement("#id").MustInput(text).MustType(input.Enter)
	p.await("#lookup .id", text)
	p.press("#lookup", "Cancel")
	assert.Equal(t, text, p.text("#dead .id"))
	assert.False(t, p.MustHas("img"))
	assert.Equal(t, 360, p.MustEval(`() => document.documentElement.scrollWidth`).Int())
	assert.GreaterOrEqual(t, p.MustEval(`() => document.querySelector("details[open] p").getBoundingClientRect().left`).Num(), 0.0)
}

// keepRunning starts the item that is due, and returns once it runs.
func keepRunning[T any](t *testing.T, q *sqlitequeue.Queue[T]) {
	started := make(chan struct{})
	queuetest.Run(t, q, func(context.Context, delayqueue.Item[T]) error {
		close(started)
		<-t.Context().Done()
		return nil
	})
	queuetest.Receive(t, started)
}

func TestAnUndecodableValueShowsAsThat(t *testing.T) {
	ctx, db := t.Context(), openDatabase(t)
	q, numbers := openQueue[string](t, db), openQueue[int](t, db)
	require.NoError(t, numbers.ScheduleAt(ctx, "dead", 41, past))
	stop := queuetest.Run(t, q, queuetest.Succeed)
	require.NoError(t, q.WaitIdle(ctx))
	stop()
	require.NoError(t, numbers.ScheduleAt(ctx, "bad", 42, future))
	require.NoError(t, q.ScheduleAt(ctx, "good", "readable", future))
	require.NoError(t, numbers.Schedule(ctx, "running", 43, 0))
	keepRunning(t, numbers)
	require.NoError(t, q.Schedule(ctx, "running with the zero value", "", 0))
	keepRunning(t, q)

	p := visit(t, "orders?id=bad", dashboard.Watch("orders", q))
	assert.NotContains(t, p.text("#health"), "down")
	for _, part := range []string{"#upcoming li", "#lookup", "#running li"} {
		assert.Contains(t, p.text(part), "cannot be decoded", part)
	}
	assert.Contains(t, p.text("#upcoming li + li"), `"readable"`)
	assert.Equal(t, `""`, p.text("#running li + li .value"))
	assert.Equal(t, "41", p.text("#dead .value"))
	assert.Contains(t, p.text("#dead"), "cannot decode")
}
