package store

import (
	"context"
	"log/slog"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/rules"
)

// The engine puts at most MaxItems writes, outcomes or claims into one call, and
// adds no write once the call has MaxBytes. A store should bound what it reads
// and returns in the same way.
const (
	MaxItems = 128
	MaxBytes = 512 << 10

	// MaxRenewals is the most leases in one call of [Consumer.Extend].
	MaxRenewals = 512

	// MaxTrimmed is the most dead letters that one exchange deletes. That is more than it can
	// add, so their number also falls to a MaxDead that was lowered.
	MaxTrimmed = 2 * MaxItems
)

// Driver is what a store's package passes to durable.New.
type Driver struct {
	Package string // starts the engine's errors and log lines, as in "redisqueue"
	Queue   string // the queue's name, for the log
	Place   string // what the log calls the store; "the server" if empty

	// GathersWrites is for a store where a batch costs far more than its writes,
	// as when it waits for a disk. The engine then prefers few, full batches to
	// keeping the store busy.
	GathersWrites bool

	// Open is called once, after the options have passed their checks.
	Open func(Settings) (Store, error)

	// Close, unless it is nil, is called when the queue is closed. Calls to the store may follow.
	Close func()
}

// Settings are the options that concern a store, with defaults filled in.
type Settings struct {
	Clock      clock.Clock   // nil for the store's own
	MaxPending int           // zero for no limit
	MaxDead    int           // older dead letters are deleted; zero for no limit
	Lease      time.Duration // how long a claim or a renewal lasts
	Timeout    time.Duration // for Stats.Overrun, where an item has none; zero for no limit

	// Limits apply to the claims of all consumers together.
	Limits Limits

	// PollInterval is the longest that a consumer goes without an exchange.
	PollInterval time.Duration

	// Unblocked has the engine try again at once whatever an id has blocked. A store calls it
	// when it holds that id for the next call.
	Unblocked func(id string)
}

// Store is one process's access to one queue.
type Store interface {
	// Apply makes the first writes of the batch, at least one, in order. It returns
	// a result for each that it got to, and the engine puts the others into a later
	// batch. After an error, any of the writes may have been made.
	Apply(ctx context.Context, batch Batch) ([]Result, error)

	// Get returns the pending item with this id.
	Get(ctx context.Context, id string) (item Item, found bool, err error)

	// Look returns what an Update needs to know of an id, at one instant.
	Look(ctx context.Context, id string) (Snapshot, error)

	// Pending reads pending items by due time and then in the order of writing.
	// Later pages leave out what was written after the first.
	Pending(ctx context.Context, page Page) (items []Item, next Cursor, err error)

	// Dead reads dead letters in the order of their deaths. Later pages leave
	// out what died after the first.
	Dead(ctx context.Context, page Page) (letters []Letter, next Cursor, err error)

	// IDs lists the ids whose pending item, or else whose live run, matches the filter. It has every
	// id that matched throughout the call, however its item moved, and may have one twice.
	IDs(ctx context.Context, filter rules.Filter) ([]string, error)

	// Running returns, in any order, the items that Stats.Running counts.
	Running(ctx context.Context, withValues bool) ([]RunningItem, error)

	// State returns the queue's state at one instant, whatever its size.
	State(ctx context.Context) (State, error)

	// Health returns what a dashboard needs beside State, at a like cost.
	Health(ctx context.Context) (Health, error)

	// CheckWrites returns the error that a write would meet now, as far as it can tell without changing anything.
	CheckWrites(ctx context.Context) error

	// Now reads the queue's clock.
	Now(ctx context.Context) (time.Time, error)

	// NewConsumer is called for each Run. It does not talk to the store.
	NewConsumer(log *slog.Logger) Consumer
}

// Item is an item as a store sees it, with its value encoded.
type Item struct {
	ID string
	rules.Traits
	DueAt time.Time
	Value []byte // the receiver may keep it

	// Rule is the text of a repeat.Rule, and empty for a single item. ResumesAt is set while a
	// series runs a requeued letter, to the planned time that it goes back to.
	Rule                 string
	PlannedAt, ResumesAt time.Time

	LastError string

	// LostLeases counts the leases lost since the item was last scheduled,
	// retried or snoozed.
	LostLeases int

	// Damage, if not nil, says why the stored item cannot be read. Value then
	// holds whatever may be the value.
	Damage error
}

// Size is what an item counts toward [MaxBytes].
func (it *Item) Size() int { return len(it.ID) + len(it.Topic) + len(it.Value) + len(it.LastError) }

// Snapshot is an id as an Update sees it.
type Snapshot struct {
	Item                 *Item // the pending item, or else a running series as it would come back, or nil
	IsPending, IsRunning bool

	// Version changes whenever the other fields do. It is empty if the store has nothing under the id.
	Version string
}

// RunningItem is an item that some consumer has claimed.
type RunningItem struct {
	Item       Item
	StartedAt  time.Time // zero if the store does not know
	OverrunsAt time.Time // zero without a timeout
}

// Letter is a dead letter.
type Letter struct {
	Key    string
	Item   Item
	Reason string
	At     time.Time

	// Damage, if not nil, says why the stored letter cannot be read. Item.Value
	// then holds its bytes.
	Damage error
}

// State is what a store counts.
type State struct {
	Stats       delayqueue.Stats
	Paused      bool
	DeadLetters int
}

// Health has its times on the queue's clock.
type Health struct {
	Now      time.Time
	FailedAt time.Time // of the latest failed attempt; zero if none is known
	Letters  int

	// If the queue's consumers have limits, NextStart is the earliest time from which those let an item
	// start. It is zero if there is none.
	HasLimits bool
	NextStart time.Time
}

// Cursor is a position that only its store understands. The empty cursor asks
// for the first page, and is returned with the last.
type Cursor string

// Page asks for the entries after a cursor. A store may return fewer than Size,
// or none, before the last page.
type Page struct {
	After       Cursor
	Size        int  // 1 to MaxItems
	NewestFirst bool // only for Dead, without a filter

	// With a Filter that is not empty, entries come in any order. With an IDPrefix, a later page may repeat one.
	Filter  rules.Filter
	IsExact bool // the filter's IDPrefix is a whole id, and no store scans for that

	WithoutValues bool
	IncludesLater bool // the page also has what was written after the first, if that is behind the cursor
}

// LastID returns the highest id that the page's filter matches.
func (p Page) LastID() string {
	if p.IsExact {
		return p.Filter.IDPrefix
	}
	return p.Filter.LastID()
}
