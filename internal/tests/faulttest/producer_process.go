//go:build unix

package faulttest

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

var errProducerKilled = errors.New("the producer was killed before it answered")

// producerProcess is a process that makes the writes which the test sends it.
type producerProcess struct {
	process
	replaced chan struct{} // closed once it is dead and another has taken its place

	sendMu sync.Mutex // guards orders; not mu, as a full pipe must not hold up the answers

	mu      sync.Mutex
	writes  int
	waiting map[int]chan child.Answer
}

// startProducer returns once the process has reached the store.
func startProducer(t *testing.T, address string) *producerProcess {
	ready := make(chan child.Answer, 1)
	p := &producerProcess{replaced: make(chan struct{}), waiting: map[int]chan child.Answer{0: ready}}
	start(t, &p.process, child.Config{Address: address, Producer: true}, p.note)
	queuetest.Receive(t, ready)
	return p
}

func (p *producerProcess) note(answer child.Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting[answer.Number] <- answer
	delete(p.waiting, answer.Number)
}

func (p *producerProcess) unanswered() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting)
}

// write fails only once a killed process has been replaced. By then the store has
// dealt with all that the dead one sent, so that cannot overtake a later write.
func (p *producerProcess) write(ctx context.Context, w child.Write) (canceled bool, err error) {
	answered := make(chan child.Answer, 1)
	p.mu.Lock()
	p.writes++
	w.Number = p.writes
	p.waiting[w.Number] = answered
	p.mu.Unlock()

	p.sendMu.Lock()
	_ = p.orders.Encode(w) // it may have been killed
	p.sendMu.Unlock()

	select {
	case answer := <-answered:
		if answer.Error != "" {
			return false, errors.New(answer.Error)
		}
		return answer.Canceled, nil
	case <-p.replaced:
		return false, errProducerKilled
	case <-ctx.Done():
		return false, ctx.Err()
	}
}
