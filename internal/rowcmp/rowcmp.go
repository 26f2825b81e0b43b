// Package rowcmp compares rows of columns by their bits.
package rowcmp

import (
	"bytes"
	"math"
	"slices"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bitmap"
)

// Comparer returns a function that reports whether row i of a and row j of b,
// which have one type, are alike. It ignores what lies under NULLs. All NaNs are alike, since
// a file stores them as one.
func Comparer(a, b column.View) func(i, j int) bool {
	same := valueComparer(a, b)
	aValid, aAt := a.UnsafeValidity()
	bValid, bAt := b.UnsafeValidity()
	if aValid == nil && bValid == nil {
		return same
	}
	return func(i, j int) bool {
		aPresent := aValid == nil || bitmap.Get(aValid, aAt+i)
		bPresent := bValid == nil || bitmap.Get(bValid, bAt+j)
		return aPresent == bPresent && (!aPresent || same(i, j))
	}
}

// valueComparer is Comparer for rows that are not NULL.
func valueComparer(a, b column.View) func(i, j int) bool {
	switch a.Type().Kind() {
	case column.Bool:
		aBits, aAt := a.UnsafeBits()
		bBits, bAt := b.UnsafeBits()
		return func(i, j int) bool { return bitmap.Get(aBits, aAt+i) == bitmap.Get(bBits, bAt+j) }
	case column.String, column.Binary:
		aEnds := a.UnsafeOffsets()
		aData := a.UnsafeBytes()
		bEnds := b.UnsafeOffsets()
		bData := b.UnsafeBytes()
		return func(i, j int) bool { return bytes.Equal(aData[aEnds[i]:aEnds[i+1]], bData[bEnds[j]:bEnds[j+1]]) }
	case column.Float32:
		return floatComparer(column.UnsafeValues[float32](a), column.UnsafeValues[float32](b))
	case column.Float64:
		return floatComparer(column.UnsafeValues[float64](a), column.UnsafeValues[float64](b))
	case column.List, column.Map:
		aEnds := a.UnsafeOffsets()
		bEnds := b.UnsafeOffsets()
		same := Comparer(a.Child(0), b.Child(0))
		return func(i, j int) bool {
			n := aEnds[i+1] - aEnds[i]
			alike := n == bEnds[j+1]-bEnds[j]
			for k := int32(0); k < n && alike; k++ {
				alike = same(int(aEnds[i]+k), int(bEnds[j]+k))
			}
			return alike
		}
	case column.Struct:
		fields := make([]func(i, j int) bool, a.Type().NumFields())
		for f := range fields {
			fields[f] = Comparer(a.Child(f), b.Child(f))
		}
		return func(i, j int) bool {
			return !slices.ContainsFunc(fields, func(same func(i, j int) bool) bool { return !same(i, j) })
		}
	}
	aData := a.UnsafeBytes()
	bData := b.UnsafeBytes()
	width := a.Type().Width()
	return func(i, j int) bool { return bytes.Equal(aData[i*width:][:width], bData[j*width:][:width]) }
}

func floatComparer[T float32 | float64](a, b []T) func(i, j int) bool {
	return func(i, j int) bool {
		x := float64(a[i])
		y := float64(b[j])
		return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
	}
}
