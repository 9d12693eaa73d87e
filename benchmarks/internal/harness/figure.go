package harness

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// Unit says what a figure counts. Lower is better, except for PerSecond.
type Unit int

// The units.
const (
	Nanoseconds Unit = iota
	Bytes
	Count
	PerSecond
)

// Figure is one result of one round.
type Figure struct {
	Label string
	Value float64
	Unit  Unit
}

// Figure returns a figure in this unit.
func (u Unit) Figure(label string, value float64) Figure { return Figure{label, value, u} }

// Time returns a figure for a duration.
func Time(label string, d time.Duration) Figure { return Nanoseconds.Figure(label, float64(d)) }

// Format writes a value with its unit, as in "1.63 µs".
func (u Unit) Format(value float64) string {
	switch u {
	case Nanoseconds:
		return scaled(value, "ns", "µs", "ms", "s")
	case Bytes:
		return scaled(value, "B", "kB", "MB", "GB")
	case PerSecond:
		return fmt.Sprintf("%.0f/s", value)
	}
	return threeDigits(value)
}

// scaled picks the first name that keeps the number below 1000. Each name stands
// for 1000 of the one before.
func scaled(value float64, names ...string) string {
	for len(names) > 1 && math.Abs(value) >= 999.5 {
		value, names = value/1000, names[1:]
	}
	return threeDigits(value) + " " + names[0]
}

func threeDigits(value float64) string {
	switch size := math.Abs(value); {
	case size >= 99.95 || size == 0:
		return fmt.Sprintf("%.0f", value)
	case size >= 9.995:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

// Percentile sorts the values, and returns the least one that p percent of them do not exceed.
func Percentile[V cmp.Ordered](values []V, p int) V {
	slices.Sort(values)
	return values[(len(values)*p+99)/100-1]
}
