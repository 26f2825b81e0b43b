// Package widen says which types hold every value of another, and converts to them.
package widen

import (
	"math/bits"
	"slices"

	"github.com/cowseg/cowseg/column"
)

// Allowed reports whether every value of from has an exact counterpart in to. That includes a type
// and itself. If it holds from a to b and from b to c, it holds from a to c, so a file of any age
// can be read in one step.
func Allowed(from, to column.Type) bool {
	if from.Equal(to) {
		return true
	}
	switch kind := from.Kind(); {
	case isInteger(kind):
		return holdsInteger(from, to)
	case kind == column.Float32:
		return to.Kind() == column.Float64
	case kind == column.Decimal:
		return to.Kind() == column.Decimal && to.Scale() >= from.Scale() && wholeDigits(to) >= wholeDigits(from)
	case kind == column.Time:
		return to.Kind() == column.Time && to.Unit() > from.Unit()
	case kind == column.Timestamp:
		// Every timestamp that can be stored fits microseconds, but nanoseconds span only 584 years.
		return to.Kind() == column.Timestamp && to.Zone() == from.Zone() && to.Unit() > from.Unit() && to.Unit() <= column.Microsecond
	case kind == column.String, kind == column.FixedBinary:
		return to.Kind() == column.Binary
	case kind.Nested():
		return to.Kind() == kind && slices.EqualFunc(from.Fields(), to.Fields(), func(a, b column.Field) bool {
			return a.Name == b.Name && (b.Nullable || !a.Nullable) && Allowed(a.Type, b.Type)
		})
	}
	return false
}

func isInteger(k column.Kind) bool  { return k >= column.Int8 && k <= column.Uint64 }
func isUnsigned(k column.Kind) bool { return k >= column.Uint8 && k <= column.Uint64 }

// wholeDigits returns the digits of a decimal ahead of its point.
func wholeDigits(t column.Type) int { return t.Precision() - t.Scale() }

// integerDigits has the digits of the greatest value of each integer kind.
var integerDigits = map[column.Kind]int{
	column.Int8: 3, column.Int16: 5, column.Int32: 10, column.Int64: 19,
	column.Uint8: 3, column.Uint16: 5, column.Uint32: 10, column.Uint64: 20,
}

func holdsInteger(from, to column.Type) bool {
	switch kind := to.Kind(); {
	case kind == column.Decimal:
		return wholeDigits(to) >= integerDigits[from.Kind()]
	case isUnsigned(kind):
		return isUnsigned(from.Kind()) && to.Width() > from.Width()
	case isInteger(kind), kind == column.Float32, kind == column.Float64:
		// A float is exact for the integers of half its width.
		return to.Width() > from.Width()
	}
	return false
}

// KeepsValues reports whether a widening that is [Allowed] leaves every column.Value as it is. Such
// a widening also keeps each value's order, its text as an integer or decimal, and its bucket.
func KeepsValues(from, to column.Type) bool {
	switch kind := from.Kind(); {
	case isInteger(kind):
		return isInteger(to.Kind())
	case kind.Nested():
		return slices.EqualFunc(from.Fields(), to.Fields(), func(a, b column.Field) bool { return KeepsValues(a.Type, b.Type) })
	}
	return from.Scale() == to.Scale() && from.Unit() == to.Unit()
}

// Value returns the counterpart of v, a value of from, in a widening that is [Allowed].
func Value(v column.Value, from, to column.Type) column.Value {
	switch kind := to.Kind(); {
	case v.IsNull():
		return v
	case kind.Nested():
		// The items are the fields of a struct, or else all of the one child.
		items := v.Items()
		for i, item := range items {
			child := i % to.NumFields()
			items[i] = Value(item, from.Field(child).Type, to.Field(child).Type)
		}
		return column.ListValue(items...)
	case KeepsValues(from, to):
		return v
	case kind == column.Decimal:
		return column.DecimalValue(shiftLeft(unscaled(v, from), to.Scale()-from.Scale()))
	case kind == column.Time, kind == column.Timestamp:
		return column.IntValue(v.Int() * (to.Unit().PerSecond() / from.Unit().PerSecond()))
	}
	return column.FloatValue(float64(v.Int()))
}

// unscaled returns the digits of an integer or a decimal.
func unscaled(v column.Value, t column.Type) column.Int128 {
	switch {
	case t.Kind() == column.Decimal:
		return v.Decimal()
	case isUnsigned(t.Kind()):
		return column.Int128{Lo: v.Uint()}
	}
	return column.Int128Of(v.Int())
}

// shiftLeft appends so many zeros to n. In two's complement that works for either sign.
func shiftLeft(n column.Int128, digits int) column.Int128 {
	for range digits {
		carry, low := bits.Mul64(n.Lo, 10)
		n = column.Int128{Lo: low, Hi: n.Hi*10 + int64(carry)}
	}
	return n
}
