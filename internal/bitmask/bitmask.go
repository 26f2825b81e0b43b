// Package bitmask works on bitmaps whose bit i is bit i%8 of byte i/8, the
// order that Arrow and Parquet share.
package bitmask

import (
	"encoding/binary"
	"math/bits"
)

// Size returns the bytes that hold n bits.
func Size(n int) int { return (n + 7) >> 3 }

// Get reports whether bit i is set.
func Get(b []byte, i int) bool { return b[i>>3]>>(i&7)&1 != 0 }

// Set sets bit i.
func Set(b []byte, i int) { b[i>>3] |= 1 << (i & 7) }

// Clear clears bit i.
func Clear(b []byte, i int) { b[i>>3] &^= 1 << (i & 7) }

// Zeroed returns n clear bits, in b if it is large enough.
func Zeroed(b []byte, n int) []byte { return append(b[:0], make([]byte, Size(n))...) }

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

// Count returns how many of the bits from to to-1 are set.
func Count(b []byte, from, to int) int {
	if from >= to {
		return 0
	}
	n := -bits.OnesCount8(b[from>>3] & (1<<(from&7) - 1))
	i := from &^ 7
	for ; i+64 <= to; i += 64 {
		n += bits.OnesCount64(binary.LittleEndian.Uint64(b[i>>3:]))
	}
	return n + bits.OnesCount64(Word(b, i>>3)&(1<<(to-i)-1))
}

// Fill gives n bits, starting at bit at, the value v.
func Fill(b []byte, at, n int, v bool) {
	var pattern byte
	if v {
		pattern = 0xFF
	}
	if shift := at & 7; shift != 0 && n > 0 {
		k := min(n, 8-shift)
		merge(&b[at>>3], pattern, byte(1<<k-1)<<shift)
		at, n = at+k, n-k
	}
	whole := b[at>>3 : at>>3+n>>3]
	for i := range whole {
		whole[i] = pattern
	}
	if n&7 != 0 {
		merge(&b[(at+n)>>3], pattern, 1<<(n&7)-1)
	}
}

// Copy copies n bits from bit from of src to bit at of dst, and leaves the
// other bits of dst as they are.
func Copy(dst []byte, at int, src []byte, from, n int) {
	if shift := at & 7; shift != 0 && n > 0 {
		k := min(n, 8-shift)
		merge(&dst[at>>3], byte(Word(src, from>>3)>>(from&7))<<shift, byte(1<<k-1)<<shift)
		at, from, n = at+k, from+k, n-k
	}
	if from&7 == 0 {
		k := n &^ 7
		copy(dst[at>>3:], src[from>>3:(from+k)>>3])
		at, from, n = at+k, from+k, n-k
	}
	for ; n >= 64; at, from, n = at+56, from+56, n-56 {
		binary.LittleEndian.PutUint64(dst[at>>3:], Word(src, from>>3)>>(from&7))
	}
	for ; n > 0; at, from, n = at+8, from+8, n-8 {
		merge(&dst[at>>3], byte(Word(src, from>>3)>>(from&7)), byte(1<<min(n, 8)-1))
	}
}

func merge(dst *byte, v, mask byte) { *dst = *dst&^mask | v&mask }

// AppendSet appends the positions of the set bits among the first n.
func AppendSet(dst []uint32, b []byte, n int) []uint32 {
	for i := 0; i < n; i += 64 {
		w := Word(b, i>>3)
		if n-i < 64 {
			w &= 1<<(n-i) - 1
		}
		for ; w != 0; w &= w - 1 {
			dst = append(dst, uint32(i+bits.TrailingZeros64(w)))
		}
	}
	return dst
}
