package flush

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/blocklist"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/memtable"
)

// presorted is the buffer of a load that promises ascending keys. There is nothing to sort
// or fold, so it only checks the promise and holds the blocks. Row n is key n.
type presorted struct {
	order *keyOrder

	blocks    blocklist.List
	writes    []write
	keys      keycodec.Keys
	sequences keycodec.Keys // if the load has a sequence column
	deletes   []bool        // up to the last row that is one
}

// A write is where the rows of one portion lie.
type write struct {
	firstKey uint32
	firstRow column.Pick
}

func newPresorted(order *keyOrder) *presorted {
	return &presorted{order: order, blocks: blocklist.New(order.rules.Given)}
}

func (s *presorted) Len() int           { return s.keys.Len() }
func (s *presorted) Key(key int) []byte { return s.keys.At(key) }

func (s *presorted) inBuckets(*sched.Task, column.Value) []run.Bucket {
	s.blocks.Seal()
	return run.SplitBuckets(s, []int{s.Len()})
}

func (s *presorted) Size() int64 {
	return s.blocks.Size() + s.keys.Size() + s.sequences.Size() + int64(len(s.deletes))
}

// add leaves s unfit to be flushed after an error, which fails the load.
func (s *presorted) add(p portion) error {
	first := s.keys.Len()
	s.keys.Append(keyColumns(p.rows))
	if err := s.order.check(&s.keys, first, p.offset); err != nil {
		return err
	}
	if at := p.rows.Schema().Sequence(); at >= 0 {
		s.sequences.AppendSequences(p.rows.Column(at))
	}
	if slices.Contains(p.deletes, true) {
		s.deletes = append(s.deletes, make([]bool, first-len(s.deletes))...)
		s.deletes = append(s.deletes, p.deletes...)
		if !slices.Contains(p.deletes, false) {
			return nil // deletes alone have no values
		}
	}
	firstRow, err := s.blocks.Add(p.rows)
	s.writes = append(s.writes, write{firstKey: uint32(first), firstRow: firstRow})
	return err
}

func keyColumns(rows block.View) []column.View {
	var cols []column.View
	for _, at := range rows.Schema().Key() {
		cols = append(cols, rows.Column(at))
	}
	return cols
}

func (s *presorted) AppendSteps(dst []memtable.Step, key int) []memtable.Step {
	step := memtable.Step{Rows: 1, Delete: key < len(s.deletes) && s.deletes[key]}
	if s.sequences.Len() > 0 {
		step.Sequence = s.sequences.At(key)
	}
	return append(dst, step)
}

// Select takes ascending keys, none of them a delete.
func (s *presorted) Select(keys []uint32) (run.Selection, error) {
	picks := bufpool.Get[column.Pick](len(keys))
	writes := s.writes
	for i, key := range keys {
		for len(writes) > 1 && writes[1].firstKey <= key {
			writes = writes[1:]
		}
		picks[i] = writes[0].firstRow
		picks[i].Row += key - writes[0].firstKey
	}
	return s.blocks.Select(picks), nil
}

// SelectRows is Select, since row n is key n.
func (s *presorted) SelectRows(rows []uint32) (run.Selection, error) { return s.Select(rows) }

func (s *presorted) Release() {
	s.blocks.Release()
	s.keys.Free()
	s.sequences.Free()
	*s = *newPresorted(s.order)
}

// A keyOrder holds a load to its promise of ascending keys. The load's mu guards it.
type keyOrder struct {
	rules   *resolve.Rules
	lastKey []byte // of the load so far; nil if there is none
}

// check takes the keys from first on. offset is the row of the first in the caller's block.
func (o *keyOrder) check(keys *keycodec.Keys, first, offset int) error {
	last := o.lastKey
	for i := first; i < keys.Len(); i++ {
		key := keys.At(i)
		if (i > first || last != nil) && bytes.Compare(last, key) >= 0 {
			err := fmt.Errorf("the load is declared sorted, but %s follows %s", o.rules.DescribeKey(key), o.rules.DescribeKey(last))
			return &column.ValueError{Column: o.rules.Schema.KeyNames()[0], Row: offset + i - first, Err: err}
		}
		last = key
	}
	o.lastKey = append([]byte{}, last...) // not nil, even if the key is empty
	return nil
}

// skipsMemtables reports whether the load's rows go into a presorted buffer.
func (w *Writer) skipsMemtables() bool {
	return w.opts.Sorted && !w.first.divided && !w.opts.PartialRows
}

// checkOrder holds a sorted load with memtables to its promise. That is about whole blocks, so
// unlike in a presorted buffer it is checked before their rows are split.
func (w *Writer) checkOrder(rows block.View) error {
	if !w.opts.Sorted || w.skipsMemtables() {
		return nil
	}
	var keys keycodec.Keys
	defer keys.Free()
	keys.Append(keyColumns(rows))
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.order.check(&keys, 0, 0)
}
