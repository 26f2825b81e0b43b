package bitmap

import (
	"encoding/binary"
	"math/bits"
)

// Zeroed returns n clear bits, in b if it is large enough.
func Zeroed(b []byte, n int) []byte { return append(b[:0], make([]byte, Bytes(n))...) }

// Word returns the 64 bits from byte i on; those past the end of b are clear.
func Word(b []byte, i int) uint64 {
	if i+8 <= len(b) {
		return binary.LittleEndian.Uint64(b[i:])
	}
	var w uint64
	for j := len(b) - 1; j >= i; j-- {
		w = w<<8 | uint64(b[j])
	}
	return w
}

// AppendSet appends first+i for each bit i that is set among the first n.
func AppendSet(dst []uint32, first uint32, b []byte, n int) []uint32 {
	for i := 0; i < n; i += 64 {
		w := Word(b, i>>3)
		if n-i < 64 {
			w &= 1<<(n-i) - 1
		}
		for ; w != 0; w &= w - 1 {
			dst = append(dst, first+uint32(i+bits.TrailingZeros64(w)))
		}
	}
	return dst
}
