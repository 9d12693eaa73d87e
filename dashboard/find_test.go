package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// The module integration tests filters, pages and changes to many on every kind of queue.

// ownQueue is a user's implementation of the interface, which hides the queue behind it.
type ownQueue struct{ dashboard.Queue[string] }

func TestAUsersOwnQueueIsFilteredAndPagedButChangesOneItemAtATime(t *testing.T) {
	s := idleSite(t, nil)
	s.page = queuetest.Must(dashboard.New(everything, dashboard.Watch("orders", ownQueue{s.queue.Client()})))(t)
	for i := range 90 {
		require.NoError(t, s.queue.Schedule(fmt.Sprint(i), "", time.Hour, delayqueue.WithTopic(fmt.Sprint(i%2))))
	}
	for query, want := range map[string]int{"": 90, "topic=1": 45} {
		seen := map[string]bool{}
		for after, more := "", true; more; more = after != "" {
			page := s.view(query + "&after=" + after).Upcoming
			for _, r := range page.Items {
				seen[r.ID] = true
			}
			assert.Equal(t, want, page.Total)
			after = page.Next
		}
		assert.Len(t, seen, want)
	}
	assert.NotContains(t, s.html(), "Cancel all")
	assert.Equal(t, http.StatusBadRequest, send(s.page, formRequest(url.Values{"do": {"cancel-all"}, "all": {"true"}})).Code)
	assert.Equal(t, 90, s.queue.Len())
}

func TestAChangeToManyNeedsAFilterInItsBody(t *testing.T) {
	s := idleSite(t, everything)
	require.NoError(t, s.queue.Schedule("a", "", time.Hour))
	for _, form := range []url.Values{{"do": {"cancel-all"}}, {"do": {"cancel-all"}, "topic": {" "}, "all": {"false"}}, {"do": {"delete-all"}, "all": {"true"}}} {
		r := formRequest(form)
		r.URL.RawQuery = "all=true&prefix=a"
		assert.Equal(t, http.StatusBadRequest, send(s.page, r).Code, form)
	}
	halfRead := formRequest(nil)
	halfRead.Body = io.NopCloser(strings.NewReader("do=cancel-all&prefix=a&topic=sale:50%"))
	assert.Equal(t, http.StatusBadRequest, send(s.page, halfRead).Code)
	assert.Equal(t, 1, s.queue.Len())
}

func TestAChangeToManyIsRefusedIfFarMoreMatchThanTheQuestionSaid(t *testing.T) {
	s := idleSite(t, everything)
	require.NoError(t, s.queue.Restore(queuetest.Numbered(30, queuetest.Future)))
	assert.Contains(t, s.html(), `name="expected" value="30"`)
	refusal := send(s.page, formRequest(url.Values{"do": {"cancel-all"}, "all": {"true"}, "expected": {"3"}}))
	assert.Contains(t, decode[answer](t, refusal).Result, "The question was about 3, but there are now 30 pending items.")
	assert.Equal(t, 30, s.queue.Len())
	send(s.page, formRequest(url.Values{"do": {"cancel-all"}, "all": {"true"}, "expected": {"28"}}))
	assert.Zero(t, s.queue.Len())
}

// failsToCount answers for a page, and not for the count that follows.
type failsToCount struct {
	dashboard.Queue[string]
	calls *atomic.Int32
}

func (q failsToCount) Upcoming(ctx context.Context, n int) ([]delayqueue.Item[string], error) {
	if n > 1 && q.calls.Add(1) > 1 {
		return nil, queuetest.ErrFailed
	}
	return q.Queue.Upcoming(ctx, n)
}

func TestACountThatFailedIsNotGivenAsExact(t *testing.T) {
	s := idleSite(t, everything)
	for i := range 90 {
		require.NoError(t, s.queue.Schedule(fmt.Sprint(i), "", time.Hour, delayqueue.WithTopic(fmt.Sprint(i%2))))
	}
	assert.NotContains(t, get(s.page, "/orders?topic=1&after=zzzz").Body.String(), "Cancel all")
	s.page = queuetest.Must(dashboard.New(nil, dashboard.Watch("orders", failsToCount{s.queue.Client(), new(atomic.Int32)})))(t)
	assert.Contains(t, get(s.page, "/orders?topic=1").Body.String(), "at least 20 items in the topic 1")
	assert.Contains(t, get(s.page, "/orders?topic=1").Body.String(), "an unknown number of items in the topic 1")
}

func TestWithoutAScriptASecondPressFindsNoButton(t *testing.T) {
	s := idleSite(t, everything)
	require.NoError(t, s.queue.Restore(queuetest.Numbered(2, queuetest.Future)))
	assert.Contains(t, s.html(), "Run now")
	r := changeRequest("run", s.queue.Pending()[0].ID)
	r.Header.Del("Accept")
	page := send(s.page, r).Body.String()
	assert.Contains(t, page, "is due now")
	assert.NotContains(t, page, "Run now")
}

func TestAPastedIDIsFoundDespiteItsBlanks(t *testing.T) {
	s := idleSite(t, nil)
	for _, id := range []string{"a", "b", "b "} {
		require.NoError(t, s.queue.Schedule(id, "", time.Hour))
	}
	assert.Equal(t, "a", s.lookUp(" a\t").Lookup.Pending.ID)
	assert.Equal(t, `"b "`, s.lookUp("b ").Lookup.Pending.ID)
	assert.Equal(t, 2, s.view("prefix=b+").Upcoming.Total)
	assert.Equal(t, 1, s.view("prefix="+url.QueryEscape(`"b "`)).Upcoming.Total)
}

func TestADueTimeShowsItsHourAndZone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := idleSite(t, nil)
		require.NoError(t, s.queue.Schedule("a", "", 71*time.Hour))
		assert.Contains(t, s.html(), "in 2 days 23 h")
		assert.Contains(t, s.html(), ">2000-01-03 23:00:00 UTC<")
	})
}

func TestBehindAProxyThatRewritesHostTheOriginCanBeTrusted(t *testing.T) {
	viaProxy := func(opts *dashboard.Options) *httptest.ResponseRecorder {
		r := changeRequest("pause", "")
		r.Header.Set("Origin", "http://admin.example:8080") // on plain HTTP a browser sends no Sec-Fetch-Site
		return send(idleSite(t, opts).page, r)
	}
	refusal := viaProxy(everything)
	assert.Equal(t, http.StatusForbidden, refusal.Code)
	assert.Regexp(t, `"http://admin.example:8080".*Options.TrustedOrigins`, refusal.Body)
	assert.Equal(t, http.StatusOK, viaProxy(&dashboard.Options{AllowChanges: true, TrustedOrigins: []string{"http://admin.example:8080"}}).Code)
	assert.Equal(t, http.StatusForbidden, viaProxy(&dashboard.Options{AllowChanges: true, TrustedOrigins: []string{"http://admin.example"}}).Code)

	_, err := dashboard.New(&dashboard.Options{TrustedOrigins: []string{"admin.example/queues"}}, dashboard.Watch("a", idleSite(t, nil).queue.Client()))
	assert.ErrorContains(t, err, "Options.TrustedOrigins")
}

func TestEachTroubleIsNamedAndPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stage := queuetest.NewStage(t)
		s := newSite(t, newQueue(t, stage.Handle, delayqueue.Options[string]{MaxPending: 1, Retry: queuetest.RetryAtOnce(2)}), nil)
		assertHealth := func(want, why string) {
			t.Helper()
			synctest.Wait()
			assert.Equal(t, want, s.read().Health)
			assert.Contains(t, get(s.page, "/").Body.String(), why)
		}
		assertHealth("healthy", "No queue needs attention")

		require.NoError(t, s.queue.Schedule("a", "", 0))
		stage.Expect("a").End(errors.New("503"))
		hanging := stage.Expect("a")
		assertHealth("failing", "An attempt failed 0 ms ago")
		time.Sleep(3 * time.Minute)
		assertHealth("stuck", "The handler of a has run for 3 min 0 s")
		assert.Equal(t, "stuck 503", s.read().Running.Items[0].Trouble+" "+s.read().Running.Items[0].LastError)
		hanging.End(errors.New("503"))
		time.Sleep(2 * time.Minute)
		assertHealth("dying", "An item died 2 min 0 s ago")
		assert.Contains(t, s.html(), "writes the id and the error of each dead item to the service&#39;s log")
		time.Sleep(time.Hour)
		assertHealth("healthy", "No queue needs attention")

		require.NoError(t, s.queue.Schedule("b", "", time.Hour))
		assertHealth("refusing", "The queue is full")
		require.NoError(t, s.queue.Close())
		assertHealth("refusing", "The queue has been closed")
	})
}

func TestOneFailureAmongManySuccessesIsNoTrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stage := queuetest.NewStage(t)
		s := newSite(t, newQueue(t, stage.Handle, delayqueue.Options[string]{Retry: delayqueue.RetryPolicy{Backoff: delayqueue.StepBackoff(time.Hour)}}), nil)
		run := func(n int, result error) {
			for range n {
				stage.Expect(queuetest.Must(s.queue.Add("", 0))(t)).End(result)
			}
			synctest.Wait()
		}
		s.read()
		run(1, queuetest.ErrFailed)
		run(30, nil)
		assert.Equal(t, "healthy", s.read().Health)
		run(9, queuetest.ErrFailed)
		assert.Contains(t, s.html(), "10 of the last 40 attempts have failed")
	})
}

func TestLagThatComesOnlyFromALimitNeedsNoAttention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stage := queuetest.NewStage(t)
		s := newSite(t, newQueue(t, stage.Handle, delayqueue.Options[string]{Concurrency: 2, ConcurrencyPerTopic: 1}), nil)
		for _, id := range []string{"a", "b"} {
			require.NoError(t, s.queue.Schedule(id, "", 0, delayqueue.WithTopic("acme")))
		}
		time.Sleep(10 * time.Second)
		assert.Equal(t, "limited", s.read().Health)
		assert.Contains(t, get(s.page, "/").Body.String(), "No queue needs attention")
		assert.Contains(t, s.html(), "The oldest item waits in acme.")

		require.NoError(t, s.queue.Restore(queuetest.Numbered(2, time.Now())))
		time.Sleep(10 * time.Second)
		assert.Equal(t, "late", s.read().Health, "an item without a topic waits for a worker")
	})
}
