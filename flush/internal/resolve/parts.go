package resolve

import (
	"slices"

	"github.com/cowseg/cowseg/internal/columnset"
	"github.com/cowseg/cowseg/memtable"
)

// A Part is a partial row that gives some columns to its key's new row. The parts of one outcome
// have no column in common, and one of them has the key.
type Part struct {
	Columns columnset.Set // by their places among the load's
	Row     uint32        // in its memtable, for as long as that exists
	PartID
}

// A PartID names a partial row for as long as its load lasts.
type PartID struct {
	Intent int // which of the key's intents has it; see [Key.BeginIntent]
	Step   int // its place among the steps of that intent which set a column
}

// BeginIntent says that the steps which follow are those of the key's ith intent.
func (k *Key) BeginIntent(i int) { k.next = PartID{Intent: i} }

// takeColumns notes what a step does to the parts of the key's row.
func (k *Key) takeColumns(step *memtable.Step, applied bool) {
	if applied && step.Delete {
		k.parts = nil
	}
	if step.Columns.IsEmpty() {
		return
	}
	if applied {
		for i := range k.parts {
			k.parts[i].Columns = columnset.Without(k.parts[i].Columns, step.Columns)
		}
		k.parts = slices.DeleteFunc(k.parts, func(p Part) bool { return p.Columns.IsEmpty() })
		k.parts = append(k.parts, Part{Columns: step.Columns, Row: step.Row, PartID: k.next})
	}
	k.next.Step++
}

// columnsOf returns all the columns that some parts set.
func columnsOf(parts []Part) (all columnset.Set) {
	for _, part := range parts {
		all = columnset.Union(all, part.Columns)
	}
	return all
}

// SameParts reports whether two outcomes make their rows of the same partial rows.
func SameParts(a, b *Outcome) bool {
	return slices.EqualFunc(a.Parts, b.Parts, func(a, b Part) bool { return a.PartID == b.PartID })
}

// losesValues reports whether some step has a value that the row of o lacks. Against another version
// of the table that value may count.
func losesValues(o *Outcome, steps []memtable.Step) bool {
	parts := o.Parts
	for i := range steps {
		if steps[i].Columns.IsEmpty() {
			continue
		}
		if len(parts) == 0 || parts[0].Row != steps[i].Row || parts[0].Columns != steps[i].Columns {
			return true
		}
		parts = parts[1:]
	}
	return false
}

// leavesColumns reports whether a row that is made of these parts has a column that the load does
// not set.
func (r *Rules) leavesColumns(parts []Part) bool {
	if !r.PartialRows {
		return r.Partial
	}
	return r.lacksColumns || columnsOf(parts) != r.allGiven
}

// firstUnset returns the first of the required columns that no part sets, or "".
func (r *Rules) firstUnset(parts []Part) string {
	unset := columnset.Without(r.required, columnsOf(parts))
	for i := 0; !unset.IsEmpty(); i++ {
		if unset.Has(i) {
			return r.Given.Field(i).Name
		}
	}
	return ""
}
