package memtable

import (
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/columnset"
)

// ColumnSet holds positions in a memtable's schema. It is immutable, equal sets compare equal with
// ==, and the zero value is empty.
type ColumnSet = columnset.Set

// ColumnSetOf returns the set of these positions, none of which is negative.
func ColumnSetOf(columns ...int) ColumnSet { return columnset.Of(columns...) }

// A partialRow is what a memtable of partial rows knows of a row besides its values.
type partialRow struct {
	columns ColumnSet // that it sets; none if it is a delete
	carries bool      // it lacks the sequence column
}

const partialRowBytes = 24

// ApplyPartial is [Memtable.Apply] for rows that each name their own columns: row i has columns[i],
// the key among them, and its other values in b count for nothing. A row that lacks the sequence
// column always applies. It borrows columns too. A memtable takes its rows from either Apply or
// ApplyPartial, not both.
//
// Several rows of a key may then contribute to its new row, so their steps say which columns each
// one sets, and [Sorted.SelectRows] reads them.
func (m *Memtable) ApplyPartial(b block.View, deletes []bool, columns []ColumnSet) error {
	if len(columns) != b.Len() {
		return fmt.Errorf("%d sets of columns were given for %d rows", len(columns), b.Len())
	}
	if len(m.partial) != m.Len() {
		return errMixedRows
	}
	key := columnset.Of(m.schema.Key()...)
	for row, set := range columns {
		if (row == 0 || set != columns[row-1]) && columnset.Common(set, key) != key {
			return fmt.Errorf("row %d lacks a column of the key", row)
		}
	}
	if err := m.add(b, deletes); err != nil {
		return err
	}
	sequence := m.schema.Sequence()
	for row, set := range columns {
		p := partialRow{columns: set, carries: sequence >= 0 && !set.Has(sequence)}
		if deletes != nil && deletes[row] {
			p.columns = ColumnSet{}
		}
		m.partial = append(m.partial, p)
	}
	return nil
}

// reorderPartial is the part of reorder for partial rows.
func (s *Sorted) reorderPartial(order []uint32) {
	if s.rows.partial == nil {
		return
	}
	reordered := make([]partialRow, len(order))
	for i, row := range order {
		reordered[i] = s.rows.partial[row]
	}
	s.rows.partial = reordered
}

// dropOverwritten takes from each partial row the columns whose values can never count, whatever is
// stored under its key. Those are the ones that a later row sets, if that row applies whenever this
// one does. Most rows of a key that repeats often are left with none, and fold into few steps.
func (s *Sorted) dropOverwritten() {
	if s.rows.partial == nil {
		return
	}
	all := columnset.First(s.rows.schema.Len())
	var rows []uint32
	for key := range len(s.starts) - 1 {
		rows = s.appendNotStale(rows[:0], key)

		// Going back from the last row, gather the columns that later rows overwrite. A row with no
		// sequence value does so always. One with a value is sure to apply after the rows with values
		// just ahead of it, but not after a row without, which applies over any stored value.
		var always, overwritten ColumnSet
		for i := len(rows) - 1; i >= 0; i-- {
			row := &s.rows.partial[rows[i]]
			sets := row.columns
			if s.rows.picks[rows[i]].Source == deleteSource {
				sets = all
			}
			if row.carries {
				overwritten = always
				always = columnset.Union(always, sets)
			}
			row.columns = columnset.Without(row.columns, overwritten)
			overwritten = columnset.Union(overwritten, sets)
		}
	}
}

// appendNotStale appends the rows of a key that no earlier row of the memtable makes stale.
func (s *Sorted) appendNotStale(rows []uint32, key int) []uint32 {
	var last Step
	for row := s.starts[key]; row < s.starts[key+1]; row++ {
		next := s.step(row)
		if !s.makesStale(&last, &next) {
			rows = append(rows, row)
			last = next
		}
	}
	return rows
}

// SelectRows is [Sorted.Select] for the rows that some steps name, of which there is at least one.
// Of each, only the step's Columns count.
func (s *Sorted) SelectRows(rows []uint32) (*Selection, error) {
	picks := bufpool.Get[column.Pick](len(rows))
	for i, row := range rows {
		picks[i] = s.rows.picks[row]
		if picks[i].Source == deleteSource {
			bufpool.Put(picks)
			return nil, fmt.Errorf("row %d is a delete, so it has no values", row)
		}
	}
	return &Selection{s.rows.blocks.Select(picks)}, nil
}
