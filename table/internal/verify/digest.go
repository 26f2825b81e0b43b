package verify

import (
	"github.com/cespare/xxhash/v2"

	"github.com/cowseg/cowseg/column"
)

// A digest stands for a multiset of rows as the sum of their hashes. So rows
// can be added and taken away in any order, and replaying a binlog of any
// length takes one word of memory.
type digest uint64

// hashRows returns a hash of each row of the columns. A NULL counts for nothing.
func hashRows(columns []column.View, rows int) []digest {
	out := make([]digest, rows)
	for i, c := range columns {
		for row, h := range hashValues(c) {
			if !c.IsNull(row) {
				out[row] = chain(chain(out[row], digest(i)), h)
			}
		}
	}
	return out
}

// hashValues returns a hash of each value's bits, and 0 for NULL.
func hashValues(c column.View) []digest {
	// No value may hash to the 0 of NULL, so false, an empty list and a struct of
	// NULLs start from 1.
	var value func(row int) digest
	switch c.Type().Kind() {
	case column.Bool:
		value = func(row int) digest {
			if c.Bool(row) {
				return 2
			}
			return 1
		}
	case column.Struct:
		children := make([]column.View, c.Type().NumFields())
		for i := range children {
			children[i] = c.Child(i)
		}
		hashes := hashRows(children, c.Len())
		value = func(row int) digest { return chain(1, hashes[row]) }
	case column.List, column.Map:
		elements := hashValues(c.Child(0))
		value = func(row int) digest {
			h := digest(1)
			from, to := c.Range(row)
			for _, e := range elements[from:to] {
				h = chain(h, e)
			}
			return h
		}
	default:
		value = func(row int) digest { return digest(xxhash.Sum64(c.UnsafeBytesAt(row))) }
	}
	out := make([]digest, c.Len())
	for row := range out {
		if !c.IsNull(row) {
			out[row] = value(row)
		}
	}
	return out
}

// chain folds next into h, so that order matters. The multipliers and shifts are
// there to spread every bit of the input over the result.
func chain(h, next digest) digest {
	h = (h ^ next + 1) * 0x9e3779b97f4a7c15
	h = (h ^ h>>32) * 0xbf58476d1ce4e5b9
	return h ^ h>>29
}
