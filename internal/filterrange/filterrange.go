// Package filterrange tells from the bounds of some values that all of them pass a filter. The
// bounds are those of a partition, or a segment's statistics.
package filterrange

import (
	"slices"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
)

// AllPass reports whether every value of type t from least to greatest passes f, which must fit t.
// None of those values is NULL. A bound may be loose, and is NULL if it is not known.
func AllPass(t column.Type, least, greatest column.Value, f segment.Filter) bool {
	if f.Op == segment.IsNotNull {
		return true
	}
	return slices.ContainsFunc(f.Values, func(operand column.Value) bool {
		if operand.IsNull() {
			return false
		}
		// A scan compares a float32 with the operand as that type would store it.
		if t.Kind() == column.Float32 {
			operand = column.FloatValue(float64(float32(operand.Float())))
		}
		return allCompare(least, greatest, f.Op, operand)
	})
}

func allCompare(least, greatest column.Value, op segment.Op, operand column.Value) bool {
	// These say how each bound compares with the operand. An absent bound lies beyond every operand.
	low := -1
	if !least.IsNull() {
		low = column.Compare(least, operand)
	}
	high := 1
	if !greatest.IsNull() {
		high = column.Compare(greatest, operand)
	}
	switch op {
	case segment.Equal, segment.In:
		return low == 0 && high == 0
	case segment.NotEqual:
		return low > 0 || high < 0
	case segment.Less:
		return high < 0
	case segment.LessOrEqual:
		return high <= 0
	case segment.Greater:
		return low > 0
	case segment.GreaterOrEqual:
		return low >= 0
	}
	return false
}
