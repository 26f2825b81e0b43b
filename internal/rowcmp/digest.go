package rowcmp

import (
	"hash/maphash"
	"math"

	"github.com/cowseg/cowseg/column"
)

// A Digest stands for a row. Rows that [Comparer] finds alike have the same one, and the chance that
// two others do is about 2^-128. It means nothing outside the process.
type Digest [2]uint64

// The seeds are random, so that no input can be made to collide.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Digests returns the digest of each of so many rows of the columns.
func Digests(columns []column.View, rows int) []Digest {
	digests := make([]Digest, rows)
	for _, c := range columns {
		for row, value := range valueDigests(c) {
			digests[row] = digests[row].then(value)
		}
	}
	return digests
}

// then returns the digest of what d stands for, followed by what next does.
func (d Digest) then(next Digest) Digest {
	both := [4]uint64{d[0], d[1], next[0], next[1]}
	return Digest{maphash.Comparable(seeds[0], both), maphash.Comparable(seeds[1], both)}
}

// valueDigests returns a digest of each value, which is zero only for NULL.
func valueDigests(c column.View) []Digest {
	const present = 1
	var value func(row int) Digest
	switch c.Type().Kind() {
	case column.Bool:
		value = func(row int) Digest {
			if c.Bool(row) {
				return Digest{present, 1}
			}
			return Digest{present, 0}
		}
	case column.Float32:
		floats := column.UnsafeValues[float32](c)
		value = func(row int) Digest { return Digest{present, floatBits(float64(floats[row]))} }
	case column.Float64:
		floats := column.UnsafeValues[float64](c)
		value = func(row int) Digest { return Digest{present, floatBits(floats[row])} }
	case column.Struct:
		fields := make([]column.View, c.Type().NumFields())
		for i := range fields {
			fields[i] = c.Child(i)
		}
		structs := Digests(fields, c.Len())
		value = func(row int) Digest { return Digest{present}.then(structs[row]) }
	case column.List, column.Map:
		elements := valueDigests(c.Child(0))
		value = func(row int) Digest {
			list := Digest{present}
			from, to := c.Range(row)
			for _, element := range elements[from:to] {
				list = list.then(element)
			}
			return list
		}
	default:
		value = func(row int) Digest {
			data := c.UnsafeBytesAt(row)
			return Digest{maphash.Bytes(seeds[0], data), maphash.Bytes(seeds[1], data)}
		}
	}
	digests := make([]Digest, c.Len())
	for row := range digests {
		if !c.IsNull(row) {
			digests[row] = value(row)
		}
	}
	return digests
}

// floatBits returns the bits of f, which are the same for all NaNs.
func floatBits(f float64) uint64 {
	if math.IsNaN(f) {
		f = math.NaN()
	}
	return math.Float64bits(f)
}
