package browser_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// The tests here are of actions that could land on the wrong item, and of a slow or broken link.

func theButtonsWork(t *testing.T, open opener) {
	ctx, q := t.Context(), open(options{})
	contract.Kill(t, q, queuetest.Reject, orders(60, past)...)
	require.NoError(t, q.Restore(ctx, []item{{ID: "a\r\n\xff", DueAt: future}, {ID: "hurried", DueAt: future}, {ID: "order*1", DueAt: future}}))
	require.NoError(t, q.Pause(ctx))
	p := visit(t, "orders", dashboard.Watch("orders", q))

	p.press("#upcoming .rows", "Cancel")
	p.await("#upcoming", `Cancel "a\r\n\xff" for good?`)
	p.press("#upcoming .rows", "Yes")
	p.await("#result", `Canceled "a\r\n\xff".`)
	p.press("#upcoming", "Run now")
	p.await("#result", "hurried is due now. The queue is paused")

	p.lookUp("order*1")
	p.press("#lookup", "Requeue")
	p.await("#result", "Nothing was changed for the dead letter of order*1: that id is pending or running again. Look it up")
	p.press("#lookup", "Delete")
	p.press("#lookup details[open]", "Yes")
	p.await("#result", "Deleted the dead letter of order*1.")
	p.lookUp("order*2")
	p.press("#lookup", "Requeue")
	p.await("#result", "Requeued the dead letter of order*2.")

	p.pressLink("#dead", "Next page")
	p.await("#dead .pager", "First page")
	p.pressLink("#dead", "acme")
	p.await("#dead .share", "20 letters in the topic acme")
	assert.Equal(t, "?topic=acme", p.MustEval(`() => location.search`).Str())
	p.press("#dead header", "Requeue all")
	p.await("#dead header", "Requeue 20 dead letters in the topic acme?")
	p.press("#dead header details[open]", "Yes")
	p.await("#result", "Requeued 20 dead letters in the topic acme. None are left.")
	p.await("#upcoming .share", "20 items in the topic acme")
	p.press("#upcoming header", "Cancel all")
	p.press("#upcoming header", "Yes")
	p.await("#result", "Canceled 20 pending items in the topic acme.")

	p.MustEval(`() => history.back()`)
	p.await("#dead .share", "38 letters")
	assert.Equal(t, []string{"hurried", "order*2", "order*1"}, queuetest.IDs(queuetest.Collect(t, q.Pending(ctx))))
}

func TestASecondPressLandsOnNoOtherItem(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	require.NoError(t, q.Restore(ctx, queuetest.Numbered(3, future)))
	ids := queuetest.IDs(queuetest.Collect(t, q.Pending(ctx)))
	queuetest.Run(t, q, queuetest.Succeed)
	p := visit(t, "orders", dashboard.Watch("orders", q))

	p.press("#upcoming", "Run now")
	p.await("#upcoming li", "no longer in this list")
	assert.True(t, p.MustHas("#upcoming.held li:first-child.gone"), "what is shown is true, or marked as held")
	p.Mouse.MustClick(proto.InputMouseButtonLeft)
	p.awaitRefresh()
	p.Mouse.MustClick(proto.InputMouseButtonLeft)
	p.awaitRefresh()
	assert.Equal(t, ids[1:], queuetest.IDs(queuetest.Collect(t, q.Pending(ctx))))

	p.Mouse.MustMoveTo(1, 1)
	p.await("#upcoming li", ids[1])
}

func TestAButtonThatHasJustTakenAnothersPlaceTakesNoPress(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	require.NoError(t, q.Restore(ctx, []item{{ID: "aimed at", DueAt: future}, {ID: "next", DueAt: future}}))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	// The press comes with the refresh that moves the list, as a finger's may.
	p.MustEval(`() => new MutationObserver(() => {
		const button = document.querySelector("#upcoming li button"), box = button.getBoundingClientRect();
		button.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1, clientX: box.x + 9, clientY: box.y + 9}));
	}).observe(document.querySelector("#upcoming"), {childList: true})`)
	require.True(t, queuetest.Must(q.Cancel(ctx, "aimed at"))(t))
	p.await("#result", "had just taken the place of another")
	assert.True(t, queuetest.Collect(t, q.Pending(ctx))[0].DueAt.Equal(future))
}

func TestOnASlowLinkALookUpNeverShowsTheItemBefore(t *testing.T) {
	ctx, q := t.Context(), openQueue[string](t, openDatabase(t))
	require.NoError(t, q.Restore(ctx, []item{{ID: "item A", DueAt: future}, {ID: "item B", DueAt: future}}))
	p := visit(t, "orders?id=item+A", dashboard.Watch("orders", q))
	p.MustElementR("#lookup summary", "Cancel").MustHover()

	arrived, release := p.link.hold(http.MethodGet)
	p.MustEval(`() => { document.querySelector("#id").value = "item B"; document.querySelector("[role=search]").requestSubmit() }`)
	queuetest.Receive(t, arrived)
	queuetest.Receive(t, arrived) // a refresh has overtaken the look-up
	assert.NotContains(t, p.text("#lookup"), "item A")
	release()
	p.await("#lookup", "item B")
	p.press("#lookup", "Cancel")
	p.await("#lookup", "Cancel item B for good?")

	arrived, release = p.link.hold(http.MethodPost)
	p.press("#lookup", "Yes")
	queuetest.Receive(t, arrived)
	p.await("#result", "Canceling item B…")
	release()
	p.await("#result", "Canceled item B.")
	assert.Equal(t, []string{"item A"}, queuetest.IDs(queuetest.Collect(t, q.Pending(ctx))))
}

func TestLongWorkShowsItsProgressAndCanBeStopped(t *testing.T) {
	ctx, db := t.Context(), openDatabase(t)
	db.SetMaxOpenConns(1)
	q := openQueue[string](t, db)
	require.NoError(t, q.Restore(ctx, orders(300, future)))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	p.press("#upcoming header", "Cancel all")
	p.await("#upcoming header", "Cancel 300 pending items for good?")

	// Each request waits for the database until its time is up, and so makes one batch.
	slowly := func(release func()) {
		tx := queuetest.Must(db.BeginTx(ctx, nil))(t)
		release()
		time.AfterFunc(2*time.Second, func() { assert.NoError(t, tx.Rollback()) })
	}
	first, releaseFirst := p.link.hold(http.MethodPost)
	p.press("#upcoming header", "Yes")
	queuetest.Receive(t, first)
	_, releaseSecond := p.link.hold(http.MethodPost)
	slowly(releaseFirst)
	p.await("#progress", "Canceled 128 pending items so far.")
	assert.Equal(t, "128 of 300", p.MustEval(`() => { const bar = document.querySelector("progress"); return bar.value + " of " + bar.max }`).Str())

	p.press("#progress", "Stop")
	slowly(releaseSecond)
	p.await("#result", "Stopped. Canceled 256 pending items so far.")
	p.await("#upcoming .share", "44 items")
}

func TestAnEndedLoginAsksToSignInAgain(t *testing.T) {
	q := openQueue[string](t, openDatabase(t))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	for _, login := range []http.HandlerFunc{
		func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "who are you?", http.StatusUnauthorized) },
		func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<form>Sign in</form>")) },
	} {
		p.link.divert(login)
		p.press("#switch", "Pause")
		p.await("#result", "Nothing was changed: your login has ended")
		queuetest.Await(t, "the page asks", func() bool { return p.MustHas("#signed-out:not([hidden])") })
		assert.True(t, p.MustHas("#offline[hidden]"))
		p.link.divert(nil)
		queuetest.Await(t, "the page is live again", func() bool { return p.MustHas("#signed-out[hidden]") })
	}
}

func TestTheKeyboardKeepsItsPlace(t *testing.T) {
	q := openQueue[string](t, openDatabase(t))
	contract.Kill(t, q, queuetest.Reject, item{ID: "older", DueAt: past}, item{ID: "newer", DueAt: past})
	p := visit(t, "orders/", dashboard.Watch("orders", q))
	tabTo := func(label string) (tabs int) {
		for ; p.text(":focus") != label; tabs++ {
			require.Less(t, tabs, 30, "Tab does not reach "+label)
			p.Keyboard.MustType(input.Tab)
		}
		return tabs
	}

	tabTo("Pause")
	p.Keyboard.MustType(input.Enter)
	p.await(":focus", "Resume")
	tabTo("Requeue")
	p.Keyboard.MustType(input.Enter)
	p.await("#result", "Requeued the dead letter of newer")
	p.await("#upcoming", "newer")
	p.Keyboard.MustType(input.Enter) // this lands on nothing
	assert.Equal(t, 2, tabTo("Delete…"))

	p.Keyboard.MustType(input.Enter, input.Tab)
	p.await("#dead", "Delete the dead letter of older for good?")
	p.Keyboard.MustType(input.Escape)
	assert.False(t, p.MustHas("details[open]"))
	assert.Equal(t, "Delete…", p.text(":focus"))
	assert.Equal(t, 1, queuetest.Must(q.DeadLen(t.Context()))(t))
}

func TestAPhoneShowsTheTimeOfDayInItsZone(t *testing.T) {
	q := openQueue[string](t, openDatabase(t))
	due := time.Date(time.Now().Year()+1, time.July, 1, 12, 30, 0, 0, time.UTC)
	require.NoError(t, q.ScheduleAt(t.Context(), "a", "", due))
	p := visit(t, "orders", dashboard.Watch("orders", q))
	require.NoError(t, proto.EmulationSetTimezoneOverride{TimezoneID: "Europe/Berlin"}.Call(p))
	p.MustSetViewport(360, 700, 1, true).MustReload().MustWaitLoad()
	queuetest.Await(t, "the time shows", func() bool { return strings.Contains(p.text("#upcoming li"), "14:30:00 CEST") })
}
