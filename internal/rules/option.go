package rules

import (
	"cmp"
	"time"
)

// Option is the underlying type of the public ItemOption. It is plain data, so
// passing one allocates nothing. The zero Option does nothing.
type Option = struct {
	kind   optionKind
	text   string
	number int64
}

type optionKind uint8

const (
	topicOption optionKind = iota + 1
	priorityOption
	timeoutOption
	ifAbsentOption
)

// WithTopic returns the option that sets Traits.Topic.
func WithTopic(topic string) Option { return Option{kind: topicOption, text: topic} }

// WithPriority returns the option that sets Traits.Priority.
func WithPriority(priority int) Option { return Option{kind: priorityOption, number: int64(priority)} }

// WithTimeout returns the option that sets Traits.Timeout.
func WithTimeout(d time.Duration) Option { return Option{kind: timeoutOption, number: int64(d)} }

// IfAbsent returns the option that sets Settings.IfAbsent.
func IfAbsent() Option { return Option{kind: ifAbsentOption} }

// Traits are the fields of an item beside its id, value and due time.
type Traits struct {
	Topic    string
	Priority int
	Timeout  time.Duration
	Attempt  int
}

// Check refuses traits that no item may have.
func (t Traits) Check() error {
	if err := CheckPriority(t.Priority); err != nil {
		return err
	}
	if err := CheckWait("timeout", t.Timeout); err != nil {
		return err
	}
	return CheckCount("Attempt", t.Attempt)
}

// Or returns t with each zero field taken from fallback.
func (t Traits) Or(fallback Traits) Traits {
	return Traits{
		Topic:    cmp.Or(t.Topic, fallback.Topic),
		Priority: cmp.Or(t.Priority, fallback.Priority),
		Timeout:  cmp.Or(t.Timeout, fallback.Timeout),
		Attempt:  cmp.Or(t.Attempt, fallback.Attempt),
	}
}

// Settings are what a list of options asks for.
type Settings struct {
	Traits
	IfAbsent bool
}

// Resolve folds opts into the settings of a first attempt and checks them.
func Resolve[O ~Option](opts []O) (s Settings, err error) {
	s.Attempt = 1
	s.IfAbsent, err = Apply(opts, &s.Traits)
	return s, err
}

// Apply changes t as opts ask, and checks it. Of two options of one kind, the later wins.
func Apply[O ~Option](opts []O, t *Traits) (ifAbsent bool, err error) {
	for i := range opts {
		switch o := Option(opts[i]); o.kind {
		case topicOption:
			t.Topic = o.text
		case priorityOption:
			t.Priority = int(o.number)
		case timeoutOption:
			t.Timeout = time.Duration(o.number)
		case ifAbsentOption:
			ifAbsent = true
		}
	}
	return ifAbsent, t.Check()
}
