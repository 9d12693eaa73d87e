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
	"testing"

	"github.com/go-rod/rod"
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

var browser *rod.Browser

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
		Logger:      slog.New(slog.DiscardHandler),
	}))(t)
}

// tab shows a dashboard that may do everything, under a prefix.
type tab struct {
	*rod.Page
	t      *testing.T
	server *httptest.Server
}

func visit(t *testing.T, path string, queues ...dashboard.Watched) tab {
	page := queuetest.Must(dashboard.New(&dashboard.Options{AllowChanges: true, ShowValues: true}, queues...))(t)
	mux := http.NewServeMux()
	mux.Handle("/debug/queues/", http.StripPrefix("/debug/queues", page))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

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
	return tab{p, t, server}
}

func (p tab) text(selector string) string {
	return p.MustEval(`(selector) => document.querySelector(selector)?.innerText ?? ""`, selector).Str()
}

func (p tab) await(selector, text string) {
	p.t.Helper()
	queuetest.Await(p.t, selector+" shows "+text, func() bool { return strings.Contains(p.text(selector), text) })
}

// press clicks the first button with this label. A refresh may replace the
// button after it was found, and then press looks for it again.
func (p tab) press(within, label string) {
	p.t.Helper()
	queuetest.Await(p.t, label+" is pressed", func() bool {
		return p.MustElementR(within+" :is(button, summary)", "^"+label).Click("left", 1) == nil
	})
}
