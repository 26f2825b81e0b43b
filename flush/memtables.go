package flush

import (
	"cmp"
	"maps"
	"slices"
)

// memtables is the rows that a load has not begun to flush: one memtable for each partition
// that has any. The buckets of a partition share its memtable, and are told apart only when
// that is flushed. The load's mu guards it.
type memtables struct {
	newBuffer   func() buffer
	byPartition map[string]*openMemtable
	portions    int64 // how many were added, which serves as a clock
}

// An openMemtable is one that still takes rows.
type openMemtable struct {
	partition  string
	rows       buffer
	charge     int64 // what is reserved for the rows and their flush
	bucketRows []int // how many rows each bucket has, up to the last that has any
	hasDeletes bool

	firstPortion, lastPortion int64 // by the clock of memtables
}

// hasRoom reports whether m can take p too.
func (m *openMemtable) hasRoom(p portion, o *Options) bool {
	// A memtable may pass its size by a quarter, so that a block is not left over for the next.
	if m.rows.Size()+p.size > o.MemtableSize+o.MemtableSize/4 {
		return false
	}
	roomInATablet := o.MaxSegmentRows - p.rows.Len()
	if m.rows.Len() <= roomInATablet {
		return true
	}
	// Each bucket becomes a segment of its own, so it is the fullest that counts.
	return len(m.bucketRows) > 0 && slices.Max(m.bucketRows) <= roomInATablet
}

// add borrows p, and returns the memtable that it went to, whose charge the caller raises.
// After an error, that memtable is unfit to be flushed.
func (ms *memtables) add(p portion) (*openMemtable, error) {
	ms.portions++
	m := ms.byPartition[p.partition]
	if m == nil {
		m = &openMemtable{partition: p.partition, rows: ms.newBuffer(), firstPortion: ms.portions}
		ms.byPartition[p.partition] = m
	}
	m.lastPortion = ms.portions
	m.hasDeletes = m.hasDeletes || slices.Contains(p.deletes, true)
	for _, bucket := range p.buckets {
		if missing := int(bucket) + 1 - len(m.bucketRows); missing > 0 {
			m.bucketRows = append(m.bucketRows, make([]int, missing)...)
		}
		m.bucketRows[bucket]++
	}
	return m, m.rows.add(p)
}

// largest returns the memtable with the greatest charge, or nil if there is none.
func (ms *memtables) largest() *openMemtable {
	var largest *openMemtable
	for _, m := range ms.byPartition {
		if largest == nil || m.charge > largest.charge {
			largest = m
		}
	}
	return largest
}

// all returns the memtables, the largest first.
func (ms *memtables) all() []*openMemtable {
	return slices.SortedFunc(maps.Values(ms.byPartition), func(a, b *openMemtable) int {
		return cmp.Or(cmp.Compare(b.charge, a.charge), cmp.Compare(a.partition, b.partition))
	})
}

// leftBehind returns the memtables that took no row in all the time that m took to fill, as
// when rows in time order have moved on to the next month. They would hold their memory to
// the end of the load, and make all later files smaller. Those far smaller than m can stay.
func (ms *memtables) leftBehind(m *openMemtable) []*openMemtable {
	const farSmaller = 16
	var behind []*openMemtable
	for _, other := range ms.byPartition {
		if other.lastPortion < m.firstPortion && other.charge > m.charge/farSmaller {
			behind = append(behind, other)
		}
	}
	return behind
}

// release drops all the rows, and returns their charge.
func (ms *memtables) release() (charge int64) {
	for _, m := range ms.byPartition {
		m.rows.Release()
		charge += m.charge
	}
	clear(ms.byPartition)
	return charge
}
