package sqlitestore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/delayqueue/delayqueue/internal/store"
)

// exchangeWithLessRoom does what it can on a full database, where successes make room and
// all else may need some. It stores retries without their errors' texts. First it claims fewer items, or none. If that is not enough, it
// takes back no lease and blocks the outcomes that are no successes, so that the engine sends
// them again. It tries one of those at random, so that a large one holds up no small one.
func (r *consumer) exchangeWithLessRoom(ctx context.Context, request store.Request, full error) (answer store.Answer, err error) {
	var needy []store.Lease
	request.Outcomes = slices.Clone(request.Outcomes)
	for i, o := range request.Outcomes {
		request.Outcomes[i].LastError = ""
		if o.Kind != store.Succeed && !slices.Contains(needy, o.Lease) {
			needy = append(needy, o.Lease)
		}
	}
	rand.Shuffle(len(needy), func(i, j int) { needy[i], needy[j] = needy[j], needy[i] })

	wanted, takesBack := request.Wanted, !request.TakeBackUpTo.IsZero()
	for _, blocked := range [][]store.Lease{nil, needy[min(1, len(needy)):], needy} {
		for request.Wanted = wanted; ; request.Wanted /= 2 {
			if answer, err = r.tryExchange(ctx, &request, blocked); !isFull(err) || request.Wanted == 0 {
				break
			}
		}
		if !isFull(err) {
			break
		}
		request.TakeBackUpTo = time.Time{}
	}
	if err != nil {
		return answer, err
	}

	// The engine is to poll for what was left undone, and not to spin.
	answer.PassedOver = true
	if request.Wanted == 0 {
		answer.NextDue = time.Time{}
	}
	if takesBack && request.TakeBackUpTo.IsZero() {
		answer.NextLapse = time.Time{}
	}
	if time.Since(r.warnedOfRoomAt) > time.Minute {
		r.warnedOfRoomAt = time.Now()
		r.log.Warn("sqlitequeue: due items or the results of attempts have to wait for room", "error", full)
	}
	return answer, nil
}
