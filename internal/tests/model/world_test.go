package model

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run this seed alone, and print all its steps if it fails")
	firstSeed = flag.Uint64("from", 1, "the first seed")
	minSteps  = flag.Int("steps", 70_000, "run seed after seed until there have been this many steps")
)

const (
	smallSteps = 400 // per seed that keeps the queue small
	largeEvery = 101 // two seeds in this many grow a large queue
	largeSize  = 5000
	tailSteps  = 40 // how many steps a failure prints without -seed
)

func TestQueueMatchesModel(t *testing.T) {
	defer slog.SetDefault(slog.Default())

	reached := milestones{}
	if *onlySeed != 0 {
		t.Logf("%d steps", runSeed(t, *onlySeed, reached))
		return
	}
	steps, seed := 0, *firstSeed
	for ; steps < *minSteps; seed++ {
		steps += runSeed(t, seed, reached)
	}
	t.Logf("%d steps in seeds %d to %d reached %v", steps, *firstSeed, seed-1, reached)
	for _, name := range expectedMilestones {
		assert.Positive(t, reached[name], "no step reached %q", name)
	}
}

// milestones counts rare situations, to show that the steps still lead to them.
type milestones map[string]int

func (m milestones) note(name string) { m[name]++ }

func (m milestones) noteIf(reached bool, name string) {
	if reached {
		m.note(name)
	}
}

var expectedMilestones = []string{
	"retry", "snooze", "dead", "timeout", "taken", "handover", "clock set back", "large queue",
	"successor during handler", "successor during Backoff", "successor during OnError", "successor during OnDead",
	"Cancel during handler", "Cancel during Backoff", "Cancel during OnError", "Cancel during OnDead",
	"Close during handler", "Close during Backoff", "Close during OnError", "Close during OnDead",
	"crash in Backoff", "crash in OnError", "crash in OnDead",
	"gave up Take", "gave up WaitIdle", "gave up Advance", "gave up Shutdown",
	"line in Options.Logger", "line in slog.Default",

	"start past a full topic", "start past a topic's long backlog", "start beside several full topics",
	"hook held a topic's last slot",

	"start past a topic without allowance", "start at the moment the rate allows", "retry at the moment the rate allows",
	"rate alone holds an item", "rate holds an item of a topic with room", "topic is full although its rate allows",
	"Clear without allowance", "clock set back without allowance", "Advance stops for a rate",

	"Advance done", "Advance done while paused", "Advance stops at a deadline", "Advance stops at a retry",
	"Advance waits after its last move", "Advance meets a stop", "Advance with an ended context",

	"Update adds", "Update stores nothing", "Update crashes", "Update gives another id", "Update on a full queue",
	"Update on a closed queue", "Update of a running id", "Update during hooks", "Update of a successor",
	"Update keeps a place in another topic", "Update keeps a place at another priority", "Update goes behind a tie",
	"Update into a full topic", "Update out of a full topic", "Update after compaction",

	"CancelFunc crashes after a match", "CancelFunc on a closed queue", "CancelFunc of an attempt",
	"CancelFunc of an attempt but not its successor", "CancelFunc of a successor but not its attempt",
	"CancelFunc in a full topic", "CancelFunc forces compaction",

	"Repeat during a run", "Repeat of a series that retries", "a series skips", "a monthly series catches up",
	"a series outlives a dead run", "Update amends a running series", "Update moves the next run of a running series", "a merged run is dead",

	delayqueue.ErrClosed.Error(), delayqueue.ErrFull.Error(), delayqueue.ErrExists.Error(),
	delayqueue.ErrNotFound.Error(), delayqueue.ErrInvalidID.Error(), delayqueue.ErrInvalidDelay.Error(),
	errPriority.Error(), errAttempt.Error(), errNil.Error(), errNoMock.Error(),
}

// world is one seed's queue, model and clock.
type world struct {
	t       *testing.T
	dice    *dice
	mock    *clock.Mock // nil when the queue follows the bubble's clock
	model   *model
	subject *subject

	pull, large bool
	limitTopics bool            // of a large queue; a small one leaves it to the dice
	touched     string          // the id of the latest step
	added       map[string]bool // the ids from Add
	history     []func() string
	reached     milestones
}

// runSeed uses a subtest, whose name gives the seed even if the queue hangs or
// one of its goroutines crashes the process (then only with -v).
func runSeed(t *testing.T, seed uint64, reached milestones) (steps int) {
	if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { steps = runInBubble(t, seed, reached) }) {
		t.FailNow()
	}
	if steps == 0 {
		t.Fatal("-run left out a seed; choose one with -seed")
	}
	return steps
}

func runInBubble(t *testing.T, seed uint64, reached milestones) (steps int) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t:           t,
			dice:        &dice{Rand: rand.New(rand.NewPCG(seed, 0))},
			pull:        seed%4 == 2,
			large:       seed%largeEvery == 49 || seed%largeEvery == 50,
			limitTopics: seed/largeEvery%3 != 1,
			added:       map[string]bool{},
			reached:     reached,
		}
		defer func() { w.end(seed, steps > 0) }()
		if !w.dice.oneIn(4) {
			w.mock = clock.NewMock()
		}
		w.openQueue()
		if w.large {
			w.growAndShrink()
		} else {
			w.staySmall()
		}
		steps = len(w.history)
	})
	return steps
}

func (w *world) openQueue() {
	c, now := w.dice.config(w.pull), time.Now()
	if w.large {
		c.maxPending, c.perTopic = 0, 0
		if w.limitTopics && !w.pull {
			c.perTopic, c.concurrency = pick(w.dice, 1, 1, 3), pick(w.dice, 5, 0)
		}
	}
	w.dice.tagged = c.perTopic > 0 || c.every > 0
	if w.mock != nil {
		now = w.mock.Now()
	}
	w.log("a new queue at %v (mock: %t) with %+v", now.UTC(), w.mock != nil, c)
	s, err := newSubject(w.t, c, w.mock)
	require.NoError(w.t, err)
	w.subject, w.model = s, newModel(c, now.UTC(), w.reached)
}

// log records a step. Its text is only made for a failure.
func (w *world) log(format string, args ...any) {
	w.history = append(w.history, func() string { return fmt.Sprintf(format, args...) })
}

func (w *world) end(seed uint64, finished bool) {
	if !finished {
		first := 0
		if *onlySeed == 0 {
			first = max(0, len(w.history)-tailSteps)
		}
		var text strings.Builder
		for i := first; i < len(w.history); i++ {
			fmt.Fprintf(&text, "%6d  %s\n", i+1, w.history[i]())
		}
		w.t.Logf("seed %d failed at the last of these steps; repeat it with -seed %[1]d\n%s", seed, &text)
	}
	if w.subject != nil {
		assert.NoError(w.t, w.subject.abandon())
	}
}

// mix holds each step as often as its weight.
type mix []func(*world)

func (m mix) with(weight int, step func(*world)) mix {
	for range weight {
		m = append(m, step)
	}
	return m
}

// everything lacks only Clear and stopping, which would cut a large queue short.
func everything() mix {
	return mix{}.
		with(22, (*world).schedule).with(6, (*world).repeat).with(2, (*world).add).with(3, (*world).restoreFew).
		with(5, (*world).reschedule).with(12, (*world).update).
		with(6, (*world).cancelAny).with(5, (*world).cancelSome).
		with(34, (*world).consume).with(11, (*world).moveClock).with(3, (*world).advance).
		with(1, (*world).restoreBurst).
		with(1, (*world).pause).with(4, (*world).resume).
		with(2, (*world).await).with(3, (*world).giveUp)
}

func (w *world) step(steps mix) {
	w.subject.queue = pick[queue](w.dice, w.subject.direct, w.subject.direct, w.subject.viaClient)
	if w.model.closed && w.dice.oneIn(6) {
		w.handOver()
	} else {
		pick(w.dice, steps...)(w)
	}
	w.compare()
}

// staySmall uses few ids and times, so that operations collide.
func (w *world) staySmall() {
	w.dice.ids, w.dice.spread = pick(w.dice, 2, 5, 12, 40), pick(w.dice, 2, 6, 20)
	w.dice.topics = pick(w.dice, 1, 2, 4, 12)
	steps := everything().with(1, (*world).clear).with(w.dice.IntN(4), (*world).stop)
	for range smallSteps {
		w.step(steps)
	}
}

// growAndShrink takes the storage through sorting, growth and compaction.
func (w *world) growAndShrink() {
	w.dice.ids, w.dice.spread = 20*largeSize, pick(w.dice, 300, 5000, 100_000)
	w.dice.topics = pick(w.dice, 3, 40, largeSize)
	w.step(mix{(*world).restoreBacklog})
	growing := everything().with(100, (*world).schedule).with(1, (*world).restoreMany)
	for len(w.model.pending) < largeSize {
		w.step(growing)
	}
	w.reached.note("large queue")
	if w.dice.oneIn(3) {
		w.stop()
		w.compare()
	}
	shrinking := everything().with(300, (*world).cancelPending).with(pick(w.dice, 0, 300), (*world).consume)
	shrinkTo := func(size int) {
		for len(w.model.pending) > size {
			w.step(shrinking)
		}
	}
	shrinkTo(pick(w.dice, largeSize, largeSize/3, largeSize/3))
	w.thinOutTo(pick(w.dice, largeSize/10, largeSize/10, largeSize/50))
	w.compare()
	shrinkTo(20)
	w.staySmall()
}
