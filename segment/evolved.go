package segment

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/widen"
	"github.com/cowseg/cowseg/segment/internal/predicate"
)

// This file has what it takes to read a file in a schema that has evolved since it was written.
// Pages are always decoded in the type that they were stored with, and widened afterwards.

// checkKeptIn refuses to carry the rows of f over into schema if that would lose a column, other
// than one that schema has dropped.
func (f *file) checkKeptIn(schema *block.Schema) error {
	if !schema.Evolved() && f.schema.Evolved() {
		return fmt.Errorf("segment: %s is of a later schema than the output, since columns were dropped, renamed or widened", f.name)
	}
	lastID := schema.LastID()
	for _, stored := range f.schema.Fields() {
		known := schema.Index(stored.Name) >= 0
		if schema.Evolved() {
			known = stored.ID <= lastID
		}
		if !known && stored.Name != block.ChangeType {
			return fmt.Errorf("segment: the output would lose the column %q of %s", stored.Name, f.name)
		}
	}
	return nil
}

// widened returns c in the type t. It consumes c.
func widened(c *column.Column, t column.Type) (*column.Column, error) {
	if c.View().Type().Equal(t) {
		return c, nil
	}
	defer c.Release()
	return widen.Column(c.View(), t)
}

// addedWidth returns the bytes that a row takes in the type want beyond those of the file's column
// col, which is -1 if the file lacks it. What the entries of a list gain is left out, since each is
// already charged for its levels.
func (f *file) addedWidth(col int, want column.Type) int64 {
	if col < 0 {
		return nullWidth(want)
	}
	stored := f.schema.Field(col).Type
	if stored.Kind() == column.FixedBinary && want.Kind() == column.Binary {
		return offsetBytes
	}
	return int64(want.Width() - stored.Width())
}

// readOnceWidening is readOnce for an editor that may have a wider type than the column.
func (r *groupReader) readOnceWidening(ctx context.Context, col int, rows []uint32, e column.Editor) error {
	stored := r.file.schema.Field(col).Type
	if stored.Equal(e.Type()) {
		return r.readOnce(ctx, col, rows, e)
	}
	m := column.New(stored)
	defer m.Release()
	if err := r.readOnce(ctx, col, rows, m.Edit()); err != nil {
		return err
	}
	c, err := m.Freeze()
	if err != nil {
		return err
	}
	defer c.Release()
	return widen.Append(e, c.View())
}

// testStored returns the test that a filter on a column of type want makes of the file's column
// t.col. Where it can, it restates the filter in the stored type, so that the file's statistics and
// indexes still serve.
func (f *file) testStored(t columnTest, filter Filter, want column.Type) columnTest {
	stored := f.schema.Field(t.col).Type
	if stored.Equal(want) {
		return t
	}
	if len(filter.Values) == 0 || widen.KeepsValues(stored, want) && !stored.Kind().Nested() {
		// No row equals a value that the stored type cannot hold, so = and in can do without it.
		held := slices.DeleteFunc(slices.Clone(filter.Values), func(v column.Value) bool { return !holdsExactly(stored, v) })
		if len(held) == len(filter.Values) || opAccepts[filter.Op] == predicate.Equal {
			t.Predicate = predicate.New(stored, opAccepts[filter.Op], held)
			return t
		}
	}
	t.widenTo = &want
	return t
}

func holdsExactly(t column.Type, v column.Value) bool {
	if t.Kind() == column.Float32 && !v.IsNull() {
		return v.Equal(column.FloatValue(float64(float32(v.Float()))))
	}
	return t.CheckValue(v) == nil
}

// narrowStored is Narrow for a column as the file has it.
func (t columnTest) narrowStored(keep []bool, stored column.View) error {
	if t.widenTo == nil {
		t.Narrow(keep, stored)
		return nil
	}
	c, err := widen.Column(stored, *t.widenTo)
	if err != nil {
		return err
	}
	defer c.Release()
	t.Narrow(keep, c.View())
	return nil
}

// hasNarrowerKeys reports whether schema has widened the file's key, and so encodes it otherwise.
func (f *file) hasNarrowerKeys(schema *block.Schema) bool {
	return schema.Evolved() && schema.SameKey(f.schema) && !schema.SameKeyEncoding(f.schema)
}

// seekIn is seek for a key as schema encodes it.
func (f *file) seekIn(ctx context.Context, schema *block.Schema, key []byte) (int, error) {
	if !f.layout.Keyed || !f.hasNarrowerKeys(schema) {
		return f.seek(ctx, key)
	}
	// The key index is in the old encoding, in which key may have no form. So bisect the rows.
	keyColumns, err := schema.Project(schema.KeyNames()...)
	if err != nil {
		return 0, err
	}
	keyOf := func(row int) ([][]byte, error) {
		b, err := (&Reader{file: f}).Fetch(ctx, []uint32{uint32(row)}, keyColumns)
		if err != nil {
			return nil, err
		}
		defer b.Release()
		return schema.EncodeKeys(b.View())
	}
	from := 0
	for to := f.rows; from < to; {
		middle := from + (to-from)/2
		found, err := keyOf(middle)
		if err != nil {
			return 0, err
		}
		if bytes.Compare(found[0], key) < 0 {
			from = middle + 1
		} else {
			to = middle
		}
	}
	return from, nil
}

// tombstonesIn yields the tombstones of one run in key order, with their keys as schema encodes them.
func (f *file) tombstonesIn(ctx context.Context, run int, schema *block.Schema) iter.Seq2[Tombstone, error] {
	if !f.hasNarrowerKeys(schema) {
		return f.tombstones(ctx, run)
	}
	return func(yield func(Tombstone, error) bool) {
		// Keys are recoded by the batch, since that takes a block.
		const batchKeys = 64
		var keys [][]byte
		var sequences []column.Value
		yieldBatch := func() bool {
			recoded, err := schema.RecodeKeys(f.schema, keys)
			if err != nil {
				yield(Tombstone{}, f.explain(err, ""))
				return false
			}
			for i, key := range recoded {
				if !yield(Tombstone{Key: key, Sequence: sequences[i]}, nil) {
					return false
				}
			}
			keys = keys[:0]
			sequences = sequences[:0]
			return true
		}
		for t, err := range f.tombstones(ctx, run) {
			if err != nil {
				yield(Tombstone{}, err)
				return
			}
			keys = append(keys, bytes.Clone(t.Key))
			sequences = append(sequences, t.Sequence)
			if len(keys) == batchKeys && !yieldBatch() {
				return
			}
		}
		yieldBatch()
	}
}
