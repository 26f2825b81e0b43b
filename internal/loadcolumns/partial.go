package loadcolumns

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bitmap"
	"github.com/cowseg/cowseg/internal/columnset"
)

// AcceptPartial is Accept for rows that each name their own columns: those of b, less the ones that
// absent marks. It also returns the columns of each row, by their places in the load's own schema.
func (s *Set) AcceptPartial(b block.View, deletes []bool, absent map[string][]bool) (*block.Block, []columnset.Set, error) {
	if err := s.checkDeletes(b, deletes); err != nil {
		return nil, nil, err
	}
	if !s.onlyDeletes(deletes) {
		if err := s.checkNoStranger(b.Schema()); err != nil {
			return nil, nil, err
		}
	}
	columns, err := s.columnsOfRows(b, absent)
	if err != nil {
		return nil, nil, err
	}
	rows, err := b.Conform(s.given)
	if err != nil {
		return nil, nil, err
	}
	if err := s.checkValues(rows.View(), deletes, columns); err != nil {
		rows.Release()
		return nil, nil, err
	}
	return rows, columns, nil
}

var errAbsentKey = errors.New("it is absent, but a partial row needs its whole key")

// An absence is the rows that lack one of the load's columns.
type absence struct {
	column int
	rows   []bool
}

func (s *Set) columnsOfRows(b block.View, absent map[string][]bool) ([]columnset.Set, error) {
	inBlock := make([]byte, bitmap.Bytes(s.given.Len()))
	for i, name := range s.given.Names() {
		has := b.Schema().Index(name) >= 0
		if !has && slices.Contains(s.given.Key(), i) {
			return nil, fmt.Errorf("the block lacks column %q, which is in the key", name)
		}
		bitmap.Set(inBlock, i, has)
	}
	absences, err := s.absences(b.Len(), absent)
	if err != nil {
		return nil, err
	}

	// Neighbours tend to have the same columns, and then share one set.
	columns := make([]columnset.Set, b.Len())
	inRow := make([]byte, len(inBlock))
	for row := range columns {
		differs := func(a absence) bool { return a.rows[row] != a.rows[row-1] }
		if row > 0 && !slices.ContainsFunc(absences, differs) {
			columns[row] = columns[row-1]
			continue
		}
		copy(inRow, inBlock)
		for _, a := range absences {
			if a.rows[row] {
				bitmap.Set(inRow, a.column, false)
			}
		}
		columns[row] = columnset.FromBitmap(inRow)
	}
	return columns, nil
}

// absences checks the marks for a block of so many rows, and returns those that mark any row.
func (s *Set) absences(rows int, absent map[string][]bool) ([]absence, error) {
	var absences []absence
	for _, name := range slices.Sorted(maps.Keys(absent)) {
		marks := absent[name]
		at, err := s.given.Find(name)
		if err != nil {
			return nil, fmt.Errorf("the absent columns: %w", err)
		}
		if marks != nil && len(marks) != rows {
			return nil, fmt.Errorf("%d marks of absence were given for the %d rows of column %q", len(marks), rows, name)
		}
		first := slices.Index(marks, true)
		if first < 0 {
			continue
		}
		if slices.Contains(s.given.Key(), at) {
			return nil, &column.ValueError{Column: name, Row: first, Err: errAbsentKey}
		}
		absences = append(absences, absence{column: at, rows: marks})
	}
	return absences, nil
}
