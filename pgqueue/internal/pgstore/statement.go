package pgstore

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/delayqueue/delayqueue/internal/record"
)

// The statements are the templates in sql/. In them, $name is a parameter, @items is the table
// delayqueue_items in the queue's schema, and @items_name is its name as a string.
//
//go:embed sql
var sqlFiles embed.FS

var (
	// contentColumns are what a Repeat can amend.
	contentColumns = []string{"priority", "timeout_ns", "topic", "value"}

	// itemColumns are in delayqueue_items and delayqueue_runs, in the order of [scanItem].
	itemColumns = slices.Concat([]string{"due_at", "seq", "attempt", "lost_leases"}, contentColumns, []string{"rule", "planned_at", "resumes_at", "last_error"})
)

func constant[T any](value T) func() T { return func() T { return value } }

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"format": constant(format), "hasFloors": constant(false),

	"items": constant(itemColumns), "contents": constant(contentColumns), "itemColumns": constant(strings.Join(itemColumns, ", ")),
	"excludedItem": constant("excluded." + strings.Join(itemColumns, ", excluded.")),
	"totals":       constant(totalColumns), "totalColumns": constant(record.TotalColumns),
	"runNames": constant("'{" + strings.Join(record.RunNames[1:], ",") + "}'::text[]"),

	"effect": func(field string) string {
		return fmt.Sprintf("$effects[effect + %d]", 1+slices.Index(effectFields, field))
	},
	"effectSize": constant(len(effectFields)), "stateCount": constant(record.StateCount),
	"none": constant(record.None), "live": constant(record.Live), "stored": constant(record.Stored), "claimed": constant(record.Claimed), "written": constant(record.Written),
	"keep": constant(keepRow), "insert": constant(insertRow), "update": constant(updateRow), "delete": constant(deleteRow),
}).ParseFS(sqlFiles, "sql/*.sql"))

// parameters has the names of the parameters of each type. Every use gets a cast, because in
// some of pgx's modes the server sees only a literal.
var parameters = map[string]string{
	"boolean": "true is_large paused is_repeat is_from_now is_clear reads_leases",
	"bigint": "clock time planned_at resumes_at attempt timeout_ns number refused_from letter max_pending max_dead pending_so_far poll lease default_timeout " +
		"oldest every slack suspect_at lapsed_by after_due after_seq newest low high gate id_lock sender_lock sequence_lock fold_lock trim_lock",
	"integer": "priority state operations most_added most_removed most_trimmed most_topics topic_slots wanted suspects_wanted size max_bytes largest_reply",
	"text":    "snapshot queue rule channel sender token run_state longest_wait longest_hold",
	"bytea":   "id topic value last_error expected first_id last_id",

	"boolean[]": "from_now",
	"bigint[]":  "floors times all_planned_at all_resumes_at all_attempt all_timeout_ns lapsed_at",
	"integer[]": "totals totals_if_new effects effects_of bases all_priority",
	"text[]":    "tokens all_rule",
	"bytea[]":   "ids all_topic all_value all_last_error all_expected reasons",
}

func typeOf(parameter string) string {
	for sqlType, names := range parameters {
		if slices.Contains(strings.Fields(names), parameter) {
			return sqlType
		}
	}
	panic("pgstore: no type for $" + parameter)
}

// variant says which parts of a template a call needs. Parts that do nothing still cost time.
type variant struct {
	Numbered, SharesGate, QueuesForID, Signs, InTx, NewestFirst bool
	ByTopic, ByPrefix                                           bool // how a read finds what its filter matches
	WithoutValues                                               bool

	Draws      bool // sequence numbers
	Schedules  bool
	Replaces   bool
	Settles    bool // there are outcomes
	Fails      bool // some outcome may bring its item back or bury it
	Series     bool // some operation brings a rule, a planned time or a last error
	Compares   bool // some operation expects something of its id
	KeepsPlace bool // the item that is written has the sequence number of the one before
	Amends     bool // a series
	Deletes    bool // the id's row
	Empties    bool // the pending item out of the id's row

	HasFloors bool // see floors.go
	HasLimits bool // the consumer has limits on each topic
	Limited   bool // by MaxPending
	InOrder   bool // if one write is blocked, none may be made
	Requeues  bool
}

// Guarded reports whether a write has a condition for all its changes.
func (v variant) Guarded() bool { return v.Limited || v.InOrder || v.Requeues }

// statement is a variant of a template.
type statement struct {
	name string
	variant
}

// args has the values of parameters, by name. Those of the Store itself need not be given.
type args map[string]any

type rendered struct {
	text       string
	parameters []string
}

// bind returns a statement's text and arguments.
func (s *Store) bind(st statement, given args) (string, []any) {
	s.renderMu.Lock()
	r, ok := s.rendered[st]
	if !ok {
		r = render(st, s.Schema)
		s.rendered[st] = r
	}
	s.renderMu.Unlock()

	values := make([]any, len(r.parameters))
	for i, name := range r.parameters {
		if values[i], ok = given[name]; !ok {
			values[i] = s.ownArgs[name]
		}
	}
	return r.text, values
}

var (
	commentOrSpace = regexp.MustCompile(`(--.*|\s)+`)
	placeholder    = regexp.MustCompile(`[$@][a-z_]+`)
)

// render puts the schema into every name, because a user's search path may not lead there.
func render(st statement, schema string) (r rendered) {
	var text strings.Builder
	own := template.Must(templates.Clone()).Funcs(template.FuncMap{"hasFloors": constant(st.HasFloors)}) // for parts that get no variant
	if err := own.ExecuteTemplate(&text, st.name, st.variant); err != nil {
		panic(err) // a mistake in sql/
	}
	prefix := pgx.Identifier{schema}.Sanitize() + ".delayqueue_"
	r.text = "/* delayqueue: " + st.name + " */" + placeholder.ReplaceAllStringFunc(commentOrSpace.ReplaceAllString(text.String(), " "), func(word string) string {
		switch name := word[1:]; {
		case word[0] == '@' && strings.HasSuffix(name, "_name"):
			return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(prefix) + strings.TrimSuffix(name, "_name") + "'"
		case word[0] == '@':
			return prefix + name
		default:
			if !slices.Contains(r.parameters, name) {
				r.parameters = append(r.parameters, name)
			}
			return fmt.Sprintf("($%d::%s)", 1+slices.Index(r.parameters, name), typeOf(name))
		}
	})
	return r
}
