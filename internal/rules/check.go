package rules

import (
	"errors"
	"fmt"
	"time"
)

const (
	// MaxIDLen is the length of the longest id, in bytes.
	MaxIDLen = 1024

	// MaxWait bounds every delay, timeout and backoff: 100 years, leap days included.
	MaxWait = 36525 * 24 * time.Hour

	// lastUnixSecond catches time.Unix(math.MaxInt64, 0) and the like, which
	// are meant as "never" but overflow and compare as long past.
	lastUnixSecond = 1 << 62
)

// The root package exports these errors under the same names.
var (
	ErrInvalidID    = errors.New("delayqueue: invalid id")
	ErrInvalidDelay = errors.New("delayqueue: invalid delay")
)

// CheckID refuses an id that is empty or too long.
func CheckID(id string) error {
	switch {
	case id == "":
		return fmt.Errorf("%w: it is empty; name the item, or let Add do so", ErrInvalidID)
	case len(id) > MaxIDLen:
		return fmt.Errorf("%w: it has %d bytes; use at most %d", ErrInvalidID, len(id), MaxIDLen)
	}
	return nil
}

// CheckWait refuses a duration outside 0..MaxWait. The error calls it name.
func CheckWait(name string, d time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("%w: %s %v is negative; use zero or more", ErrInvalidDelay, name, d)
	case d > MaxWait:
		return fmt.Errorf("%w: %s %v is too long; use at most 100 years", ErrInvalidDelay, name, d)
	}
	return nil
}

// CheckTime refuses the zero time, and a time more than MaxWait after now on
// the wall clock. Any other past time is valid.
func CheckTime(at, now time.Time) error {
	switch {
	case at.IsZero():
		return fmt.Errorf("%w: the due time is the zero time; set one", ErrInvalidDelay)
	case at.Round(0).Sub(now) > MaxWait, at.Unix() > lastUnixSecond:
		return fmt.Errorf("%w: the due time, Unix second %d, is over 100 years ahead", ErrInvalidDelay, at.Unix())
	}
	return nil
}

// CheckPriority refuses any priority but low (-1), normal (0) and high (1).
func CheckPriority(priority int) error {
	if priority < -1 || priority > 1 {
		return fmt.Errorf("delayqueue: unknown priority %d; use PriorityLow, PriorityNormal or PriorityHigh", priority)
	}
	return nil
}

// CheckCount refuses a negative value for the field with the given name.
func CheckCount(name string, n int) error {
	if n < 0 {
		return fmt.Errorf("delayqueue: %s is %d; use a positive number, or zero for the default", name, n)
	}
	return nil
}

// BadItem says which item of a Restore was refused.
func BadItem(index int, id string, err error) error {
	return fmt.Errorf("%w (Restore item %d, id %.64q)", err, index, id)
}

// ClampWait limits d to 0..MaxWait.
func ClampWait(d time.Duration) time.Duration {
	return min(max(d, 0), MaxWait)
}
