package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/record"
	"github.com/delayqueue/delayqueue/internal/rules"
	"github.com/delayqueue/delayqueue/internal/store"
)

// layout lists a queue's keys in the order in which lua/open.lua expects them.
var layout = []struct{ name, kind string }{
	{"meta", "hash"}, {"items", "hash"},
	{"due:high", "zset"}, {"due:normal", "zset"}, {"due:low", "zset"}, {"parked", "zset"},
	{"owners", "hash"}, {"receipts", "hash"}, {"receipts:old", "hash"},
	{"dead", "zset"}, {"letters", "hash"},
	{"running", "hash"}, {"leases", "zset"}, {"timeouts", "zset"}, {"amended", "hash"},
	{"topics", "zset"}, {"dead:index", "zset"},
	{"turns", "zset"}, {"slots", "hash"}, {"resting", "zset"}, {"allowances", "zset"},
}

// Store is a [store.Store] on the keys of one queue. It always follows the
// server's clock.
type Store struct {
	client   redis.UniversalClient
	settings store.Settings
	stem     string // how each key starts
	keys     []string
	sender   string // names the receipt of this Store's writes
}

// New does not talk to the server.
func New(client redis.UniversalClient, prefix, name string, settings store.Settings) *Store {
	s := &Store{client: client, settings: settings, stem: prefix + ":{" + name + "}:", sender: rand.Text()}
	for _, key := range layout {
		s.keys = append(s.keys, s.stem+key.name)
	}
	return s
}

// Now implements [store.Store]. A script reaches the cluster node that has the queue.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	micros, err := s.run(ctx, nowScript).Int64()
	return time.UnixMicro(micros), err
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, id string) (store.Item, bool, error) {
	found, err := s.run(ctx, getScript, id).StringSlice()
	if err != nil || len(found) == 0 {
		return store.Item{}, false, err
	}
	return decodeRecord(id, []byte(found[0])), true, nil
}

// Look implements [store.Store].
func (s *Store) Look(ctx context.Context, id string) (store.Snapshot, error) {
	reply, err := s.run(ctx, lookScript, id).StringSlice()
	if err != nil || len(reply) != 3 {
		return store.Snapshot{}, cmp.Or(err, errBadReply)
	}
	state, _ := strconv.Atoi(reply[0])
	return record.State(state).Record().Snapshot(decodeRecord(id, []byte(reply[1])), reply[2]), nil
}

// Pending implements [store.Store].
func (s *Store) Pending(ctx context.Context, page store.Page) ([]store.Item, store.Cursor, error) {
	if !page.Filter.IsEmpty() {
		return parsePage(s.where(ctx, "items", page), decodeRecord)
	}
	return parsePage(s.run(ctx, pagePendingScript, page.Size, string(page.After), page.IncludesLater, page.WithoutValues), decodeRecord)
}

// Dead implements [store.Store].
func (s *Store) Dead(ctx context.Context, page store.Page) ([]store.Letter, store.Cursor, error) {
	if !page.Filter.IsEmpty() {
		return parsePage(s.where(ctx, "letters", page), decodeLetter)
	}
	return parsePage(s.run(ctx, pageDeadScript, page.Size, string(page.After), page.NewestFirst, page.WithoutValues), decodeLetter)
}

// IDs implements [store.Store].
func (s *Store) IDs(ctx context.Context, filter rules.Filter) (ids []string, err error) {
	page := store.Page{Size: store.MaxItems, Filter: filter}
	for more := true; more; more = page.After != "" {
		var found []string
		found, page.After, err = parsePage(s.where(ctx, "ids", page), func(id string, _ []byte) string { return id })
		ids = append(ids, found...)
	}
	return ids, err
}

// where reads a page of what a filter matches. The first filter by topic or by a whole id after an upgrade from
// format 1 builds the index that it needs. If it is interrupted, the next goes on from there.
func (s *Store) where(ctx context.Context, what string, page store.Page) *redis.Cmd {
	for {
		cmd := s.run(ctx, whereScript, page.Size, string(page.After), what, page.Filter.Topic, page.Filter.IDPrefix, page.IsExact, page.IncludesLater, page.WithoutValues)
		if reply, err := cmd.Slice(); err != nil || len(reply) > 0 {
			return cmd
		}
		for more := true; more; more, _ = cmd.Bool() {
			if cmd = s.run(ctx, indexScript); cmd.Err() != nil {
				return cmd
			}
		}
	}
}

// parsePage reads a cursor and then pairs of a name and its data.
func parsePage[E any](cmd *redis.Cmd, decode func(name string, data []byte) E) ([]E, store.Cursor, error) {
	reply, err := cmd.StringSlice()
	if err != nil {
		return nil, "", err
	}
	if len(reply)%2 == 0 {
		return nil, "", errBadReply
	}
	entries := make([]E, 0, len(reply)/2)
	for i := 1; i < len(reply); i += 2 {
		entries = append(entries, decode(reply[i], []byte(reply[i+1])))
	}
	return entries, store.Cursor(reply[0]), nil
}

// Running implements [store.Store]. It lists the ids first, so that no one
// script has to read all the values.
func (s *Store) Running(ctx context.Context, withValues bool) ([]store.RunningItem, error) {
	ids, err := s.run(ctx, runningScript).StringSlice()
	if err != nil {
		return nil, err
	}
	running := make([]store.RunningItem, 0, len(ids))
	for len(ids) > 0 {
		asked := make([]any, min(len(ids), store.MaxItems))
		for i := range asked {
			asked[i] = ids[i]
		}
		reply, err := s.run(ctx, runningScript, append(asked, !withValues)...).StringSlice()
		if err != nil {
			return nil, err
		}
		n := len(reply) / 3
		if n == 0 || n > len(asked) {
			return nil, errBadReply
		}
		for i, id := range ids[:n] {
			if owner, timeUp, record := reply[3*i], reply[3*i+1], reply[3*i+2]; record != "" {
				r := store.RunningItem{Item: decodeRecord(id, []byte(record)), StartedAt: claimTimeOf(owner)}
				if micros, err := strconv.ParseFloat(timeUp, 64); err == nil {
					r.OverrunsAt = time.UnixMicro(int64(micros))
				}
				running = append(running, r)
			}
		}
		ids = ids[n:]
	}
	return running, nil
}

// State implements [store.Store].
func (s *Store) State(ctx context.Context) (store.State, error) {
	n, err := s.run(ctx, statsScript).Int64Slice()
	if err != nil {
		return store.State{}, err
	}
	if len(n) != 13 {
		return store.State{}, errBadReply
	}
	return store.State{
		Stats: delayqueue.Stats{
			Pending: int(n[0]), Running: int(n[1]), Overrun: int(n[2]), Lag: durationOf(n[3]),
			Scheduled: uint64(n[4]), Replaced: uint64(n[5]), Canceled: uint64(n[6]), Succeeded: uint64(n[7]), Dead: uint64(n[8]),
			Failed: uint64(n[9]), Retried: uint64(n[10]),
		},
		DeadLetters: int(n[11]),
		Paused:      n[12] == 1,
	}, nil
}

// Health implements [store.Store].
func (s *Store) Health(ctx context.Context) (store.Health, error) {
	n, err := s.run(ctx, healthScript).Int64Slice()
	if err != nil || len(n) != 5 {
		return store.Health{}, cmp.Or(err, errBadReply)
	}
	health := store.Health{Now: time.UnixMicro(n[0]), Letters: int(n[2]), HasLimits: n[3] == 1, NextStart: time.UnixMicro(n[0] - n[4])}
	if n[1] != 0 {
		health.FailedAt = time.UnixMicro(n[1])
	}
	return health, nil
}

// CheckWrites implements [store.Store].
func (s *Store) CheckWrites(ctx context.Context) error {
	err := s.run(ctx, checkWritesScript).Err()
	if err != nil && redis.IsOOMError(err) {
		return errOutOfMemory
	}
	return err
}
