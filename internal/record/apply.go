package record

// Apply returns the record that op leaves, what it adds to the totals, and its result.
func Apply(old Record, op Op) (Record, Totals, Result) {
	c := change{Record: old}
	var result Result
	switch op.Kind {
	case Schedule:
		result = c.schedule(op)
	case Repeat:
		result = c.repeat(op)
	case Rerun:
		result = c.rerun(op)
	case Update, Edit:
		result = c.update(op)
	case Reschedule:
		result = c.reschedule(op)
	case Cancel:
		result = c.cancel()
	case CancelInTopic:
		if result = NotFound; op.Matches {
			result = c.cancel()
		}
	case Complete:
		result = c.complete(op)
	default:
		result = c.settle(op)
	}
	return c.Record, c.totals, result
}

// change is a record while an operation works on it.
type change struct {
	Record
	totals Totals
}

func (c *change) schedule(op Op) Result {
	switch {
	case op.IfAbsent && (c.Pending != None || c.Run.IsRunning()):
		return Exists
	case op.Full && c.Pending == None && c.Run == NoRun:
		return NoRoom
	case c.Pending != None:
		c.totals.Replaced++
	}
	c.totals.Scheduled++
	c.endRetries(Replaced)
	c.setPending(Written)
	c.ItemOf, c.TimeOf = op.Number, op.Number
	return Done
}

// repeat amends the id's series, if it has the same rule. Otherwise it starts a new one.
func (c *change) repeat(op Op) Result {
	if !op.Matches || op.IfAbsent || c.Pending == None && c.Run != Live {
		return c.schedule(op)
	}
	c.ItemOf = op.Number
	return Done
}

// rerun has a series that is at rest run a dead letter's planned time. If the series has ended,
// the letter's item runs once.
func (c *change) rerun(op Op) Result {
	if !op.Matches || c.Pending == None || c.Run.IsRunning() {
		return c.schedule(op)
	}
	c.TimeOf, c.PlanOf = op.Number, op.Number
	return Done
}

// update stores what the function of an Update has returned, if the id is still as that saw it.
func (c *change) update(op Op) Result {
	switch isUnknown := c.Pending == None && c.Run == NoRun; {
	case isUnknown && !op.IfAbsent, !isUnknown && !op.Matches:
		return Stale
	case c.Pending != None:
		if c.Pending, c.ItemOf = Written, op.Number; op.Kind == Update {
			c.TimeOf = op.Number
		}
	case c.Run == Live && op.Kind == Edit:
		c.ItemOf = op.Number
	case c.Run == Live:
		c.schedule(Op{Number: op.Number})
		c.Run = Merged
	default:
		return c.schedule(Op{Number: op.Number, Full: op.Full})
	}
	return Done
}

func (c *change) reschedule(op Op) Result {
	if c.Pending == None {
		return NotFound
	}
	c.TimeOf = op.Number
	return Done
}

func (c *change) cancel() Result {
	if c.endRetries(Canceled); c.Run == Replaced {
		c.Run = Withdrawn
	}
	if c.Pending == None {
		return NotFound
	}
	c.totals.Canceled++
	c.setPending(None)
	return Done
}

func (c *change) complete(op Op) Result {
	switch {
	case !c.Run.IsRunning():
		return LeaseLost
	case op.InSeries && c.Run.wasCanceled():
		return SeriesCanceled
	}
	c.totals.Succeeded++
	c.planNext(op)
	c.Run = Completed
	return Done
}

func (r Run) wasCanceled() bool { return r == Canceled || r == Withdrawn }

// planNext makes the item of a series pending for its next time, unless the series has ended.
func (c *change) planNext(op Op) {
	if op.InSeries && c.Run == Live {
		c.setPending(Claimed)
		c.TimeOf, c.PlanOf = op.Number, op.Number
		c.totals.Scheduled++
	}
}

// settle stores an outcome. A run that has had one already only gives up its id.
func (c *change) settle(op Op) Result {
	switch {
	case c.Run == NoRun:
		return LeaseLost
	case c.Run == Completed:
		c.Run = NoRun
		return AfterComplete
	case op.AfterRefusal && c.Run.wasCanceled():
		c.totals.Canceled++
		c.Run = NoRun
		return SeriesCanceled
	case c.Run == Merged && op.Kind != Succeed && op.Kind != Fail && op.Kind != Reject:
		c.endRun(op)
		if c.Run = NoRun; op.Kind == Retry || op.Kind == Snooze {
			c.Run = Settled // for OnDead, which the engine could not foresee
		}
		return Buried
	case c.Run.IsRunning():
		c.endRun(op)
	}
	if c.Run = NoRun; op.KeepLease {
		c.Run = Settled
	}
	return Done
}

func (c *change) endRun(op Op) {
	if op.Kind == Retry || op.Kind == Fail {
		c.totals.Failed++
	}
	switch {
	case op.Kind == Succeed:
		c.totals.Succeeded++
		c.planNext(op)
	case op.Kind == Fail, op.Kind == Reject, c.Run == Merged:
		c.totals.Dead++
		c.totals.Letters++
		c.LetterOf = op.Number
		c.planNext(op)
	case c.Run == Canceled:
		c.totals.Canceled++
	case c.Run != Live:
		c.totals.Replaced++
	default:
		c.bringBack(op)
	}
}

// bringBack makes a live run's item pending again. A hand-back gives it its old place.
func (c *change) bringBack(op Op) {
	c.setPending(Claimed)
	c.LostLease = op.Kind == TakeBack
	if op.Kind == Retry || op.Kind == Snooze {
		c.TimeOf = op.Number
	}
	if op.Kind == Retry {
		c.totals.Retried++
	}
}

// endRetries keeps a run's item from coming back. The first reason stands, except that a run which
// was to be dead counts as replaced.
func (c *change) endRetries(reason Run) {
	switch c.Run {
	case Live:
		c.Run = reason
	case Merged:
		c.Run = Replaced
	}
}

// setPending drops the pending item, if there is one, for another or for None.
func (c *change) setPending(source Source) {
	if c.Pending != None {
		c.totals.Pending--
	}
	if source != None {
		c.totals.Pending++
	}
	c.Record = Record{Pending: source, Run: c.Run, LetterOf: c.LetterOf}
}
