package table

// Go has no prefetch instruction, but a tight loop of loads does as well: none
// depends on another, so the CPU waits for all of them at once.

// PrefetchEntries brings the entries in these slots into the CPU's cache.
func (t *Table[T]) PrefetchEntries(slots []Slot) {
	for _, slot := range slots {
		e := t.At(slot)
		t.prefetched += len(e.ID) + int(e.Next)
	}
}

// PrefetchIndex brings in what deleting these entries reads besides: their ids
// and their part of the index.
func (t *Table[T]) PrefetchIndex(slots []Slot) {
	for _, slot := range slots {
		if id := t.At(slot).ID; id != "" {
			t.prefetched += int(id[0])
		}
	}
	var hashes [32]uint64
	for len(slots) > 0 {
		batch := slots[:min(len(slots), len(hashes))]
		slots = slots[len(batch):]
		for i, slot := range batch {
			hashes[i] = t.hash(t.At(slot).ID)
		}
		for _, hash := range hashes[:len(batch)] {
			s := t.index.shardOf(hash)
			t.prefetched += int(s.words[s.home(newWord(hash, 0))])
		}
	}
}
