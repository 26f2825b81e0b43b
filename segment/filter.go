package segment

import (
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment/internal/predicate"
)

// Op is the test that a [Filter] makes.
type Op uint8

// The comparisons take one value, In any number, and IsNull and IsNotNull none.
const (
	Equal Op = iota
	NotEqual
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
	In
	IsNull
	IsNotNull
)

var (
	opNames   = []string{"=", "!=", "<", "<=", ">", ">=", "in", "is null", "is not null"}
	opAccepts = []predicate.Accept{
		Equal:          predicate.Equal,
		NotEqual:       predicate.Less | predicate.Greater,
		Less:           predicate.Less,
		LessOrEqual:    predicate.Less | predicate.Equal,
		Greater:        predicate.Greater,
		GreaterOrEqual: predicate.Greater | predicate.Equal,
		In:             predicate.Equal,
		IsNull:         predicate.Null,
		IsNotNull:      predicate.Any,
	}
)

// String returns the operator as [ParseFilter] reads it.
func (op Op) String() string {
	if op > IsNotNull {
		return fmt.Sprintf("Op(%d)", op)
	}
	return opNames[op]
}

// takes reports whether op is an operator that can be given so many values.
func (op Op) takes(values int) bool {
	switch op {
	case Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual:
		return values == 1
	case In:
		return true
	case IsNull, IsNotNull:
		return values == 0
	}
	return false
}

// Filter is a test of one column. Values compare as in [column.Compare]: NaN
// equals NaN and is above every number, and -0.0 equals 0.0. A NULL, in a row or
// in Values, passes nothing but IsNull.
type Filter struct {
	Column string
	Op     Op
	Values []column.Value
}

// columnTest is a filter that has been checked against a schema.
type columnTest struct {
	col int
	*predicate.Predicate
	// widenTo is set if the predicate is on a wider type than the file has. The file's statistics
	// and indexes then say nothing to it.
	widenTo *column.Type
}

func compile(schema *block.Schema, filters []Filter) ([]columnTest, error) {
	tests := make([]columnTest, len(filters))
	for i, f := range filters {
		col, err := schema.Find(f.Column)
		if err != nil {
			return nil, fmt.Errorf("in a filter: %w", err)
		}
		if !f.Op.takes(len(f.Values)) {
			return nil, fmt.Errorf("the filter on %q: %v cannot take %d values", f.Column, f.Op, len(f.Values))
		}
		t := schema.Field(col).Type
		for _, v := range f.Values {
			if err := t.CheckValue(v); err != nil {
				return nil, fmt.Errorf("the filter on %q: %w", f.Column, err)
			}
		}
		tests[i] = columnTest{col: col, Predicate: predicate.New(t, opAccepts[f.Op], f.Values)}
	}
	return tests, nil
}

// Match reports for each row of b whether it passes all the filters, as a scan
// would judge it. It borrows b. With no rows it only checks the filters.
func Match(b block.View, filters []Filter) ([]bool, error) {
	tests, err := compile(b.Schema(), filters)
	if err != nil {
		return nil, err
	}
	keep := keepAll(nil, b.Len())
	for _, t := range tests {
		t.Narrow(keep, b.Column(t.col))
	}
	return keep, nil
}

// keepAll returns n times true, in the memory of keep if that is large enough.
func keepAll(keep []bool, n int) []bool {
	keep = append(keep[:0], make([]bool, n)...)
	for i := range keep {
		keep[i] = true
	}
	return keep
}
