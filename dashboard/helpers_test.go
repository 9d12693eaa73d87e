package dashboard_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var everything = &dashboard.Options{AllowChanges: true, ShowValues: true}

// answer is the JSON of a queue's page, under the names that users rely on.
type answer struct {
	Name, Health, Problem, Result string
	Paused                        bool
	LastError                     string `json:"last_error"`
	Stats                         map[string]float64
	Running, Upcoming, Dead       *struct {
		Items []row
		Total int
		Next  string
	}
	Lookup *struct {
		ID               string
		Pending, Running *row
	}
}

type row struct {
	ID, Topic, Value, Rule, Trouble string
	LastError                       string `json:"last_error"`
	Priority, Attempt               int
	Due, Planned, Started           *struct {
		At      string
		FromNow float64 `json:"seconds_from_now"`
	}
}

// site is a page on one queue, "orders".
type site[T any] struct {
	t     *testing.T
	queue *delayqueue.DelayQueue[T]
	page  http.Handler
}

func newQueue[T any](t *testing.T, handler delayqueue.Handler[T], opts delayqueue.Options[T]) *delayqueue.DelayQueue[T] {
	opts.Logger = slog.New(slog.DiscardHandler)
	q := queuetest.Must(delayqueue.New(handler, &opts))(t)
	t.Cleanup(func() { assert.NoError(t, q.Close()) })
	return q
}

func newSite[T any](t *testing.T, q *delayqueue.DelayQueue[T], opts *dashboard.Options) site[T] {
	return site[T]{t, q, queuetest.Must(dashboard.New(opts, dashboard.Watch("orders", q.Client())))(t)}
}

func idleSite(t *testing.T, opts *dashboard.Options) site[string] {
	return newSite(t, newQueue(t, queuetest.Succeed, delayqueue.Options[string]{}), opts)
}

func send(page http.Handler, r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	page.ServeHTTP(response, r)
	return response
}

func get(page http.Handler, target string) *httptest.ResponseRecorder {
	return send(page, httptest.NewRequest(http.MethodGet, target, nil))
}

func decode[A any](t *testing.T, response *httptest.ResponseRecorder) (a A) {
	t.Helper()
	require.Equal(t, "application/json", response.Header().Get("Content-Type"), response.Body)
	require.NoError(t, json.Unmarshal(response.Body.Bytes(), &a))
	return a
}

func (s site[T]) html() string { return get(s.page, "/orders").Body.String() }

func (s site[T]) read() answer { return s.lookUp("") }

func (s site[T]) lookUp(id string) answer { return s.view("id=" + url.QueryEscape(id)) }

func (s site[T]) view(query string) answer {
	return decode[answer](s.t, get(s.page, "/orders?format=json&"+query))
}

func changeRequest(do, target string) *http.Request {
	return formRequest(url.Values{"do": {do}, "target": {target}})
}

func formRequest(form url.Values) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Accept", "application/json")
	return r
}

func (s site[T]) assertChange(do, target string, status int, result string) {
	s.t.Helper()
	response := send(s.page, changeRequest(do, target))
	assert.Equal(s.t, status, response.Code)
	assert.Contains(s.t, decode[answer](s.t, response).Result, result)
}
