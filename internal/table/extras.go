package table

// ownedExtra is an element of a chunk's list of Extras. The list has no gaps and
// no zero Extra, so an entry without one pays nothing.
//
// Invariant: chunk.entries[owner].extra is this element's index in the list, plus one.
type ownedExtra struct {
	Extra
	owner uint16
}

func (c *chunk) extraAt(offset uint16) Extra {
	if place := c.entries[offset].extra; place != 0 {
		return (*c.extras)[place-1].Extra
	}
	return Extra{}
}

func (c *chunk) setExtra(offset uint16, extra Extra) {
	e := &c.entries[offset]
	if e.extra != 0 {
		c.removeExtra(offset)
	}
	if extra == (Extra{}) {
		return
	}
	if c.extras == nil {
		c.extras = new([]ownedExtra)
	}
	*c.extras = append(*c.extras, ownedExtra{extra, offset})
	e.extra = uint16(len(*c.extras))
}

// removeExtra takes the Extra from an entry that has one, and fills the gap with the last.
func (c *chunk) removeExtra(offset uint16) {
	place := c.entries[offset].extra
	c.entries[offset].extra = 0
	if last := pop(c.extras); last.owner != offset {
		(*c.extras)[place-1] = last
		c.entries[last.owner].extra = place
	}
}
