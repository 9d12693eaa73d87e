package store

import "sync"

// Shared keeps one value for each key, for as long as anybody uses it. Queues on one pool or
// client share their further connections through it. The zero Shared is ready for use.
type Shared[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*sharedValue[V]
}

type sharedValue[V any] struct {
	value V
	users int
}

// Use returns the key's value, which the first user makes with open. That must not block. Each
// user calls release once, and the last gets true from it and must close the value.
func (s *Shared[K, V]) Use(key K, open func() V) (value V, release func() (wasLast bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = make(map[K]*sharedValue[V])
	}
	if s.values[key] == nil {
		s.values[key] = &sharedValue[V]{value: open()}
	}
	v := s.values[key]
	v.users++
	return v.value, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if v.users--; v.users == 0 {
			delete(s.values, key)
		}
		return v.users == 0
	}
}
