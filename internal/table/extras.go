package table

// extras holds the non-zero Extras of one chunk, packed, so that an entry
// without one pays two bytes at most.
//
// Invariant: rank[offset] is i+1 exactly if packed[i].offset is offset, and
// zero for an entry that has no Extra.
type extras struct {
	rank   *[chunkSize]uint16
	packed []ownedExtra
}

type ownedExtra struct {
	Extra
	offset uint16
}

func (x *extras) has(offset uint16) bool { return len(x.packed) > 0 && x.rank[offset] != 0 }

func (x *extras) get(offset uint16) Extra {
	if !x.has(offset) {
		return Extra{}
	}
	return x.packed[x.rank[offset]-1].Extra
}

func (x *extras) set(offset uint16, extra Extra) {
	x.remove(offset)
	if extra == (Extra{}) {
		return
	}
	if x.rank == nil {
		x.rank = new([chunkSize]uint16)
	}
	x.packed = append(x.packed, ownedExtra{extra, offset})
	x.rank[offset] = uint16(len(x.packed))
}

func (x *extras) remove(offset uint16) {
	if x.has(offset) {
		x.fillWithLast(offset)
	}
}

func (x *extras) fillWithLast(offset uint16) {
	rank := x.rank[offset]
	x.rank[offset] = 0
	if last := pop(&x.packed); last.offset != offset {
		x.packed[rank-1] = last
		x.rank[last.offset] = rank
	}
}
