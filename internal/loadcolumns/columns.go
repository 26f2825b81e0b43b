// Package loadcolumns decides which rows a load can take. A group asks it too, so
// that it refuses a call exactly as a load would, before the call can fail others.
package loadcolumns

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/columnset"
)

// Set is the columns of a load, which are fixed when it begins. It is safe for concurrent use.
type Set struct {
	table *block.Schema
	// given is the load's columns in the table's order, with its key, and its
	// sequence column if the load has that. All but the key are nullable, since a
	// delete needs no values.
	given *block.Schema
	// needed is the columns of given that a delete has to have.
	needed *block.Schema
	keyed  bool
}

// New returns the named columns of table, or all of them if columns is nil.
func New(table *block.Schema, columns []string) (*Set, error) {
	s := &Set{table: table, keyed: len(table.Key()) > 0}
	fields := table.Fields()
	if columns != nil {
		named, err := table.Project(columns...)
		if err != nil {
			return nil, fmt.Errorf("the columns of the load: %w", err)
		}
		for _, name := range table.KeyNames() {
			if named.Index(name) < 0 {
				return nil, fmt.Errorf("the columns of the load lack %q, which is in the key", name)
			}
		}
		fields = slices.DeleteFunc(fields, func(f block.Field) bool { return named.Index(f.Name) < 0 })
	}
	var err error
	s.given, err = relaxed(table, fields)
	if err != nil || !s.keyed {
		return s, err
	}
	fields = slices.DeleteFunc(fields, func(f block.Field) bool {
		at := table.Index(f.Name)
		return at != table.Sequence() && !slices.Contains(table.Key(), at)
	})
	s.needed, err = relaxed(table, fields)
	return s, err
}

// relaxed returns some fields of table, its key among them, nullable but for that key.
func relaxed(table *block.Schema, fields []block.Field) (*block.Schema, error) {
	s, err := AllNullable(fields)
	if err != nil {
		return nil, err
	}
	s, err = s.WithKey(table.KeyNames()...)
	if err != nil || table.Sequence() < 0 {
		return s, err
	}
	if name := table.Field(table.Sequence()).Name; s.Index(name) >= 0 {
		return s.WithSequence(name)
	}
	return s, nil
}

// AllNullable returns a schema of fields with no key, in which any value may be NULL.
func AllNullable(fields []block.Field) (*block.Schema, error) {
	nullable := make([]block.Field, len(fields))
	for i, f := range fields {
		nullable[i] = f
		nullable[i].Nullable = true
	}
	return block.NewSchema(nullable...)
}

// Given returns the load's own schema.
func (s *Set) Given() *block.Schema { return s.given }

// Accept checks the rows of b, which it borrows, and returns them under the load's own
// schema. The caller owns the result.
func (s *Set) Accept(b block.View, deletes []bool) (*block.Block, error) {
	if err := s.checkDeletes(b, deletes); err != nil {
		return nil, err
	}
	want := s.given
	if s.onlyDeletes(deletes) {
		want = s.needed
	} else if err := s.checkNoStranger(b.Schema()); err != nil {
		return nil, err
	}
	for i := range want.Len() {
		if name := want.Field(i).Name; b.Schema().Index(name) < 0 {
			return nil, fmt.Errorf("the block lacks column %q; to leave a column out of a load, name the others as its Columns", name)
		}
	}
	rows, err := b.Conform(want)
	if err != nil {
		return nil, err
	}
	if err := s.checkValues(rows.View(), deletes, nil); err != nil {
		rows.Release()
		return nil, err
	}
	return rows, nil
}

func (s *Set) checkDeletes(b block.View, deletes []bool) error {
	if deletes != nil && len(deletes) != b.Len() {
		return fmt.Errorf("%d delete marks were given for %d rows", len(deletes), b.Len())
	}
	if !s.keyed && slices.Contains(deletes, true) {
		return errors.New("a load into a table without a key only appends, so it can delete no row")
	}
	return nil
}

func (s *Set) onlyDeletes(deletes []bool) bool {
	return s.keyed && deletes != nil && !slices.Contains(deletes, false)
}

// checkNoStranger refuses a column whose values would be dropped without a word.
func (s *Set) checkNoStranger(in *block.Schema) error {
	for i := range in.Len() {
		if _, err := s.given.Find(in.Field(i).Name); err != nil {
			return fmt.Errorf("the block has a column that the load has not: %w", err)
		}
	}
	return nil
}

// checkValues refuses a NULL that the table forbids, and a value that no file may hold. columns
// has those of each row, if they are partial.
func (s *Set) checkValues(rows block.View, deletes []bool, columns []columnset.Set) error {
	for i := range rows.Schema().Len() {
		f := s.table.Field(s.table.Index(rows.Schema().Field(i).Name))
		c := rows.Column(i)
		if f.Nullable || c.NullCount() == 0 {
			continue
		}
		for row := range c.Len() {
			// Of a delete only the sequence value is stored. Its key was checked by Conform.
			stored := deletes == nil || !deletes[row] || i == rows.Schema().Sequence()
			if stored && c.IsNull(row) && (columns == nil || columns[row].Has(i)) {
				return &column.ValueError{Column: f.Name, Row: row, Err: block.ErrNull}
			}
		}
	}
	err := rows.Validate()
	if err != nil && slices.Contains(deletes, true) {
		return s.checkWritesAlone(rows, deletes) // a delete's other values are never stored
	}
	return err
}

// checkWritesAlone validates the stretches of writes, and the keys of all rows.
func (s *Set) checkWritesAlone(rows block.View, deletes []bool) error {
	for from, to := 0, 0; from < rows.Len(); from = to + 1 {
		for to = from; to < rows.Len() && !deletes[to]; {
			to++
		}
		if err := rows.Slice(from, to).Validate(); err != nil {
			if bad, ok := errors.AsType[*column.ValueError](err); ok {
				bad.Row += from
			}
			return err
		}
	}
	keys, err := rows.Conform(s.needed)
	if err != nil {
		return err
	}
	defer keys.Release()
	return keys.View().Validate()
}
