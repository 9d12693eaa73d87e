package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"html/template"
	"net/http"
	"slices"
	"strings"
)

// button is a form for one change. A Question comes before it is sent, and Busy is shown while it is under way.
type button struct {
	Do, Label, Question, Busy string
	Fields                    map[string]string
}

// rowView is a row on a page that may have buttons.
type rowView struct {
	row
	HasButtons bool
}

var pages = template.Must(template.New("").Funcs(template.FuncMap{
	"count": showCount, "plural": plural, "firstLine": firstLine, "lower": strings.ToLower,
	"row": func(r row, v queueView) rowView { return rowView{r, v.ItemButtons()} },
	"button": func(do, label, question, busy string, namesAndValues ...string) button {
		b := button{do, label, question, busy, make(map[string]string)}
		for pair := range slices.Chunk(namesAndValues, 2) {
			b.Fields[pair[0]] = pair[1]
		}
		return b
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
