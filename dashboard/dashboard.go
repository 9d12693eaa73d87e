// Package dashboard is a web page that shows what running queues are doing:
// which needs attention and why, what is running and what is next, and what has died.
//
//	page, err := dashboard.New(nil, dashboard.Watch("orders", q.Client()))
//	mux.Handle("/debug/queues/", http.StripPrefix("/debug/queues", page))
//
// The root lists the queues, and /NAME shows one. With ?format=json, or when a
// request accepts application/json, the same data comes as JSON. On a queue's page the query
// parameter id looks up one id, and topic and prefix filter the lists.
//
// The page has no login, so put it behind your service's own. By default it
// changes nothing and shows no values, but it does show ids, topics and errors.
package dashboard

import (
	"embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// storeTimeout is how long a queue has to answer before it shows as down.
const storeTimeout = 3 * time.Second

const (
	maxNameLen  = 256
	maxFormSize = 64 << 10

	// assetPath can be no queue's, since a name has no slash.
	assetPath = "-/"

	securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed assets
var assets embed.FS

// Options say what the page may do beyond showing. A nil *Options allows nothing.
type Options struct {
	// AllowChanges adds buttons to pause and resume a queue, to cancel an item or run it now,
	// to requeue or delete a dead letter, and to cancel, requeue or delete all that a filter
	// matches. The handler refuses these actions if a browser sends them from another site.
	AllowChanges bool

	// ShowValues shows items' values as JSON, cut at 500 bytes. For an in-process
	// queue it leaves out what is behind a pointer, slice or map, because a handler
	// may be writing there.
	ShowValues bool

	// TrustedOrigins are the origins at which browsers reach the page, such as
	// "http://admin.example:8080". Changes need this only behind a proxy that serves
	// plain HTTP and rewrites the Host header.
	TrustedOrigins []string
}

// New returns the page for the given queues. It works under any prefix that is
// stripped from the request's path. It starts no goroutine that outlives a request.
//
// It refuses a nil queue, a name that is bad or repeated, and a trusted origin that is no origin.
func New(opts *Options, queues ...Watched) (http.Handler, error) {
	if len(queues) == 0 {
		return nil, errors.New("dashboard: there is no queue to show; pass one from Watch")
	}
	s := &site{queues: slices.Clone(queues)}
	if opts != nil {
		s.opts = *opts
	}
	for i, q := range queues {
		switch {
		case q.name == "" || len(q.name) > maxNameLen:
			return nil, fmt.Errorf("dashboard: a queue's name has %d bytes; use 1 to %d", len(q.name), maxNameLen)
		case !isPlain(q.name) || strings.Contains(q.name, "/") || q.name == "." || q.name == "..":
			return nil, fmt.Errorf("dashboard: the name %q does not fit in a path; use printable text without a slash", q.name)
		case s.indexOf(q.name) != i:
			return nil, fmt.Errorf("dashboard: two queues are named %q; give each its own name", q.name)
		case q.queue == nil:
			return nil, fmt.Errorf("dashboard: the queue %q is nil", q.name)
		}
	}
	protection := http.NewCrossOriginProtection()
	for _, origin := range s.opts.TrustedOrigins {
		if err := protection.AddTrustedOrigin(origin); err != nil {
			return nil, fmt.Errorf("dashboard: Options.TrustedOrigins: %w", err)
		}
	}
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprintf("dashboard: the change seems to come from another site; if %.200q is this page's own address, "+
			"add it to Options.TrustedOrigins", r.Header.Get("Origin")), http.StatusForbidden)
	}))
	return protection.Handler(s), nil
}

type site struct {
	opts   Options
	queues []Watched
}

func (s *site) indexOf(name string) int {
	return slices.IndexFunc(s.queues, func(q Watched) bool { return q.name == name })
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", securityPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	name := strings.TrimPrefix(r.URL.Path, "/")
	asset, isAsset := strings.CutPrefix(name, assetPath)
	i := s.indexOf(name)
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	switch {
	case r.Method == http.MethodPost && i >= 0:
		s.serveChange(w, r, s.queues[i])
	case i < 0 && s.indexOf(strings.TrimSuffix(name, "/")) >= 0:
		redirect(w, r, "../"+url.PathEscape(strings.TrimSuffix(name, "/")))
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "dashboard: use GET, or POST to a queue's page", http.StatusMethodNotAllowed)
	case i >= 0:
		s.serveQueue(w, r, s.queues[i], result{status: http.StatusOK})
	case isAsset && slices.Contains([]string{".css", ".js", ".svg"}, path.Ext(asset)) && path.Base(asset) == asset:
		http.ServeFileFS(w, r, assets, "assets/"+asset)
	case name != "":
		http.Error(w, "dashboard: there is no such queue", http.StatusNotFound)
	case asked != "" && !strings.HasSuffix(asked, "/"):
		// The links are relative, so the list's address must end in a slash.
		redirect(w, r, "./"+path.Base(asked)+"/")
	default:
		s.serveList(w, r)
	}
}

// redirect keeps the path relative. http.Redirect would not, and it does not know the prefix that was stripped.
func redirect(w http.ResponseWriter, r *http.Request, to string) {
	query := url.URL{RawQuery: r.URL.RawQuery}
	w.Header().Set("Location", to+query.String())
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// serveList asks the queues side by side, so those that are down cost one timeout in all.
func (s *site) serveList(w http.ResponseWriter, r *http.Request) {
	list := listView{Queues: make([]summary, len(s.queues))}
	var asking sync.WaitGroup
	for i, q := range s.queues {
		asking.Go(func() {
			ctx, cancel := withStoreTimeout(r)
			defer cancel()
			list.Queues[i] = q.queue.summarize(ctx, q.name)
		})
	}
	asking.Wait()
	respond(w, r, http.StatusOK, "list", list)
}

func (s *site) serveQueue(w http.ResponseWriter, r *http.Request, q Watched, changed result) {
	ctx, cancel := withStoreTimeout(r)
	defer cancel()
	view := queueView{
		summary: q.queue.summarize(ctx, q.name), address: addressOf(r.URL.Query()), AllowChanges: s.opts.AllowChanges,
		Result: changed.text, Progress: changed.progress, Failed: changed.status != http.StatusOK,
	}
	if f := view.address.filter; !f.IsEmpty() {
		view.Filter = &filterView{showID(f.Topic), showID(f.IDPrefix)}
	}
	if view.Health != down {
		ctx, cancel := withStoreTimeout(r)
		defer cancel()
		q.queue.fillLists(ctx, &view, s.opts.ShowValues)
	}
	respond(w, r, changed.status, "queue", view)
}
