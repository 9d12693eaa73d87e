package rules

import (
	"errors"
	"fmt"
	"time"

	"github.com/delayqueue/delayqueue/repeat"
)

// ErrMerged is why a run that has not failed is dead all the same.
var ErrMerged = errors.New("delayqueue: the run did not finish, and cannot come back because Update has made a successor")

// CheckUpdatedID refuses the id of an item that the function of an Update has returned.
func CheckUpdatedID(id, returned string) error {
	if returned != "" && returned != id {
		return fmt.Errorf("%w: Update of %.64q returned an item with the id %.64q; leave ID as it is", ErrInvalidID, id, returned)
	}
	return nil
}

// Plan points at the fields of an Item that say where it stands in its series. This package
// cannot name that type.
type Plan struct {
	Rule                        *repeat.Rule
	DueAt, PlannedAt, ResumesAt *time.Time
	Attempt                     *int
	LastError                   *string
}

// Keep completes what an Update has made of old, unless that names another rule or planned time.
func (p Plan) Keep(old Plan) {
	if !old.Rule.IsZero() && (p.Rule.IsZero() || *p.Rule == *old.Rule && p.PlannedAt.IsZero()) {
		*p.Rule, *p.PlannedAt, *p.ResumesAt = *old.Rule, *old.PlannedAt, *old.ResumesAt
	}
}

// Amends reports whether an Update leaves the times and the rule of a running series as they are.
func (p Plan) Amends(running Plan) bool {
	return *p.Rule == *running.Rule && p.DueAt.Equal(*running.DueAt) && p.PlannedAt.Equal(*running.PlannedAt)
}

// Follow makes p the successor of a running series. The planned time that is running must not
// run twice, so if p still has that, it moves on to the next. A zero PlannedAt stands for DueAt.
func (p Plan) Follow(running Plan, now time.Time) {
	planned := *p.PlannedAt
	if planned.IsZero() {
		planned = *p.DueAt
	}
	if !planned.Equal(*running.PlannedAt) {
		return
	}
	next, _ := Following(*p.Rule, planned, *p.ResumesAt, now)
	*p.PlannedAt, *p.ResumesAt, *p.Attempt, *p.LastError = next, time.Time{}, 1, ""
	if p.DueAt.Equal(*running.DueAt) {
		*p.DueAt = next
	}
}
