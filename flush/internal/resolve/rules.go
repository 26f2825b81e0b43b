package resolve

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/columnset"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// The errors of a key. Package flush exports and explains them.
var (
	ErrNewKey     = errors.New("the key is not in the table, and the load may only update")
	ErrIncomplete = errors.New("a new row needs a value")
	ErrConflict   = errors.New("the table changed in a way that the load cannot follow")
)

// IsRefusal reports whether err refuses a row that another version of the table may accept.
func IsRefusal(err error) bool { return errors.Is(err, ErrNewKey) || errors.Is(err, ErrIncomplete) }

// Load is what stays the same of a load, whatever version of the table it meets.
type Load struct {
	// Given is the load's columns, in the table's order. The table may have dropped some since.
	Given *block.Schema
	// NamesColumns means that the load leaves all other columns alone, even those that are
	// added while it is open. Otherwise it replaces whole rows.
	NamesColumns bool
	UpdateOnly   bool
	Binlog       binlog.Mode
	// IgnoreSequence means that the sequence column is as any other. Given then has none.
	IgnoreSequence bool
	// SkipUnchanged means that a write of the stored values is no change.
	SkipUnchanged bool
	// PartialRows means that each row has only some of Given. NamesColumns is then true.
	PartialRows bool
	// Replace means that no stored sequence value holds a row back, and that tombstones count for nothing.
	Replace bool
}

// Rules are what a load means against one version of the table. They are immutable.
type Rules struct {
	Load
	Schema *block.Schema // the table's, with any columns added or dropped since the load began
	Keyed  bool
	// Partial means that some column is not the load's to change, or not every row's.
	Partial bool
	// CarriesSequence means that the table has a sequence column and the load has not, so
	// that each row applies and carries the stored value on.
	CarriesSequence bool
	// MayCarrySequence means that this holds for some rows at least.
	MayCarrySequence bool
	// GivesDropped means that the table no longer has some column of Given.
	GivesDropped bool

	horizon         []byte // encoded, as all sequence values are here
	defaultSequence []byte
	unfilled        string // a NOT NULL column that a new row would have no value for
	newRowSize      int    // of the columns that the load lacks, in a new row

	lacksColumns bool // Given is not all of Schema
	// By their places in Given: all columns, and those for which a new row must be given a value.
	allGiven, required columnset.Set
}

// offsetBytes is what a value of no fixed width takes besides its own bytes.
const offsetBytes = 4

// NewRules returns the rules of a load for a table with this schema and horizon.
func NewRules(load Load, schema *block.Schema, horizon column.Value) (*Rules, error) {
	r := &Rules{
		Load:   load,
		Schema: schema,
		Keyed:  len(schema.Key()) > 0,
	}
	kept := 0 // of Given
	var required []int
	for i, f := range schema.Fields() {
		given := load.Given.Index(f.Name) >= 0
		if given {
			kept++
		}
		needsValue := !f.Nullable && f.Default.IsNull()
		if !given || load.PartialRows {
			r.newRowSize += max(f.Type.Width(), offsetBytes) + len(f.Default.String())
		}
		if i == schema.Sequence() && !load.IgnoreSequence {
			// A new row may take this column's value from a tombstone, so whether it is left
			// unfilled is judged key by key.
			if err := f.Type.CheckValue(horizon); err != nil {
				return nil, fmt.Errorf("the horizon: %w", err)
			}
			r.horizon = keycodec.Sequence(f.Type, horizon)
			r.defaultSequence = keycodec.Sequence(f.Type, f.Default)
			r.CarriesSequence = !given
			r.MayCarrySequence = !given || load.PartialRows
		} else if needsValue && given {
			required = append(required, load.Given.Index(f.Name))
		} else if needsValue && r.unfilled == "" {
			r.unfilled = f.Name
		}
	}
	r.lacksColumns = kept < schema.Len()
	r.GivesDropped = kept < load.Given.Len()
	r.Partial = load.NamesColumns && r.lacksColumns || load.PartialRows
	if load.PartialRows {
		r.allGiven = columnset.First(load.Given.Len())
		r.required = columnset.Of(required...)
	}
	return r, nil
}

// GivesRowsAsStored reports whether each row of the load has just the columns of the table.
func (r *Rules) GivesRowsAsStored() bool { return !r.lacksColumns && !r.GivesDropped && !r.PartialRows }

// NeedsOldRow reports whether what is written for o depends on the values of the old row.
func (r *Rules) NeedsOldRow(o *Outcome) bool {
	return o.Inherits || o.Effect.HidesRow() && r.Binlog == binlog.Full
}

// MayNeedOldRows reports whether the load may have to fetch an old row.
func (r *Rules) MayNeedOldRows() bool { return r.Partial || r.SkipUnchanged || r.Binlog == binlog.Full }

// LogsBefore reports whether an effect has a record among the before images.
func (r *Rules) LogsBefore(e Effect) bool {
	switch r.Binlog {
	case binlog.Full, binlog.Linked:
		return e.HidesRow()
	case binlog.After:
		return e == Deleted
	}
	return false
}

// Cost returns the memory that writing o takes beyond the load's own row.
func (r *Rules) Cost(o *Outcome, stored *Stored) int64 {
	size := 0
	if r.NeedsOldRow(o) {
		held := stored.Size
		if !r.Partial && stored.HeldByColumn > 0 { // it is needed only as a before image
			held = stored.HeldByColumn
		}
		size += 2 * held // as fetched, and as put in key order
	}
	if r.Partial && o.Effect.WritesRow() {
		// A whole row is built from the load's columns and the defaults or the old row.
		size += r.newRowSize
		if o.Inherits {
			size += stored.Size
		}
	}
	return int64(size)
}

// ComparisonCost returns the memory that comparing an update with its old row takes, beyond the
// load's own row.
func (r *Rules) ComparisonCost(stored *Stored) int64 {
	size := 2*stored.Size + r.newRowSize // the old row as fetched, and as put in key order
	if r.Partial {
		size += stored.Size // the whole row that is built from it
	}
	return int64(size)
}

// Refusal returns why the load may not write the row of o, or nil.
func (r *Rules) Refusal(o *Outcome) error {
	if o.Effect == Inserted && r.UpdateOnly {
		return ErrNewKey
	}
	if o.Inherits {
		return nil
	}
	unfilled := r.unfilled
	if r.PartialRows && unfilled == "" {
		unfilled = r.firstUnset(o.Parts)
	}
	if r.MayCarrySequence && len(o.Sequence) == 0 {
		if f := r.Schema.Field(r.Schema.Sequence()); !f.Nullable && !columnsOf(o.Parts).Has(r.Given.Sequence()) {
			unfilled = f.Name
		}
	}
	if unfilled == "" {
		return nil
	}
	return fmt.Errorf("%w for column %q, which is NOT NULL and has no default", ErrIncomplete, unfilled)
}

// PossibleRefusal returns why some version of the table could refuse a write, or nil if none
// could. The worst version for a write is one that holds nothing for its key. In a load of
// partial rows, inEveryWrite is the columns that all writes have.
func (r *Rules) PossibleRefusal(inEveryWrite columnset.Set) error {
	return r.Refusal(&Outcome{Effect: Inserted, Sequence: r.defaultSequence, Parts: []Part{{Columns: inEveryWrite}}})
}

// DescribeKey returns an encoded key as a person would write it.
func (r *Rules) DescribeKey(key []byte) string {
	b, err := r.Schema.DecodeKeys([][]byte{key})
	if err != nil {
		return fmt.Sprintf("%x", key)
	}
	defer b.Release()
	var parts []string
	for i, v := range b.View().Row(0) {
		f := b.Schema().Field(i)
		parts = append(parts, fmt.Sprintf("%s = %.100q", f.Name, f.Type.Format(v)))
	}
	return strings.Join(parts, ", ")
}
