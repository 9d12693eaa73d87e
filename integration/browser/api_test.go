package browser_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/contract"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

var storeTests = map[string]storeTest{
	"pages and cancels what matches": func(t *testing.T, open opener) {
		q := open(options{})
		pagesAndCancelsWhatMatches(newAPI(t, dashboard.Watch("orders", q)), q.Restore)
	},
	"pages, sums up and clears letters": pagesSumsUpAndClearsLetters,
	"cancels a series that is running":  cancelsASeriesThatIsRunning,
	"looks up an id in each state":      looksUpAnIDInEachState,
	"says that a limit causes the lag":  saysThatALimitCausesTheLag,
	"says that writes are refused":      saysThatWritesAreRefused,
	"the buttons work":                  theButtonsWork,
}

// api is the JSON of a page that hides values.
type api struct {
	*testing.T
	page http.Handler
}

type view struct {
	Health, Result string
	Reasons        []struct{ Health, Text string }
	DeadLetters    int `json:"dead_letters"`
	Progress       struct {
		Done, Refused int
		After         string
	}
	Upcoming, Dead, Running list
	Lookup                  struct {
		Pending, Running *row
		Dead             []row
	}
}

type list struct {
	Items         []row
	Total         int
	IsIncomplete  bool `json:"total_is_incomplete"`
	Next, Problem string
	Reasons       []struct {
		Text  string
		Count int
	}
}

type row struct {
	ID, Topic, Rule, Reason, Trouble, Value string
	LastError                               string `json:"last_error"`
	Planned                                 *struct{ At time.Time }
}

func newAPI(t *testing.T, q dashboard.Watched) api {
	return api{t, queuetest.Must(dashboard.New(&dashboard.Options{AllowChanges: true}, q))(t)}
}

func (a api) send(r *http.Request) (v view) {
	a.Helper()
	response := httptest.NewRecorder()
	a.page.ServeHTTP(response, r)
	require.Equal(a, http.StatusOK, response.Code, response.Body)
	require.NoError(a, json.Unmarshal(response.Body.Bytes(), &v))
	return v
}

func (a api) get(query string) view {
	a.Helper()
	return a.send(httptest.NewRequest(http.MethodGet, "/orders?format=json&"+query, nil))
}

// changeAll goes on until the change is done, and returns the last result.
func (a api) changeAll(form string) string {
	a.Helper()
	for progress := ""; ; {
		r := httptest.NewRequest(http.MethodPost, "/orders?format=json", strings.NewReader(form+progress))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		v := a.send(r)
		if v.Progress.After == "" {
			return v.Result
		}
		progress = fmt.Sprintf("&done=%d&refused=%d&after=%s", v.Progress.Done, v.Progress.Refused, v.Progress.After)
	}
}

// walk returns the ids on all pages of the pending items, or of the letters.
func (a api) walk(query string, isDead bool) (ids []string) {
	a.Helper()
	for after, more := "", true; more; more = after != "" {
		var page list
		if isDead {
			page = a.get(query + "&dead_after=" + after).Dead
		} else {
			page = a.get(query + "&after=" + after).Upcoming
		}
		require.Empty(a, page.Problem)
		require.Less(a, len(page.Items), 100)
		for _, r := range page.Items {
			ids = append(ids, r.ID)
		}
		after = page.Next
	}
	return ids
}

// orders returns n items in three topics.
func orders(n int, due time.Time) (items []item) {
	for i := range n {
		items = append(items, item{ID: fmt.Sprint("order*", i), Topic: []string{"acme", "a&b=c", "globex"}[i%3], DueAt: due})
	}
	return items
}

func idsWhere(items []item, topic, prefix string) (ids []string) {
	for _, it := range items {
		if (topic == "" || it.Topic == topic) && strings.HasPrefix(it.ID, prefix) {
			ids = append(ids, it.ID)
		}
	}
	return ids
}

var filters = [][2]string{{"", ""}, {"a&b=c", ""}, {"", "order*1"}, {"acme", "order*1"}, {"acm", ""}, {"", "order?"}}

func queryOf(filter [2]string) string {
	return url.Values{"topic": {filter[0]}, "prefix": {filter[1]}}.Encode()
}

func pagesAndCancelsWhatMatches(a api, restore func(context.Context, []item, ...delayqueue.ItemOption) error) {
	items := orders(120, future)
	require.NoError(a, restore(a.Context(), items))
	assert.Equal(a, queuetest.IDs(items), a.walk("", false))
	for _, f := range filters {
		want := idsWhere(items, f[0], f[1])
		assert.ElementsMatch(a, want, a.walk(queryOf(f), false), f)
		assert.Equal(a, len(want), a.get(queryOf(f)).Upcoming.Total, f)
	}
	for _, query := range []string{"", "topic=acme", "prefix=order"} {
		second := query + "&after=" + a.get(query).Upcoming.Next
		require.NoError(a, restore(a.Context(), items))
		assert.NotEmpty(a, a.get(second).Upcoming.Items, "a later page has the items that were written since the first")
	}
	assert.NotEmpty(a, a.get("after=nonsense").Upcoming.Problem)

	items = orders(1600, future)
	require.NoError(a, restore(a.Context(), items))
	many := a.get("prefix=order").Upcoming
	assert.Equal(a, "1000 true", fmt.Sprint(many.Total, many.IsIncomplete))
	assert.Equal(a, "Canceled 534 pending items in the topic acme. None are left.", a.changeAll("do=cancel-all&topic=acme"))
	assert.Equal(a, "Canceled 475 pending items with an id that starts with order*1. None are left.", a.changeAll("do=cancel-all&prefix=order*1"))
	assert.Equal(a, "Canceled 591 pending items. None are left.", a.changeAll("do=cancel-all&all=true"))
}

func pagesSumsUpAndClearsLetters(t *testing.T, open opener) {
	q, items := open(options{Retry: queuetest.RetryAtOnce(1)}), orders(150, past)
	contract.Kill(t, q, func(_ context.Context, it item) error {
		return fmt.Errorf("%s got %d\nand a stack", it.ID, map[bool]int{true: 404, false: 503}[it.Topic == "acme"])
	}, items...)
	a := newAPI(t, dashboard.Watch("orders", q))
	first := a.get("")
	assert.Equal(t, "[{order*# got 503 100} {order*# got 404 50}]", fmt.Sprint(first.Dead.Reasons))
	assert.Equal(t, 150, first.DeadLetters)
	assert.Regexp(t, `{dying The queue has 150 dead letters. The newest item died`, first.Reasons)
	for _, f := range filters {
		want := idsWhere(items, f[0], f[1])
		assert.ElementsMatch(t, want, a.walk(queryOf(f), true), f)
		assert.Equal(t, len(want), a.get(queryOf(f)).Dead.Total, f)
	}

	assert.Equal(t, "Deleted 50 dead letters in the topic acme. None are left.", a.changeAll("do=delete-all&topic=acme"))
	require.NoError(t, q.Restore(t.Context(), items[1:3]))
	assert.Equal(t, "Requeued 98 dead letters. Left: 2 dead letters. For 2, the id is pending or running again, or the queue is full.",
		a.changeAll("do=requeue-all&all=true"))
	assert.ElementsMatch(t, queuetest.IDs(items[1:3]), a.walk("", true))
	assert.Equal(t, 100, queuetest.Must(q.Len(t.Context()))(t))
}

func looksUpAnIDInEachState(t *testing.T, open opener) {
	ctx, stage := t.Context(), queuetest.NewStage(t)
	q := open(options{Retry: delayqueue.RetryPolicy{Backoff: delayqueue.StepBackoff(time.Hour)}})
	a := newAPI(t, dashboard.Watch("orders", q))
	for _, id := range []string{"dead", "dead", "dead2"} {
		contract.Kill(t, q, queuetest.Reject, item{ID: id, Value: "secret", DueAt: past})
	}
	for i := range 23 {
		contract.Kill(t, q, func(context.Context, item) error { return delayqueue.Permanent(fmt.Errorf("death %d", i)) }, item{ID: "often", DueAt: past})
	}
	assert.Equal(t, "death 22", a.get("id=often").Lookup.Dead[0].Reason)
	queuetest.Run(t, q, stage.Handle)
	monthly := queuetest.Must(repeat.Monthly(past, time.UTC))(t)
	require.NoError(t, q.Restore(ctx, []item{{ID: "retrying", Topic: "acme", Value: "secret", DueAt: past, Repeat: monthly}}))
	stage.Expect("retrying").End(errors.New("503"))
	require.NoError(t, q.Schedule(ctx, "running", "secret", 0, delayqueue.WithTimeout(time.Millisecond)))
	stage.Expect("running")
	queuetest.Await(t, "the timeout is over", func() bool { return a.get("").Health == "overrun" && a.get("id=retrying").Lookup.Pending != nil })

	assert.Regexp(t, `{overrun .*The handler of running has run for.*{failing .*{dying `, a.get("").Reasons)
	assert.Equal(t, row{ID: "running", Trouble: "overrun"}, *a.get("id=running").Lookup.Running)
	retrying := a.get("id=retrying+").Lookup.Pending
	assert.Equal(t, past.UTC(), retrying.Planned.At)
	assert.Equal(t, row{ID: "retrying", Topic: "acme", Rule: monthly.String(), LastError: "503", Planned: retrying.Planned}, *retrying)
	letter := row{ID: "dead", Reason: queuetest.ErrFailed.Error()}
	assert.Equal(t, []row{letter, letter}, a.get("id=dead").Lookup.Dead)
	for _, id := range []string{"dea", "retry"} {
		assert.Zero(t, a.get("id="+id).Lookup)
	}
}

func cancelsASeriesThatIsRunning(t *testing.T, open opener) {
	q, stage := open(options{}), queuetest.NewStage(t)
	queuetest.Run(t, q, stage.Handle)
	require.NoError(t, q.Repeat(t.Context(), "report", "", repeat.Every(time.Millisecond), delayqueue.WithTopic("acme")))
	running := stage.Expect("report")
	assert.Contains(t, newAPI(t, dashboard.Watch("orders", q)).changeAll("do=cancel-all&topic=acme"), "Still running: 1 item.")
	running.End(nil)
	queuetest.AwaitStats(t, q.Stats, delayqueue.Stats{Scheduled: 1, Succeeded: 1})
}

func TestWritesThatHangAreReported(t *testing.T) {
	db := openDatabase(t)
	a := newAPI(t, dashboard.Watch("orders", openQueue[string](t, db)))
	holder := queuetest.Must(db.BeginTx(t.Context(), nil))(t)
	assert.Equal(t, "healthy", a.get("").Health, "one slow write is no trouble")
	queuetest.Await(t, "the page says so", func() bool { return a.get("").Health == "refusing" })
	require.NoError(t, holder.Rollback())
	queuetest.Await(t, "that passes", func() bool { return a.get("").Health == "healthy" })
}

func saysThatALimitCausesTheLag(t *testing.T, open opener) {
	q := open(options{RatePerTopic: delayqueue.Rate{Every: time.Hour}})
	a := newAPI(t, dashboard.Watch("orders", q))
	stop := queuetest.Run(t, q, queuetest.Succeed)
	require.NoError(t, q.Restore(t.Context(), orders(6, past)))
	require.NoError(t, q.WaitIdle(t.Context()))
	assert.Regexp(t, `^\[{limited The lag of .* waits in acme.}\]$`, a.get("").Reasons)

	stop()
	require.NoError(t, q.ScheduleAt(t.Context(), "nobody runs it", "", past.Add(time.Second)))
	assert.Equal(t, "late", a.get("").Health)
}

func saysThatWritesAreRefused(t *testing.T, open opener) {
	q := open(options{})
	a := newAPI(t, dashboard.Watch("orders", q))
	require.NoError(t, q.ScheduleAt(t.Context(), "a", "", future))
	assert.Equal(t, "healthy", a.get("").Health)
	q.refuseWrites()
	var v view
	queuetest.Await(t, "a check ends in time", func() bool { v = a.get(""); return v.Health != "healthy" })
	assert.Regexp(t, `^\[{refusing The store refuses writes: .*(no room|read-only|out of memory)`, v.Reasons)
	assert.Len(t, v.Upcoming.Items, 1)
}

// This test runs beside no other, as it counts what the whole process allocates.
func TestValuesThatAreNotShownAreNotRead(t *testing.T) {
	const size = 900 << 10
	for _, start := range []func(*testing.T) store{startSQLite, startPostgres, startRedis} {
		q := start(t)(t, "orders", options{Logger: quiet})
		items := orders(12, past)
		for i := range items {
			items[i].Value = strings.Repeat("v", size)
		}
		contract.Kill(t, q, queuetest.Reject, items[:4]...)
		stage := queuetest.NewStage(t)
		queuetest.Run(t, q, stage.Handle)
		require.NoError(t, q.Restore(t.Context(), items[4:8]))
		for i := range 4 {
			queuetest.Receive(t, stage.Calls)
			items[i].DueAt = future
		}
		require.NoError(t, q.Restore(t.Context(), items[:4]))

		a := newAPI(t, dashboard.Watch("orders", q))
		for _, query := range []string{"id=order*1", "topic=acme", "prefix=order"} {
			a.get(query)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			v := a.get(query)
			runtime.ReadMemStats(&after)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size), query)
			assert.NotContains(t, []int{len(v.Upcoming.Items), len(v.Dead.Items), len(v.Running.Items)}, 0)
		}
	}
}
