package browser_test

import (
	"database/sql"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/dashboard"
	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/sqlitequeue"
)

type item = delayqueue.Item[string]

var (
	browser *rod.Browser
	inFront sync.Mutex
	quiet   = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	program, found := launcher.LookPath()
	if !found {
		log.Fatal("these tests need Chromium or Chrome; scripts/test.sh installs it")
	}
	chromium := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	browser = rod.New().ControlURL(chromium.MustLaunch()).MustConnect()
	defer chromium.Cleanup()
	defer browser.MustClose()
	m.Run()
}

func openDatabase(t *testing.T) *sql.DB {
	return queuetest.OpenDB(t, "sqlite", sqlitequeue.DSN(filepath.Join(t.TempDir(), "shop.db")))
}

func openQueue[T any](t *testing.T, db *sql.DB) *sqlitequeue.Queue[T] {
	return queuetest.Must(sqlitequeue.Open(t.Context(), db, "orders", &durable.Options[T]{
		Concurrency: 1, // so that items die in order
		Retry:       queuetest.RetryAtOnce(1),
		Logger:      quiet,
	}))(t)
}

// tab shows a dashboard that may do everything, under a prefix.
type tab struct {
	*rod.Page
	t      *testing.T
	server *httptest.Server
	link   *link
}

// link is the way from the browser to the page.
type link struct {
	page      http.Handler
	diversion atomic.Pointer[http.HandlerFunc]
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if diverted := l.diversion.Load(); diverted != nil && *diverted != nil {
		(*diverted)(w, r)
	} else {
		l.page.ServeHTTP(w, r)
	}
}

// divert sends the requests from now on to another handler, or with nil to the page again.
func (l *link) divert(to http.HandlerFunc) { l.diversion.Store(&to) }

// hold keeps the requests with this method from the page until release, and tells of each.
func (l *link) hold(method string) (arrived <-chan struct{}, release func()) {
	each, released := make(chan struct{}, 100), make(chan struct{})
	l.divert(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == method {
			each <- struct{}{}
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		l.page.ServeHTTP(w, r)
	})
	return each, func() { close(released) }
}

func visit(t *testing.T, path string, queues ...dashboard.Watched) tab {
	page := queuetest.Must(dashboard.New(&dashboard.Options{AllowChanges: true, ShowValues: true}, queues...))(t)
	mux := http.NewServeMux()
	mux.Handle("/debug/queues/", http.StripPrefix("/debug/queues", page))
	via := &link{page: mux}
	server := httptest.NewServer(via)
	t.Cleanup(server.Close)

	inFront.Lock() // only the tab in front gets input and refreshes
	t.Cleanup(inFront.Unlock)
	p := browser.MustPage()
	t.Cleanup(p.MustClose)
	p = p.Timeout(2 * queuetest.Patience).WithPanic(func(err any) { require.Fail(t, "the browser failed", "%v", err) })
	p.MustEvalOnNewDocument(`
		window.problems = [];
		addEventListener("error", (e) => problems.push(e.message));
		addEventListener("unhandledrejection", (e) => problems.push(String(e.reason)));
		addEventListener("securitypolicyviolation", (e) => problems.push(e.violatedDirective));`)
	p.MustNavigate(server.URL + "/debug/queues/" + path).MustWaitLoad()
	t.Cleanup(func() { assert.Empty(t, p.MustEval(`() => problems`).Arr()) })
	return tab{p, t, server, via}
}

func (p tab) text(selector string) string {
	return p.MustEval(`(selector) => document.querySelector(selector)?.innerText ?? ""`, selector).Str()
}

func (p tab) await(selector, text string) {
	p.t.Helper()
	queuetest.Await(p.t, selector+" shows "+text, func() bool { return strings.Contains(p.text(selector), text) })
}

// press clicks the first button with this label. The user has seen it in its place for long enough.
func (p tab) press(within, label string) {
	p.t.Helper()
	p.click(within+" :is(button, summary)", label)
}

func (p tab) pressLink(within, label string) {
	p.t.Helper()
	p.click(within+" a", label)
}

// click looks for its element again if a refresh has replaced that. A turn of the wheel tells the page that its user is looking.
func (p tab) click(selector, label string) {
	p.t.Helper()
	queuetest.Await(p.t, label+" is pressed", func() bool {
		element := p.MustElementR(selector, "^"+label)
		_, err := element.Eval(`function () { this.addEventListener("mouseup", () => dispatchEvent(new WheelEvent("wheel"))) }`)
		return err == nil && element.Timeout(5*time.Second).Click("left", 1) == nil
	})
}

func (p tab) lookUp(id string) {
	p.t.Helper()
	p.MustElement("#id").MustSelectAllText().MustInput(id).MustType(input.Enter)
	p.await("#lookup .id", id)
}

// awaitRefresh returns once a refresh that began after the call has been shown.
func (p tab) awaitRefresh() {
	p.t.Helper()
	arrived, release := p.link.hold(http.MethodGet)
	release()
	queuetest.Receive(p.t, arrived)
	queuetest.Receive(p.t, arrived)
}
