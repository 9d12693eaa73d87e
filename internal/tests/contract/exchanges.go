package contract

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue"
	"github.com/delayqueue/delayqueue/internal/store"
)

var exchangeTests = []rawTest{
	aRepeatedExchangeChangesNothing,
	aRepeatedExchangeLeavesOutClaimsThatWereTakenBack,
	onlyLeasesThatEndedByTheLimitAreTakenBack,
	anOutcomeIsStoredBeforeItsLeaseIsTakenBack,
	extendRenewsOnlyLeasesThatStand,
	suspectsTooManyArePassedOverAndKeepTheirPlaces,
	anAnswerSaysWhenToAskAgain,
	laterPagesLeaveOutARetry,
	aSuccessorIsFreedHoweverTheRunEnded,
	anOutcomeAndTheEndOfItsHooksMayShareAnExchange,
	aLeaseIsToldFromAnEarlierOneOfTheSameConsumer,
}

func aRepeatedExchangeChangesNothing(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	r.schedule("done", "claimed", "left")
	request := store.Request{Wanted: 1, Outcomes: []store.Outcome{
		{Lease: r.claim("done")[0], Kind: store.Succeed},
		{Lease: store.Lease{ID: "left", Token: "never given"}, Kind: store.Succeed},
	}}
	first := r.exchange(request)
	require.Equal(t, []bool{true, false}, first.Stored)
	require.Equal(t, []string{"claimed"}, claimedIDs(first))

	for _, request.Wanted = range []int{1, 0} {
		again := r.repeat(request)
		assert.Equal(t, first.Stored, again.Stored)
		assert.Equal(t, first.Claims, again.Claims)
		assert.WithinDuration(t, first.NextLapse, again.NextLapse, 0, "the lease was extended")
	}
	assert.Equal(t, delayqueue.Stats{Scheduled: 3, Succeeded: 1, Running: 1, Pending: 1}, r.stats())

	onlyAnOutcome := store.Request{Outcomes: []store.Outcome{{Lease: leasesOf(first)[0], Kind: store.Succeed}}}
	assert.Equal(t, []bool{true}, r.exchange(onlyAnOutcome).Stored)
	assert.Equal(t, []bool{true}, r.repeat(onlyAnOutcome).Stored)
}

func aRepeatedExchangeLeavesOutClaimsThatWereTakenBack(t *testing.T, newStore rawMaker) {
	w := newRawWorld(t, newStore)
	r, other := w.raw(store.Settings{}), w.raw(store.Settings{})
	r.schedule("taken over", "pending again", "kept")
	r.claim("taken over", "pending again", "kept")
	other.loseLeases("taken over", "pending again")
	other.claim("taken over")
	assert.Equal(t, []string{"kept"}, claimedIDs(r.repeat(store.Request{Wanted: 3})))
}

func onlyLeasesThatEndedByTheLimitAreTakenBack(t *testing.T, newStore rawMaker) {
	w := newRawWorld(t, newStore)
	brief, r := w.raw(store.Settings{Lease: time.Millisecond}), w.raw(store.Settings{})
	r.schedule("lapses", "lasts")
	brief.claim("lapses")
	r.claim("lasts")
	end := r.exchange(store.Request{}).NextLapse
	w.await("the lease has ended", func() bool { return r.exchange(store.Request{}).LeaseNow.After(end) })

	assert.Zero(t, r.exchange(store.Request{}).TakenBack)
	assert.Zero(t, r.exchange(store.Request{TakeBackUpTo: past}).TakenBack)
	assert.Equal(t, 1, r.exchange(store.Request{TakeBackUpTo: future}).TakenBack, "a limit in the future is now")
	assert.Equal(t, 1, r.get("lapses").LostLeases)

	r.apply(store.Write{Kind: store.Reschedule, Item: store.Item{ID: "lapses", DueAt: future}})
	assert.Equal(t, 1, r.get("lapses").LostLeases, "moving an item keeps the count")
}

func anOutcomeIsStoredBeforeItsLeaseIsTakenBack(t *testing.T, newStore rawMaker) {
	w := newRawWorld(t, newStore)
	r := w.raw(store.Settings{})
	r.schedule("succeeds", "is retried")
	leases := r.claim("succeeds", "is retried")
	w.store.ExpireLease("succeeds")
	w.store.ExpireLease("is retried")

	answer := r.exchange(store.Request{TakeBackUpTo: r.exchange(store.Request{}).LeaseNow, Outcomes: []store.Outcome{
		{Lease: leases[0], Kind: store.Succeed},
		{Lease: leases[1], Kind: store.Retry, Attempt: 2, Wait: time.Hour},
	}})
	assert.Equal(t, []bool{true, true}, answer.Stored)
	assert.Zero(t, answer.TakenBack)
	assert.Zero(t, r.get("is retried").LostLeases)
	assert.Equal(t, delayqueue.Stats{Scheduled: 2, Succeeded: 1, Pending: 1, Failed: 1, Retried: 1}, r.stats())
}

func extendRenewsOnlyLeasesThatStand(t *testing.T, newStore rawMaker) {
	w := newRawWorld(t, newStore)
	r, other := w.raw(store.Settings{}), w.raw(store.Settings{})
	r.schedule("taken over", "lapsed", "done")
	leases := r.claim("taken over", "lapsed", "done")
	r.exchange(store.Request{Outcomes: []store.Outcome{{Lease: leases[2], Kind: store.Succeed}}})
	other.loseLeases("taken over")
	other.claim("taken over")
	w.store.ExpireLease("taken over")
	w.store.ExpireLease("lapsed")

	before := r.exchange(store.Request{}).LeaseNow
	assert.Equal(t, []bool{false, true, false}, r.extend(leases...))
	after := r.exchange(store.Request{TakeBackUpTo: before})
	assert.Equal(t, 1, after.TakenBack)
	assert.Equal(t, 2, r.get("taken over").LostLeases)
	assert.WithinRange(t, after.NextLapse, before.Add(time.Hour), after.LeaseNow.Add(time.Hour))
}

func suspectsTooManyArePassedOverAndKeepTheirPlaces(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	r.schedule("lost twice", "first")
	large := scheduleAt("second", past) // which must not use up the call
	large.Item.Value = make([]byte, store.MaxBytes)
	r.apply(large)
	r.schedule("third")
	r.claim("lost twice", "first")
	r.claim("second")
	r.claim("third")
	r.loseLeases("lost twice")
	r.claim("lost twice")
	r.loseLeases("lost twice", "first", "third")
	r.loseLeases("second")
	r.schedule("healthy", "left")
	r.apply(scheduleAt("not due", future))

	answer := r.exchange(store.Request{Wanted: 3, SuspectAt: 1, SuspectsWanted: 1})
	assert.Equal(t, []string{"lost twice", "first", "healthy"}, claimedIDs(answer))
	assert.True(t, answer.PassedOver)

	answer = r.exchange(store.Request{Wanted: 3, SuspectAt: 1})
	assert.Equal(t, []string{"left"}, claimedIDs(answer))
	assert.True(t, answer.PassedOver)
	assert.WithinDuration(t, future, answer.NextDue, 0, "what is passed over is no reason to ask again")

	r.claim("second")
	answer = r.exchange(store.Request{Wanted: 3, SuspectAt: 1, SuspectsWanted: 1})
	assert.Equal(t, []string{"third"}, claimedIDs(answer))
	assert.False(t, answer.PassedOver)
}

func anAnswerSaysWhenToAskAgain(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	ask := func() store.Answer { return r.exchange(store.Request{Wanted: 1}) }
	answer := ask()
	assert.Zero(t, answer.NextDue)
	assert.Zero(t, answer.NextLapse)

	for i, priority := range []int{0, 1, -1} {
		write := scheduleAt("a", future.Add(-time.Duration(i)*time.Minute))
		write.Item.Priority = priority
		r.apply(write)
		assert.WithinDuration(t, write.Item.DueAt, ask().NextDue, 0, "priority %d", priority)
	}

	r.schedule("claimed", "due")
	answer = ask()
	assert.WithinDuration(t, answer.LeaseNow.Add(time.Hour), answer.NextLapse, 0)
	assert.NotZero(t, answer.NextDue)
	assert.False(t, answer.NextDue.After(answer.Now), "more is due")

	r.apply(writeTo(store.Pause, ""))
	answer = ask()
	assert.Empty(t, answer.Claims)
	assert.Zero(t, answer.NextDue)
	assert.NotZero(t, answer.NextLapse)
}

func aSuccessorIsFreedHoweverTheRunEnded(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	r.schedule("a")
	lease := r.claim("a")[0]
	for _, kind := range []store.OutcomeKind{store.Succeed, store.Retry, store.Snooze, store.Fail, store.Reject, store.HandBack} {
		for _, before := range [][]store.Write{nil, {writeTo(store.Cancel, "a")}, {writeTo(store.Clear, "")}} {
			r.apply(before...)
			r.schedule("a")
			require.Empty(t, r.exchange(store.Request{Wanted: 1}).Claims)
			r.exchange(store.Request{Outcomes: []store.Outcome{{Lease: lease, Kind: kind, Attempt: 2, Wait: time.Hour}}})
			lease = r.claim("a")[0]
		}
	}
}

// A consumer that stops does not wait for an outcome to be stored before it frees the id.
func anOutcomeAndTheEndOfItsHooksMayShareAnExchange(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	r.schedule("a")
	lease := r.claim("a")[0]
	answer := r.exchange(store.Request{Wanted: 1, Outcomes: []store.Outcome{
		{Lease: lease, Kind: store.Retry, Attempt: 2, KeepLease: true},
		{Lease: lease, Kind: store.HandBack},
	}})
	require.Len(t, answer.Claims, 1)
	assert.Equal(t, 2, answer.Claims[0].Item.Attempt)
	assert.Equal(t, delayqueue.Stats{Scheduled: 1, Running: 1, Failed: 1, Retried: 1}, r.stats())
}

func aLeaseIsToldFromAnEarlierOneOfTheSameConsumer(t *testing.T, newStore rawMaker) {
	r := newRawWorld(t, newStore).raw(store.Settings{})
	r.schedule("a")
	earlier := r.claim("a")[0]
	r.loseLeases("a")
	assert.Equal(t, []bool{false, true}, r.extend(earlier, r.claim("a")[0]))
}

func laterPagesLeaveOutARetry(t *testing.T, newStore rawMaker) {
	w := newRawWorld(t, newStore)
	r := w.raw(store.Settings{})
	r.schedule("retried", "first", "second")
	lease := r.claim("retried")[0]

	var ids []string
	for page := (store.Page{Size: 1}); ; {
		items, next, err := r.store.Pending(w.ctx, page)
		require.NoError(t, err)
		for _, it := range items {
			ids = append(ids, it.ID)
		}
		if page.After == "" {
			r.exchange(store.Request{Outcomes: []store.Outcome{{Lease: lease, Kind: store.Retry, Attempt: 2}}})
		}
		if page.After = next; next == "" {
			break
		}
	}
	assert.Equal(t, []string{"first", "second"}, ids)
}
