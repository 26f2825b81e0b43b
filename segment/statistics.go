package segment

import (
	"slices"

	"github.com/cowseg/cowseg/segment/internal/container"
)

// ColumnStatistics sums up one column over all the rows of a file, so that a manifest
// can rule the file out without opening it. It is plain data, and survives encoding/json.
type ColumnStatistics struct {
	Column string `json:"column"`
	Nulls  int64  `json:"nulls,omitempty"`
	// Bounded is set if no value is below Min or above Max. It is not set if every row is
	// NULL, if one is NaN, or if a long value has no short bound that its type can hold.
	Bounded bool `json:"bounded,omitempty"`
	// Min and Max are text that the Parse method of the column's type reads. They are the least
	// and the greatest value, with two exceptions. A string or binary of more than 64 bytes is
	// cut, and in Max also raised. And a float zero is -0.0 in Min and 0.0 in Max, whichever
	// the file holds.
	Min string `json:"min,omitempty"`
	Max string `json:"max,omitempty"`
}

// Statistics returns those of the named columns, in the order asked. It leaves out a
// column that is nested, or that the file lacks. It reads nothing.
func (r *Reader) Statistics(columns ...string) []ColumnStatistics {
	return r.file.statistics(r.file.layout, columns)
}

func (s *leafSchema) statistics(layout *container.Layout, columns []string) []ColumnStatistics {
	all := slices.Grow([]ColumnStatistics(nil), len(columns))
	for _, name := range columns {
		if col := s.schema.Index(name); col >= 0 && s.leavesOf(col)[0].Flat() {
			all = append(all, s.columnStatistics(layout, col))
		}
	}
	return all
}

// columnStatistics merges what the footer says of the chunks of a flat column.
func (s *leafSchema) columnStatistics(layout *container.Layout, col int) ColumnStatistics {
	l := &s.leavesOf(col)[0]
	stats := ColumnStatistics{Column: l.Column}
	var low, high []byte
	var anyBounded, anyUnbounded bool
	for _, g := range layout.Groups {
		c := &g.Chunks[s.firstLeaf[col]]
		stats.Nulls += c.Nulls
		if c.Nulls == c.Values {
			continue
		}
		if !c.Bounded || !l.IsPlain(c.Min) || !l.IsPlain(c.Max) {
			anyUnbounded = true
			continue
		}
		if !anyBounded || l.Compare(c.Min, low) < 0 {
			low = c.Min
		}
		if !anyBounded || l.Compare(c.Max, high) > 0 {
			high = c.Max
		}
		anyBounded = true
	}
	if !anyBounded || anyUnbounded {
		return stats
	}

	// A bound that was cut from a long fixed binary is no value of its type, and so has no text.
	least := l.Value(low)
	greatest := l.Value(high)
	if l.Type.CheckValue(least) == nil && l.Type.CheckValue(greatest) == nil {
		stats.Bounded = true
		stats.Min = l.Type.Format(least)
		stats.Max = l.Type.Format(greatest)
	}
	return stats
}
