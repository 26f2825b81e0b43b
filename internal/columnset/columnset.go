// Package columnset has the sets of columns that partial rows name.
package columnset

// A Set holds positions of columns. It is immutable, equal sets compare equal with ==, and the zero
// value is empty.
type Set struct {
	bits string // a bitmap whose last byte is not 0
}

// Has reports whether s holds the column at this position.
func (s Set) Has(column int) bool {
	return column >= 0 && column/8 < len(s.bits) && s.bits[column/8]>>(column%8)&1 != 0
}

// IsEmpty reports whether s holds no column.
func (s Set) IsEmpty() bool { return s.bits == "" }

// Of returns the set of these positions.
func Of(columns ...int) Set {
	var bits []byte
	for _, column := range columns {
		for column/8 >= len(bits) {
			bits = append(bits, 0)
		}
		bits[column/8] |= 1 << (column % 8)
	}
	return FromBitmap(bits)
}

// First returns the set of the positions below n.
func First(n int) Set {
	columns := make([]int, n)
	for i := range columns {
		columns[i] = i
	}
	return Of(columns...)
}

// FromBitmap returns the set of the bits that are 1, counted from the lowest bit of the first byte.
func FromBitmap(bits []byte) Set { return Set{string(trimmed(bits))} }

// Bitmap undoes [FromBitmap].
func Bitmap(s Set) string { return s.bits }

func trimmed(bits []byte) []byte {
	for len(bits) > 0 && bits[len(bits)-1] == 0 {
		bits = bits[:len(bits)-1]
	}
	return bits
}

// Union returns the columns of either set.
func Union(a, b Set) Set { return combine(a, b, func(x, y byte) byte { return x | y }) }

// Common returns the columns of both sets.
func Common(a, b Set) Set { return combine(a, b, func(x, y byte) byte { return x & y }) }

// Without returns the columns of a that b lacks.
func Without(a, b Set) Set { return combine(a, b, func(x, y byte) byte { return x &^ y }) }

// combine allocates only a result that is neither a nor b, as few are.
func combine(a, b Set, op func(x, y byte) byte) Set {
	bits := make([]byte, 0, 32)
	for i := range max(len(a.bits), len(b.bits)) {
		bits = append(bits, op(a.byteAt(i), b.byteAt(i)))
	}
	bits = trimmed(bits)
	switch string(bits) {
	case a.bits:
		return a
	case b.bits:
		return b
	}
	return Set{string(bits)}
}

func (s Set) byteAt(i int) byte {
	if i < len(s.bits) {
		return s.bits[i]
	}
	return 0
}
