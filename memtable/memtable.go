package memtable

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/blocklist"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// deleteSource marks the pick of a row that is a delete, and so has no values.
const deleteSource = math.MaxUint32

// Memtable holds rows in arrival order. It is for one goroutine at a time.
type Memtable struct {
	schema *block.Schema
	blocks blocklist.List

	// For each row, in arrival order:
	picks     []column.Pick
	keys      keycodec.Keys // if the schema has a key
	sequences keycodec.Keys // if it has a sequence column
	partial   []partialRow  // if the rows are partial
}

// New returns an empty memtable for rows of s.
func New(s *block.Schema) *Memtable { return &Memtable{schema: s, blocks: blocklist.New(s)} }

// Len returns the number of rows, deletes and repeats included.
func (m *Memtable) Len() int { return len(m.picks) }

// Size returns the bytes that m holds or shares.
func (m *Memtable) Size() int64 {
	const pickBytes = 8
	return m.blocks.Size() + pickBytes*int64(len(m.picks)) + m.keys.Size() + m.sequences.Size() + partialRowBytes*int64(len(m.partial))
}

// Apply adds the rows of b, which it borrows, as writes, or as deletes where
// deletes, if not nil, is true. Columns match by name. A block of deletes alone
// needs only the key and sequence columns. After an error m is as it was.
func (m *Memtable) Apply(b block.View, deletes []bool) error {
	if len(m.partial) > 0 {
		return errMixedRows
	}
	return m.add(b, deletes)
}

var errMixedRows = errors.New("a memtable holds either whole rows or partial ones")

func (m *Memtable) add(b block.View, deletes []bool) error {
	if deletes != nil && len(deletes) != b.Len() {
		return fmt.Errorf("%d delete marks were given for %d rows", len(deletes), b.Len())
	}
	if rows := m.Len() + b.Len(); rows > math.MaxInt32 {
		return &column.LimitError{Limit: "rows in a memtable", Max: math.MaxInt32, Got: int64(rows)}
	}
	key, err := m.find(b, m.schema.Key()...)
	if err != nil {
		return err
	}
	if len(key) == 0 && slices.Contains(deletes, true) {
		return errors.New("rows without a key cannot be deleted")
	}
	var sequence []column.View
	if at := m.schema.Sequence(); at >= 0 {
		sequence, err = m.find(b, at)
		if err != nil {
			return err
		}
	}
	// Nothing can fail once the values are held. A block of deletes alone has none.
	var first column.Pick
	if b.Len() > 0 && (deletes == nil || slices.Contains(deletes, false)) {
		first, err = m.blocks.Add(b)
		if err != nil {
			return err
		}
	}
	m.picks = bufpool.Grow(m.picks, b.Len())
	for row := range b.Len() {
		pick := column.Pick{Source: first.Source, Row: first.Row + uint32(row)}
		if deletes != nil && deletes[row] {
			pick.Source = deleteSource
		}
		m.picks = append(m.picks, pick)
	}
	if key != nil {
		m.keys.Append(key)
	}
	if sequence != nil {
		m.sequences.AppendSequences(sequence[0])
	}
	return nil
}

// find returns the columns of b that stand for these fields of the schema.
func (m *Memtable) find(b block.View, fields ...int) ([]column.View, error) {
	var cols []column.View
	for _, i := range fields {
		f := m.schema.Field(i)
		at, err := b.Schema().Find(f.Name)
		if err != nil {
			return nil, err
		}
		c := b.Column(at)
		if !c.Type().Equal(f.Type) {
			return nil, fmt.Errorf("column %q is %v, but the schema says %v", f.Name, c.Type(), f.Type)
		}
		if i != m.schema.Sequence() && c.NullCount() > 0 {
			return nil, fmt.Errorf("key column %q: %w", f.Name, block.ErrNull)
		}
		cols = append(cols, c)
	}
	return cols, nil
}

// Release drops all rows and leaves m empty.
func (m *Memtable) Release() {
	m.blocks.Release()
	bufpool.Put(m.picks)
	m.keys.Free()
	m.sequences.Free()
	*m = *New(m.schema)
}
