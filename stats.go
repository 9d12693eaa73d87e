package delayqueue

import "time"

// Stats is a queue's state at one instant. It always holds that
//
//	Scheduled = Pending + Running + Succeeded + Replaced + Canceled + Dead
type Stats struct {
	Pending int // items that wait, due or not
	Running int // attempts whose outcome is not recorded yet
	Overrun int // running attempts that are past their timeout

	// Lag is how long the oldest due item has waited to start, or zero.
	Lag time.Duration

	// Items, since the queue was made.
	Scheduled uint64 // accepted by Schedule, ScheduleAt, Add or Restore
	Replaced  uint64 // superseded by an item with the same id
	Canceled  uint64 // removed by Cancel or Clear
	Succeeded uint64 // handled without an error, or taken
	Dead      uint64 // given up on

	// Attempts, since the queue was made.
	Failed  uint64 // ended in an error or a panic
	Retried uint64 // failed, and left the item pending for another
}
