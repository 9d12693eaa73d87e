package rules

import (
	"errors"
	"runtime/debug"
)

// Crash describes a panic or a runtime.Goexit in user code. A *Crash converts
// to the public *PanicError.
type Crash struct {
	Value any
	Stack []byte
}

var errGoexit = errors.New("runtime.Goexit was called")

// Guard calls fn and, if it panics or calls runtime.Goexit, tells crashed.
// After a panic Guard returns. Nothing can stop a Goexit, so then the calling
// goroutine ends and only its deferred calls can carry on its work.
func Guard(fn func(), crashed func(*Crash)) {
	returned := false
	defer func() {
		if returned {
			return
		}
		value := recover()
		if value == nil {
			value = errGoexit
		}
		crashed(&Crash{Value: value, Stack: debug.Stack()})
	}()
	fn()
	returned = true
}

// Contain calls fn and waits for it. It returns nil if fn returned. Unlike
// Guard it survives a runtime.Goexit, for the price of a goroutine.
func Contain(fn func()) *Crash {
	var crash *Crash
	done := make(chan struct{})
	go func() {
		defer close(done)
		Guard(fn, func(c *Crash) { crash = c })
	}()
	<-done
	return crash
}
