package binlog

import (
	"bytes"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bitmap"
)

// A rowPair is two rows of one block.
type rowPair struct{ left, right uint32 }

// sameRows keeps, in order, the pairs whose rows have the same bits in every
// column. A file holds only the canonical NaN, so bits are all there is to
// compare. Each column looks only at the pairs that are still alike.
func sameRows(b block.View, pairs []rowPair) []rowPair {
	for i := 0; i < b.Schema().Len() && len(pairs) > 0; i++ {
		same := comparer(b.Column(i))
		pairs = slices.DeleteFunc(pairs, func(p rowPair) bool { return !same(int(p.left), int(p.right)) })
	}
	return pairs
}

// comparer returns a function that reports whether two rows of v are alike.
func comparer(v column.View) func(i, j int) bool {
	same := valueComparer(v)
	valid, at := v.UnsafeValidity()
	if valid == nil {
		return same
	}
	return func(i, j int) bool {
		left, right := bitmap.Get(valid, at+i), bitmap.Get(valid, at+j)
		return left == right && (!left || same(i, j))
	}
}

// valueComparer is comparer for rows that are not NULL.
func valueComparer(v column.View) func(i, j int) bool {
	switch v.Type().Kind() {
	case column.Bool:
		bits, at := v.UnsafeBits()
		return func(i, j int) bool { return bitmap.Get(bits, at+i) == bitmap.Get(bits, at+j) }
	case column.String, column.Binary:
		offsets, data := v.UnsafeOffsets(), v.UnsafeBytes()
		return func(i, j int) bool { return bytes.Equal(data[offsets[i]:offsets[i+1]], data[offsets[j]:offsets[j+1]]) }
	case column.List, column.Map:
		offsets, same := v.UnsafeOffsets(), comparer(v.Child(0))
		return func(i, j int) bool {
			n := offsets[i+1] - offsets[i]
			alike := n == offsets[j+1]-offsets[j]
			for k := int32(0); k < n && alike; k++ {
				alike = same(int(offsets[i]+k), int(offsets[j]+k))
			}
			return alike
		}
	case column.Struct:
		fields := make([]func(i, j int) bool, v.Type().NumFields())
		for f := range fields {
			fields[f] = comparer(v.Child(f))
		}
		return func(i, j int) bool {
			return !slices.ContainsFunc(fields, func(same func(i, j int) bool) bool { return !same(i, j) })
		}
	}
	data, width := v.UnsafeBytes(), v.Type().Width()
	return func(i, j int) bool { return bytes.Equal(data[i*width:][:width], data[j*width:][:width]) }
}
