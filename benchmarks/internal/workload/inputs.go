package workload

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// newRand has a fixed seed, so that every contender gets the same input.
func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// makeIDs returns n ids, numbered from first. Each is an allocation of its own,
// as ids that arrive in requests are.
func makeIDs(first, n int) []string {
	ids := make([]string, n)
	text := []byte("order:")
	prefix := len(text)
	for i := range ids {
		text = strconv.AppendInt(text[:prefix], int64(1_000_000+first+i), 10)
		ids[i] = string(text)
	}
	return ids
}

func shuffled(rng *rand.Rand, ids []string) []string {
	ids = slices.Clone(ids)
	rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// picked returns n ids, each drawn at random from all.
func picked(rng *rand.Rand, all []string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = all[rng.IntN(len(all))]
	}
	return ids
}

// delayKind is a way to choose delays. All delays are longer than a workload runs.
type delayKind string

const (
	fixed  delayKind = "fixed"  // 30 minutes
	random delayKind = "random" // 10 to 50 minutes
)

func (k delayKind) draw(rng *rand.Rand, n int) []time.Duration {
	delays := slices.Repeat([]time.Duration{30 * time.Minute}, n)
	if k == random {
		for i := range delays {
			delays[i] = 10*time.Minute + time.Duration(rng.Int64N(int64(40*time.Minute)))
		}
	}
	return delays
}
