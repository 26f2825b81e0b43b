package filestats

import (
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/filterrange"
	"github.com/cowseg/cowseg/segment"
)

// MayMatch reports whether a row of the segment could pass all the filters, which
// must fit schema. rows counts its hidden rows too.
func (f File) MayMatch(schema *block.Schema, rows int64, filters []segment.Filter) bool {
	for _, filter := range filters {
		col := schema.Index(filter.Column)
		if col < 0 {
			continue // the scan reports it
		}
		field := schema.Field(col)
		if c, known := f[field.Name]; known && !c.mayMatch(field.Type, rows, filter) {
			return false
		}
	}
	return true
}

// AllMatch reports whether every row of the segment is known to pass all the filters, which
// must fit schema. rows counts its hidden rows too.
func (f File) AllMatch(schema *block.Schema, rows int64, filters []segment.Filter) bool {
	for _, filter := range filters {
		field := schema.Field(schema.Index(filter.Column))
		if c, known := f[field.Name]; !known || !c.allMatch(field.Type, rows, filter) {
			return false
		}
	}
	return true
}

func (c Column) allMatch(t column.Type, rows int64, filter segment.Filter) bool {
	if filter.Op == segment.IsNull {
		return c.Nulls == rows
	}
	return c.Nulls == 0 && filterrange.AllPass(t, c.Min, c.Max, filter)
}

func (c Column) mayMatch(t column.Type, rows int64, filter segment.Filter) bool {
	switch {
	case filter.Op == segment.IsNull:
		return c.Nulls > 0
	case c.Nulls == rows:
		return false
	case filter.Op == segment.IsNotNull:
		return true
	}
	return slices.ContainsFunc(filter.Values, func(operand column.Value) bool {
		if operand.IsNull() {
			return false
		}
		// A scan compares a float32 with the operand as that type would store it.
		if t.Kind() == column.Float32 {
			operand = column.FloatValue(float64(float32(operand.Float())))
		}
		return c.mayCompare(filter.Op, operand)
	})
}

// mayCompare reports whether op could hold between a value of the column and operand.
func (c Column) mayCompare(op segment.Op, operand column.Value) bool {
	// These say how each bound compares with the operand. An absent bound lies beyond every operand.
	low := -1
	if !c.Min.IsNull() {
		low = column.Compare(c.Min, operand)
	}
	high := 1
	if !c.Max.IsNull() {
		high = column.Compare(c.Max, operand)
	}
	switch op {
	case segment.Equal, segment.In:
		return low <= 0 && high >= 0
	case segment.NotEqual:
		return low < 0 || high > 0
	case segment.Less:
		return low < 0
	case segment.LessOrEqual:
		return low <= 0
	case segment.Greater:
		return high > 0
	case segment.GreaterOrEqual:
		return high >= 0
	}
	return true
}
