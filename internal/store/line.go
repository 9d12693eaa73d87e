package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// SetupTimeout bounds connecting a [Line], and each change of its channels.
const SetupTimeout = 30 * time.Second

// Line is a connection on which a server announces due times. One goroutine uses it, and closes
// it after any error.
type Line interface {
	// Subscribe and Unsubscribe return once the server has confirmed the change.
	Subscribe(ctx context.Context, channel string) error
	Unsubscribe(ctx context.Context, channel string) error

	// Receive passes on announcements until the connection fails, or until ctx ends, which
	// is no error. It sends no pings: TCP keep-alive finds a dead connection, and polling covers
	// the meantime.
	Receive(ctx context.Context) error

	Close()
}

// Subscriber is a consumer that listens on a channel.
type Subscriber struct {
	Channel string

	// Dial makes the line, if there is none yet. The line passes all that it hears to announce.
	Dial func(ctx context.Context, announce func(channel, payload string)) (Line, error)

	// Hear gets each payload. It first gets an empty one, in place of those that came too early.
	Hear func(payload string)
}

// Lines lets all subscribers with one key share one [Line]. The zero Lines is ready for use.
type Lines[K comparable] struct {
	mu    sync.Mutex
	byKey map[K]*sharedLine
}

// sharedLine is one Line from its dialing to its end.
type sharedLine struct {
	hangUp context.CancelFunc
	ended  chan struct{} // closed once the line is closed

	// Lines.mu guards these, until ended is closed.
	subscribers []*subscription
	interrupt   context.CancelFunc // has the line's goroutine look at the subscribers again
	err         error
	refused     string // the channel whose subscribing or unsubscribing failed, if that ended the line
}

type subscription struct {
	Subscriber
	stands bool
}

// Listen passes announcements to s until ctx ends or the line fails. It reports whether the
// subscription ever stood. If it is the last on its line, it returns once that is closed.
func (ls *Lines[K]) Listen(ctx context.Context, key K, s Subscriber) (stood bool, err error) {
	for {
		own := &subscription{Subscriber: s}
		l := ls.join(ctx, key, own)
		select {
		case <-ctx.Done():
			ls.leave(key, l, own)
			return false, ctx.Err()
		case <-l.ended:
		}
		if l.refused == "" || l.refused == s.Channel { // or the trouble was another queue's
			return own.stands, l.err
		}
	}
}

func (ls *Lines[K]) join(ctx context.Context, key K, s *subscription) *sharedLine {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[key]
	if l == nil {
		l = &sharedLine{ended: make(chan struct{}), interrupt: func() {}}
		ctx, l.hangUp = context.WithCancel(context.WithoutCancel(ctx))
		if ls.byKey == nil {
			ls.byKey = make(map[K]*sharedLine)
		}
		ls.byKey[key] = l
		go func() {
			defer close(l.ended)
			defer l.hangUp()
			refused, err := ls.serve(ctx, l, &s.Subscriber)
			ls.mu.Lock()
			defer ls.mu.Unlock()
			l.refused, l.err = refused, err
			ls.forgetLocked(key, l)
		}()
	}
	l.subscribers = append(l.subscribers, s)
	l.interrupt()
	return l
}

func (ls *Lines[K]) leave(key K, l *sharedLine, s *subscription) {
	ls.mu.Lock()
	l.subscribers = slices.DeleteFunc(l.subscribers, func(other *subscription) bool { return other == s })
	wasLast := len(l.subscribers) == 0
	if l.interrupt(); wasLast {
		ls.forgetLocked(key, l)
		l.hangUp()
	}
	ls.mu.Unlock()
	if wasLast {
		<-l.ended
	}
}

func (ls *Lines[K]) forgetLocked(key K, l *sharedLine) {
	if ls.byKey[key] == l {
		delete(ls.byKey, key)
	}
}

// serve dials the line, and keeps it on the channels of its subscribers until it fails or ctx ends.
func (ls *Lines[K]) serve(ctx context.Context, l *sharedLine, first *Subscriber) (refused string, err error) {
	dialing, endDial := context.WithTimeout(ctx, SetupTimeout)
	line, err := first.Dial(dialing, func(channel, payload string) {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		for _, s := range l.subscribers {
			if s.Channel == channel {
				s.Hear(payload)
			}
		}
	})
	if endDial(); err != nil {
		return "", err
	}
	defer line.Close()

	for heard := map[string]bool{}; err == nil; {
		unchanged, interrupt := context.WithCancel(ctx)
		ls.mu.Lock()
		subscribers := slices.Clone(l.subscribers)
		l.interrupt = interrupt
		ls.mu.Unlock()
		if refused, err = tune(ctx, line, heard, subscribers); err == nil {
			err = cmp.Or(line.Receive(unchanged), ctx.Err())
		}
		interrupt()
	}
	return refused, err
}

// tune changes the channels that line hears to those of the subscribers.
func tune(ctx context.Context, line Line, heard map[string]bool, subscribers []*subscription) (refused string, err error) {
	ctx, cancel := context.WithTimeout(ctx, SetupTimeout)
	defer cancel()
	for _, s := range subscribers {
		if !heard[s.Channel] {
			if err := line.Subscribe(ctx, s.Channel); err != nil {
				return s.Channel, err
			}
		}
		if heard[s.Channel] = true; !s.stands {
			s.stands = true
			s.Hear("")
		}
	}
	for channel := range heard {
		if !slices.ContainsFunc(subscribers, func(s *subscription) bool { return s.Channel == channel }) {
			delete(heard, channel)
			if err := line.Unsubscribe(ctx, channel); err != nil {
				return channel, err
			}
		}
	}
	return "", nil
}
