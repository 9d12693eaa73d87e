package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/repeat"
)

func TestNewRefusesBadQueuesAndNames(t *testing.T) {
	q := idleSite(t, nil).queue.Client()
	refused := func(why string, queues ...dashboard.Watched) {
		page, err := dashboard.New(nil, queues...)
		assert.ErrorContains(t, err, why)
		assert.Nil(t, page)
	}
	refused("no queue")
	refused("has 0 bytes", dashboard.Watched{})
	refused("has 257 bytes", dashboard.Watch(strings.Repeat("n", 257), q))
	for _, name := range []string{"a/b", ".", "..", "a\n", " a", "\xff"} {
		refused("does not fit in a path", dashboard.Watch(name, q))
	}
	refused("two queues are named", dashboard.Watch("a", q), dashboard.Watch("b", q), dashboard.Watch("a", q))
	refused("is nil", dashboard.Watch[int]("a", nil))
	refused("is nil", dashboard.Watch("a", (*durable.Queue[int])(nil)))
}

func TestEveryLinkWorksUnderAnyPrefix(t *testing.T) {
	q := idleSite(t, nil).queue.Client()
	var queues []dashboard.Watched
	for _, name := range []string{"orders", "-", "javascript:x", "a b?#%41", `<i>"&\`, "page.css"} {
		queues = append(queues, dashboard.Watch(name, q))
	}
	page := queuetest.Must(dashboard.New(nil, queues...))(t)
	links := regexp.MustCompile(`(?:href|src)="([^"]*)"`)

	for _, prefix := range []string{"", "/debug/queues", "/debug/queues/"} {
		mounted, root := http.StripPrefix(prefix, page), strings.TrimSuffix(prefix, "/")+"/"
		seen := map[string]bool{root: true}
		for todo := []string{root}; len(todo) > 0; todo = todo[1:] {
			response := get(mounted, todo[0])
			require.Equal(t, http.StatusOK, response.Code, todo[0])
			assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'")
			assert.NotContains(t, response.Body.String(), "<i>")
			for _, link := range links.FindAllStringSubmatch(response.Body.String(), -1) {
				target := queuetest.Must(queuetest.Must(url.Parse(todo[0]))(t).Parse(strings.ReplaceAll(link[1], "&amp;", "&")))(t).String()
				if !seen[target] {
					seen[target], todo = true, append(todo, target)
				}
			}
		}
		assert.Len(t, seen, 1+len(queues)+3)
	}

	response := get(http.StripPrefix("/debug/queues", page), "/debug/queues?format=json")
	assert.Equal(t, "./queues/?format=json", response.Header().Get("Location"))
	assert.Equal(t, "../orders?id=a", get(page, "/orders/?id=a").Header().Get("Location"))
	for _, target := range []string{"/nothing", "/nothing/", "/-/other.js", "/-/page.html", "/-/../dashboard.go"} {
		assert.Equal(t, http.StatusNotFound, get(page, target).Code, target)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, send(page, httptest.NewRequest(http.MethodDelete, "/orders", nil)).Code)
}

func TestThePageSaysWhatTheQueueIsDoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stage := queuetest.NewStage(t)
		s := newSite(t, newQueue(t, stage.Handle, delayqueue.Options[string]{Concurrency: 1, Timeout: time.Minute, Retry: queuetest.RetryAtOnce(1)}), nil)
		assert.Equal(t, "healthy", s.read().Health)
		assert.Nil(t, s.read().Dead)

		for _, id := range []string{"fails", "stuck", "waits"} {
			require.NoError(t, s.queue.Schedule(id, "", 0))
		}
		require.NoError(t, s.queue.Schedule("stuck", "", time.Hour, delayqueue.WithTopic("mail"), delayqueue.WithPriority(delayqueue.PriorityHigh)))
		stage.Expect("fails").End(queuetest.ErrFailed)
		stage.Expect("waits")
		require.NoError(t, s.queue.Schedule("waits", "", 0))
		time.Sleep(4 * time.Second)
		assert.Equal(t, "failing", s.read().Health)
		time.Sleep(time.Second)
		assert.Equal(t, "late", s.read().Health)
		time.Sleep(85 * time.Second)

		a := s.lookUp("waits")
		assert.Equal(t, "overrun", a.Health)
		assert.Contains(t, a.LastError, `item "fails" failed on attempt 1: it failed`)
		assert.Equal(t, map[string]float64{
			"pending": 2, "running": 1, "overrun": 1, "lag_seconds": 90,
			"scheduled": 5, "replaced": 1, "canceled": 0, "succeeded": 0, "dead": 1, "failed": 1, "retried": 0,
		}, a.Stats)
		assert.Equal(t, a.Running.Items, []row{*a.Lookup.Running})
		assert.InDelta(t, -90, a.Lookup.Running.Started.FromNow, 0)
		assert.Equal(t, a.Upcoming.Items[0], *a.Lookup.Pending)
		next := a.Upcoming.Items[1]
		assert.Equal(t, "stuck mail 1 1 2000-01-01T01:00:00Z", fmt.Sprint(next.ID, " ", next.Topic, " ", next.Priority, next.Attempt, " ", next.Due.At))
		for _, text := range []string{"running for 1 min 30 s", "1 min 30 s late", "in 58 min 30 s", "high priority", "it failed"} {
			assert.Contains(t, s.html(), text)
		}

		s.queue.Pause()
		assert.Equal(t, "paused", s.read().Health)
		assert.Contains(t, get(s.page, "/orders?id=nobody").Body.String(), "is neither pending nor running")
	})
}

// silent is a queue whose store does not answer.
type silent struct{ dashboard.Queue[string] }

func (silent) Stats(ctx context.Context) (delayqueue.Stats, error) {
	<-ctx.Done()
	return delayqueue.Stats{}, ctx.Err()
}

func (silent) Pause(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestARepeatingItemShowsItsRuleAndPlannedTime(t *testing.T) {
	s := idleSite(t, nil)
	anchor := time.Date(2100, 1, 31, 9, 0, 0, 0, time.UTC)
	monthly := queuetest.Must(repeat.Monthly(anchor, time.UTC))(t)
	require.NoError(t, s.queue.Repeat("renew", "", monthly))
	require.NoError(t, s.queue.Reschedule("renew", time.Hour))
	require.NoError(t, s.queue.Schedule("once", "", time.Hour))

	series, single := s.lookUp("renew").Lookup.Pending, s.lookUp("once").Lookup.Pending
	assert.Equal(t, monthly.String(), series.Rule)
	assert.Equal(t, "2100-02-28T09:00:00Z", series.Planned.At)
	assert.Empty(t, single.Rule)
	assert.Nil(t, single.Planned)
	assert.Contains(t, s.html(), monthly.String())
	assert.Contains(t, s.html(), "2100-02-28 09:00:00 UTC")
}

// The bubble also fails the test if a goroutine outlives it.
func TestAStoreThatIsDownShowsAsSuchBesideTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := idleSite(t, nil)
		q := s.queue.Client()
		s.page = queuetest.Must(dashboard.New(everything,
			dashboard.Watch("orders", silent{q}), dashboard.Watch("b", silent{q}), dashboard.Watch("well", q)))(t)

		start := time.Now()
		list := decode[struct{ Queues []answer }](t, get(s.page, "/?format=json")).Queues
		assert.Equal(t, 3*time.Second, time.Since(start))
		assert.Equal(t, "down down healthy", list[0].Health+" "+list[1].Health+" "+list[2].Health)
		assert.Contains(t, get(s.page, "/").Body.String(), "The store does not answer: context deadline exceeded")
		assert.Contains(t, get(s.page, "/orders?id=a").Body.String(), "The store does not answer")
		s.assertChange("pause", "", http.StatusServiceUnavailable, "may or may not")
	})
}

func TestByDefaultNothingChangesAndNoValueShows(t *testing.T) {
	s := idleSite(t, nil)
	require.NoError(t, s.queue.Schedule("a", "secret", time.Hour))
	for _, target := range []string{"/", "/orders?id=a", "/orders?id=a&format=json"} {
		body := get(s.page, target).Body.String()
		assert.NotContains(t, body, "secret")
		assert.NotContains(t, body, `method="post"`)
	}
	for _, do := range []string{"pause", "cancel", "run"} {
		assert.Equal(t, http.StatusForbidden, send(s.page, changeRequest(do, "a")).Code)
	}
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Pending: 1}, s.queue.Stats())
	assert.False(t, s.queue.Paused())
}

func TestEachChangeSaysWhatHappened(t *testing.T) {
	s := idleSite(t, everything)
	require.NoError(t, s.queue.Restore([]delayqueue.Item[string]{{ID: "a", DueAt: queuetest.Future}, {ID: "b", DueAt: queuetest.Future}}))
	s.assertChange("pause", "", http.StatusOK, "Paused")
	assert.True(t, s.queue.Paused())
	s.assertChange("resume", "", http.StatusOK, "Resumed")
	s.assertChange("cancel", "a", http.StatusOK, "Canceled a.")
	s.assertChange("cancel", "a", http.StatusNotFound, "a is no longer pending")
	s.assertChange("run", "a", http.StatusNotFound, "a is no longer pending")
	for _, bad := range [][2]string{{"", ""}, {"clear", "b"}, {"cancel", ""}, {"delete", "b"}, {"run", strings.Repeat("x", 2000)}, {"cancel", strings.Repeat("x", 1<<17)}} {
		s.assertChange(bad[0], bad[1], http.StatusBadRequest, "Nothing was changed")
	}
	s.assertChange("run", "b", http.StatusOK, "b is due now")
	require.NoError(t, s.queue.WaitIdle(t.Context()))
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Canceled: 1, Succeeded: 1}, s.queue.Stats())

	require.NoError(t, s.queue.Close())
	s.assertChange("run", "b", http.StatusConflict, "the queue is closed")
}

func TestRunNowKeepsThePlaceOfAnItemThatIsDue(t *testing.T) {
	s := idleSite(t, everything)
	s.queue.Pause()
	require.NoError(t, s.queue.Restore(queuetest.Numbered(3, queuetest.Past)))
	before := s.queue.Pending()
	s.assertChange("run", before[0].ID, http.StatusOK, "is due already")
	assert.Equal(t, before, s.queue.Pending())
}

func TestRunNowGoesByTheQueuesClock(t *testing.T) {
	for _, start := range []time.Time{queuetest.Past, queuetest.Future} {
		mock := clock.NewMock()
		mock.Set(start)
		s := newSite(t, newQueue(t, queuetest.Succeed, delayqueue.Options[string]{Clock: mock}), everything)
		s.queue.Pause()
		for id, delay := range map[string]time.Duration{"first": time.Second, "late": time.Minute, "ahead": 2 * time.Hour, "far": 3 * time.Hour} {
			require.NoError(t, s.queue.Schedule(id, "", delay))
		}
		s.assertChange("run", "far", http.StatusOK, "is due now")
		mock.Add(time.Hour)
		s.assertChange("run", "late", http.StatusOK, "is due already")
		s.assertChange("run", "ahead", http.StatusOK, "is due now")

		s.queue.Resume()
		require.NoError(t, s.queue.WaitIdle(t.Context()))
		assert.EqualValues(t, 4, s.queue.Stats().Succeeded)
	}
}

// cannotListRunning is a queue whose store fails in the middle of a request.
type cannotListRunning struct{ dashboard.Queue[string] }

func (cannotListRunning) Running(context.Context) ([]delayqueue.RunningItem[string], error) {
	return nil, queuetest.ErrFailed
}

func TestALookUpDeniesNothingThatItCouldNotSee(t *testing.T) {
	s := idleSite(t, nil)
	s.page = queuetest.Must(dashboard.New(nil, dashboard.Watch("orders", cannotListRunning{s.queue.Client()})))(t)
	assert.NotContains(t, get(s.page, "/orders?id=a").Body.String(), "neither pending nor running")
}

func TestAnIDThatIsTooLongIsNotEchoedWhole(t *testing.T) {
	assert.Less(t, len(idleSite(t, nil).lookUp(strings.Repeat("x", 1<<20)).Lookup.ID), 2000)
}

func TestOnlyAPostFromThePageChangesAnything(t *testing.T) {
	s := idleSite(t, everything)
	for header, value := range map[string]string{"Sec-Fetch-Site": "cross-site", "Origin": "https://other.example"} {
		r := changeRequest("pause", "")
		r.Header.Set(header, value)
		assert.Equal(t, http.StatusForbidden, send(s.page, r).Code)
	}
	get(s.page, "/orders?do=pause")
	send(s.page, httptest.NewRequest(http.MethodPost, "/orders?do=pause", nil))
	assert.False(t, s.queue.Paused())
}
