package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"html/template"
	"net/http"
	"net/url"
	"strings"
)

// This file has what a response shows. The JSON names are part of the API.

type listView struct {
	Queues []summary `json:"queues"`
}

// health is the first of these that applies.
type health string

const (
	down    health = "down"
	paused  health = "paused"
	overrun health = "overrun"
	late    health = "late"
	healthy health = "healthy"
)

type summary struct {
	Name      string     `json:"name"`
	Health    health     `json:"health"`
	Problem   string     `json:"problem,omitempty"` // why it is down
	Paused    bool       `json:"paused"`
	LastError string     `json:"last_error,omitempty"`
	Stats     *statsView `json:"stats,omitempty"`
}

// Link starts with a dot, or a name with a colon would be read as a scheme.
func (s summary) Link() string { return "./" + url.PathEscape(s.Name) }

type statsView struct {
	Pending   int     `json:"pending"`
	Running   int     `json:"running"`
	Overrun   int     `json:"overrun"`
	Lag       seconds `json:"lag_seconds"`
	Scheduled uint64  `json:"scheduled"`
	Replaced  uint64  `json:"replaced"`
	Canceled  uint64  `json:"canceled"`
	Succeeded uint64  `json:"succeeded"`
	Dead      uint64  `json:"dead"`
	Failed    uint64  `json:"failed"`
	Retried   uint64  `json:"retried"`
}

type queueView struct {
	summary
	Result   string  `json:"result,omitempty"` // of the change that was asked for
	Lookup   *lookup `json:"lookup,omitempty"`
	Running  *list   `json:"running,omitempty"`
	Upcoming *list   `json:"upcoming,omitempty"`
	Dead     *list   `json:"dead,omitempty"`

	Failed       bool `json:"-"`
	AllowChanges bool `json:"-"`
}

type lookup struct {
	ID      string `json:"id"`
	Pending *row   `json:"pending,omitempty"`
	Running *row   `json:"running,omitempty"`
	Problem string `json:"problem,omitempty"`
}

type list struct {
	Rows    []row  `json:"items"`
	Total   int    `json:"total,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// row is a pending item, an attempt or a dead letter.
type row struct {
	ID          string  `json:"id"`
	Topic       string  `json:"topic,omitempty"`
	Priority    int     `json:"priority"`
	Attempt     int     `json:"attempt"`
	Due         *moment `json:"due"`
	Rule        string  `json:"rule,omitempty"`
	Planned     *moment `json:"planned,omitempty"`
	Value       string  `json:"value,omitempty"`
	Undecodable bool    `json:"undecodable,omitempty"`

	Started *moment `json:"started,omitempty"`

	Key    string  `json:"key,omitempty"`
	Reason string  `json:"reason,omitempty"`
	Died   *moment `json:"died,omitempty"`
}

type moment struct {
	At      string  `json:"at"`
	FromNow seconds `json:"seconds_from_now"`

	Text string `json:"-"` // for people, to the second
}

// button is a form for one change.
type button struct{ Do, Target, Label, Question string }

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"count":     showCount,
	"firstLine": firstLine,
	"button": func(do, target, label, question string) button {
		return button{do, target, label, question}
	},
}).ParseFS(assets, "assets/*.html"))

func withStoreTimeout(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(r.Context(), storeTimeout)
}

func respond[View listView | queueView](w http.ResponseWriter, r *http.Request, status int, page string, view View) {
	var body bytes.Buffer
	var err error
	if r.URL.Query().Get("format") == "json" || strings.Contains(r.Header.Get("Accept"), "application/json") {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(&body)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(view)
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = pages.ExecuteTemplate(&body, page, view)
	}
	if err != nil {
		http.Error(w, "dashboard: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // it fails only if the client has gone
}
