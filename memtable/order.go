package memtable

import (
	"slices"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// Sort moves the rows of m into the result and leaves m empty. Of the rows of one
// key, the last wins whose sequence value is at least that of the winner before
// it. A delete below horizon, which is NULL or fits the sequence column, holds
// back nothing.
func (m *Memtable) Sort(horizon column.Value) *Sorted {
	s, _ := m.SortWith(SortOptions{Horizon: horizon})
	return s
}

// SortOptions adjust [Memtable.SortWith]. The zero value works.
type SortOptions struct {
	// Horizon is that of [Memtable.Sort].
	Horizon column.Value
	// Groups, unless nil, has the group of each row in arrival order, such as its bucket in a table.
	// All the rows of a key must be in one group. It is borrowed.
	Groups []uint16
	// Each, unless nil, calls job once with each number below jobs, on as many goroutines as it likes,
	// and returns when all calls have. The result of the sort does not depend on it.
	Each func(jobs int, job func(i int))
}

// SortWith is [Memtable.Sort] with options. The keys of the result are ordered by group, and within a
// group as Sort orders them. keys[g] is the number of keys in group g, and the slice ends with the
// last group that has any. Without groups, all keys are in group 0.
func (m *Memtable) SortWith(opts SortOptions) (_ *Sorted, keys []int) {
	s := m.take(opts.Horizon)
	if s.rows.Len() == 0 {
		return s, nil
	}
	c := crew{opts.Each}
	inOrder := strictlyAscending(&s.rows.keys)
	if inOrder && opts.Groups == nil {
		return s, []int{s.Len()}
	}

	items := itemsOf(c, &s.rows.keys, s.rows.Len())
	defer func() { bufpool.Put(items) }()
	if !inOrder {
		sortItems(c, &s.rows.keys, items)
	}
	if opts.Groups != nil {
		items, keys = dealByGroup(items, opts.Groups)
	}
	s.reorder(c, items)
	s.findRepeats(c, items)
	if opts.Groups == nil {
		keys = []int{s.Len()}
	}
	return s, keys
}

// take moves the rows of m into a Sorted that is still in arrival order.
func (m *Memtable) take(horizon column.Value) *Sorted {
	m.blocks.Seal()
	s := &Sorted{rows: *m}
	*m = *New(m.schema)
	if at := m.schema.Sequence(); at >= 0 {
		s.horizon = keycodec.Sequence(m.schema.Field(at).Type, horizon)
	}
	return s
}

// dealByGroup consumes items, and returns them by group, with the number of keys in each. It keeps
// their order within a group, and so also leaves every repeat behind the item that it repeats.
func dealByGroup(items []item, groups []uint16) (grouped []item, keys []int) {
	defer bufpool.Put(items)
	keys = make([]int, int(slices.Max(groups))+1)
	next := make([]int, len(keys)+1)
	for _, group := range groups {
		next[int(group)+1]++
	}
	for group := range keys {
		next[group+1] += next[group]
	}
	grouped = bufpool.Get[item](len(items))
	for _, it := range items {
		group := groups[it.row]
		grouped[next[group]] = it
		next[group]++
		if !it.repeats {
			keys[group]++
		}
	}
	return grouped, keys
}

// reorder puts what is known of each row in the order of items. The values stay where they are.
func (s *Sorted) reorder(c crew, items []item) {
	keys := &s.rows.keys
	order := bufpool.Get[uint32](len(items))
	picks := bufpool.Get[column.Pick](len(items))
	defer bufpool.Put(order)
	c.eachPart(len(items), func(_, from, to int) {
		for i := from; i < to; i++ {
			order[i] = items[i].row
			picks[i] = s.rows.picks[items[i].row]
		}
		// A key that is a number is all in its item, which spares a cache miss.
		if keys.AreNumbers() {
			for i := from; i < to; i++ {
				keys.SetNumber(i, items[i].word)
			}
		}
	})
	bufpool.Put(s.rows.picks)
	s.rows.picks = picks
	each := func(rows int, job func(from, to int)) {
		c.eachPart(rows, func(_, from, to int) { job(from, to) })
	}
	if !keys.AreNumbers() {
		keys.Reorder(order, each)
	}
	s.rows.sequences.Reorder(order, each)
	s.reorderPartial(order)
}

// findRepeats notes, if any key repeats, where the rows of each start and which of them wins.
func (s *Sorted) findRepeats(c crew, items []item) {
	firstKeys := make([]int, parts(len(items))+1) // of each part, once they are added up
	c.eachPart(len(items), func(part, from, to int) {
		keys := 0
		for _, it := range items[from:to] {
			if !it.repeats {
				keys++
			}
		}
		firstKeys[part+1] = keys
	})
	for part := range len(firstKeys) - 1 {
		firstKeys[part+1] += firstKeys[part]
	}
	keys := firstKeys[len(firstKeys)-1]
	if keys == len(items) {
		return
	}

	s.starts = bufpool.Get[uint32](keys + 1)
	s.starts[keys] = uint32(len(items))
	c.eachPart(len(items), func(part, from, to int) {
		key := firstKeys[part]
		for row := from; row < to; row++ {
			if !items[row].repeats {
				s.starts[key] = uint32(row)
				key++
			}
		}
	})
	s.dropOverwritten()
	if s.rows.sequences.Len() == 0 {
		return
	}
	s.winners = bufpool.Get[uint32](keys)
	c.eachPart(keys, func(_, from, to int) {
		var steps []Step
		for key := from; key < to; key++ {
			steps, s.winners[key] = s.fold(steps[:0], key)
		}
	})
}
