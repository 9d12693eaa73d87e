package contract

import (
	"context"
	"iter"
	"maps"
)

// EveryCall returns a call of each method that talks to the store, apart from Run
// and WaitIdle. The calls expect a pending item "a", and a dead letter with this key.
func EveryCall(ctx context.Context, q Queue, deadKey string) map[string]func() error {
	calls := map[string]func() error{
		"Requeue":    func() error { return q.Requeue(ctx, deadKey) },
		"DeleteDead": func() error { return errorOf(q.DeleteDead(ctx, deadKey)) },
		"Pending":    func() error { return lastErrorOf(q.Pending(ctx)) },
		"Dead":       func() error { return lastErrorOf(q.Dead(ctx)) },
		"DeadLen":    func() error { return errorOf(q.DeadLen(ctx)) },
		"RecentDead": func() error { return errorOf(q.RecentDead(ctx, 1)) },
	}
	maps.Copy(calls, everyClientCall(ctx, q))
	return calls
}

func everyClientCall(ctx context.Context, q Client) map[string]func() error {
	return map[string]func() error{
		"Schedule":     func() error { return q.Schedule(ctx, "new", "", 0) },
		"ScheduleAt":   func() error { return q.ScheduleAt(ctx, "new", "", past) },
		"Add":          func() error { return errorOf(q.Add(ctx, "", 0)) },
		"Repeat":       func() error { return q.Repeat(ctx, "new", "", daily) },
		"Reschedule":   func() error { return q.Reschedule(ctx, "a", 0) },
		"RescheduleAt": func() error { return q.RescheduleAt(ctx, "a", past) },
		"Restore": func() error {
			return q.Restore(ctx, []item{{ID: "b", DueAt: past}, {ID: "a", DueAt: past, Priority: 1}})
		},
		"Cancel":   func() error { return errorOf(q.Cancel(ctx, "a")) },
		"Clear":    func() error { return errorOf(q.Clear(ctx)) },
		"Pause":    func() error { return q.Pause(ctx) },
		"Resume":   func() error { return q.Resume(ctx) },
		"Paused":   func() error { return errorOf(q.Paused(ctx)) },
		"Get":      func() error { _, _, err := q.Get(ctx, "a"); return err },
		"Upcoming": func() error { return errorOf(q.Upcoming(ctx, 1)) },
		"Running":  func() error { return errorOf(q.Running(ctx)) },
		"Len":      func() error { return errorOf(q.Len(ctx)) },
		"Stats":    func() error { return errorOf(q.Stats(ctx)) },
	}
}

func errorOf[V any](_ V, err error) error { return err }

func lastErrorOf[E any](seq iter.Seq2[E, error]) (last error) {
	for _, err := range seq {
		last = err
	}
	return last
}
