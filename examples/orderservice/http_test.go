package main

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

// call sends a request such as "GET /metrics", and returns the answer, which must have this status.
func (s shop) call(request, body string, status int) string {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	response := httptest.NewRecorder()
	routes(s.service).ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(body)))
	assert.Equal(s, status, response.Code, "%s %s", request, body)
	return response.Body.String()
}

func TestOrderAsAClientSeesIt(t *testing.T) {
	inShop(t, func(s shop) {
		placed := s.call("POST /orders", `{"pay_within": "50m"}`, http.StatusCreated)
		id := allOrders(s.T, s.db)[0].ID
		assertOrder := func(answer, fields string) {
			s.Helper()
			assert.JSONEq(s, `{"id": "`+id+`", "placed_at": "2000-01-01T00:00:00Z", `+fields+`}`, answer)
		}
		assertOrder(placed, `"status": "unpaid", "deadline": "2000-01-01T00:50:00Z", "remind_at": "2000-01-01T00:40:00Z"`)
		assert.Equal(s, placed, s.call("GET /orders/"+id, "", http.StatusOK))
		metrics := s.call("GET /metrics", "", http.StatusOK)
		assert.Contains(s, metrics, "\ndelayqueue_up 1\n")
		assert.Contains(s, metrics, "\ndelayqueue_pending 2\n")

		const extended = `"deadline": "2000-01-01T02:00:00Z", "remind_at": "2000-01-01T01:50:00Z"`
		assertOrder(s.call("POST /orders/"+id+"/extend", `{"pay_within": "2h"}`, http.StatusOK), `"status": "unpaid", `+extended)

		s.runUntil(115)
		for range 2 {
			assertOrder(s.call("POST /orders/"+id+"/pay", "", http.StatusOK),
				`"status": "paid", "reminded_at": "2000-01-01T01:50:00Z", "settled_at": "2000-01-01T01:55:00Z", `+extended)
		}
		assert.Contains(s, s.call("POST /orders", `{"pay_within": "1h", "remind_before": "1h"}`, http.StatusCreated),
			`"remind_at":"2000-01-01T01:55:00Z"`)
	})
}

func TestRefusedRequestsChangeNothing(t *testing.T) {
	inShop(t, func(s shop) {
		closed := "/orders/" + s.placeUsual()
		s.runUntil(30)
		open, paid := "/orders/"+s.placeUsual(), "/orders/"+s.placeUsual()
		s.call("POST "+paid+"/pay", "", http.StatusOK)
		state := func() []any { return []any{allOrders(s.T, s.db), s.tasks.Pending(), s.tasks.Stats()} }
		before := state()

		const valid = `{"pay_within":"2h"}`
		for _, c := range []struct {
			request, body string
			status        int
			message       string
		}{
			{"POST /orders", `{"pay_within":`, 400, "JSON"},
			{"POST /orders", valid + `}`, 400, "text after"},
			{"POST /orders", `[]`, 400, "JSON"},
			{"POST /orders", `{"pay_within":60}`, 400, "pay_within"},
			{"POST /orders", `{"pay_within":"2h","colour":"red"}`, 400, "colour"},
			{"POST /orders", ``, 400, "pay_within"},
			{"POST /orders", `{"pay_within":"soon"}`, 400, `"soon"`},
			{"POST /orders", `{"pay_within":"0s"}`, 400, "above zero"},
			{"POST /orders", `{"pay_within":"-1m"}`, 400, "above zero"},
			{"POST /orders", `{"pay_within":"721h"}`, 400, "at most 720h"},
			{"POST /orders", `{"pay_within":"1m","remind_before":"2m"}`, 400, "remind_before"},
			{"POST " + open + "/extend", `{`, 400, "JSON"},
			{"POST " + open + "/extend", `{"pay_within":"2 hours"}`, 400, "pay_within"},
			{"POST " + open + "/extend", `{"pay_within":"721h"}`, 400, "at most 720h"},
			{"POST " + open + "/extend", `{"pay_within":"1m"}`, 409, "already later"},
			{"POST " + open + "/pay", `{`, 400, "JSON"},
			{"POST " + paid + "/extend", valid, 409, "is paid"},
			{"POST " + closed + "/extend", valid, 409, "is closed"},
			{"POST " + closed + "/pay", ``, 409, "is closed"},
			{"GET /orders/unknown", ``, 404, "no such order"},
			{"POST /orders/unknown/extend", valid, 404, "no such order"},
			{"POST /orders/" + url.PathEscape(`' OR ''='`) + "/pay", ``, 404, "no such order"},
		} {
			var answer struct{ Error string }
			require.NoError(s, json.Unmarshal([]byte(s.call(c.request, c.body, c.status)), &answer))
			assert.Contains(s, answer.Error, c.message, "%s %s", c.request, c.body)
		}
		s.call("GET "+open+"/pay", "", http.StatusMethodNotAllowed)
		assert.Equal(s, before, state())
	})
}

func TestAFailingDatabaseLosesNoTask(t *testing.T) {
	inShop(t, func(s shop) {
		id := s.placeUsual()
		execute(s, s.db, refuseUpdates)
		assert.NotContains(s, s.call("POST /orders/"+id+"/pay", "", http.StatusServiceUnavailable), "disk", "the cause is for the log")

		s.runUntil(60)
		assert.Greater(s, s.tasks.Stats().Retried, uint64(60))
		execute(s, s.db, allowUpdates)
		assert.Equal(s, "closed", s.finalState(id).Status)
	})
}

// silentQueue is a queue whose server has stopped answering.
type silentQueue struct{ queue }

func (silentQueue) Stats(ctx context.Context) (delayqueue.Stats, error) {
	<-ctx.Done()
	return delayqueue.Stats{}, ctx.Err()
}

func TestASilentQueueIsReportedDownWithinAScrape(t *testing.T) {
	const defaultScrapeTimeout = 10 * time.Second // in Prometheus
	inShop(t, func(s shop) {
		s.queue = silentQueue{}
		metrics := s.call("GET /metrics", "", http.StatusOK)
		assert.Less(s, time.Since(s.start), defaultScrapeTimeout)
		assert.Contains(s, metrics, "\ngo_goroutines ")
		assert.Contains(s, metrics, "\ndelayqueue_up 0\n")
		assert.NotContains(s, metrics, "delayqueue_pending", "a figure that is unknown is not zero")
	})
}
