// Package kernel holds the inner loops over fixed-width values. Each runs as
// far as it can in AVX2, where the processor has it, and does the rest in Go.
// The purego build tag leaves only the Go.
package kernel

import (
	"math/bits"
	"unsafe"
)

// Word is a stored value: an integer, or the bits of a float.
type Word interface{ int32 | int64 }

// Number is any element that Cast can reinterpret.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Width returns the bytes in a T.
func Width[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Cast reinterprets the memory of s. Every supported platform is little-endian
// and allows unaligned loads, so this is also Parquet's PLAIN encoding.
func Cast[To, From Number](s []From) []To {
	if cap(s)*Width[From]() < Width[To]() {
		return nil
	}
	all := unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), cap(s)*Width[From]()/Width[To]())
	return all[:len(s)*Width[From]()/Width[To]()]
}

// Resize returns a slice of length n and arbitrary content, in s if it fits.
func Resize[T Number](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}

// Compact copies the values of src whose bit is set in mask to the front of
// dst, and returns how many. It may write all of dst[:len(src)].
func Compact[T Word](dst, src []T, mask []byte) int {
	read, written := compactVector(dst[:len(src)], src, mask)
	return written + compactScalar(dst[written:], src[read:], mask[read>>3:])
}

func compactScalar[T Word](dst, src []T, mask []byte) int {
	n := 0
	for i, v := range src {
		dst[n] = v
		n += int(mask[i>>3] >> (i & 7) & 1)
	}
	return n
}

// Expand undoes Compact: it spreads src over the slots of dst whose bit is set
// in mask, and zeroes the others. src holds a value for each such bit.
func Expand[T Word](dst, src []T, mask []byte) {
	written, read := expandVector(dst, src, mask)
	expandScalar(dst[written:], src[read:], mask[written>>3:])
}

func expandScalar[T Word](dst, src []T, mask []byte) {
	i := 0
	for n := 0; i < len(dst) && n < len(src); i++ {
		bit := mask[i>>3] >> (i & 7) & 1
		dst[i] = src[n] & -T(bit)
		n += int(bit)
	}
	clear(dst[i:])
}

// Ordered maps the bits of a float to an integer that sorts as the float does,
// with -0 below +0 and NaNs beyond the infinities. It is its own inverse.
func Ordered[T Word](v T) T {
	sign := uint(Width[T]()*8 - 1)
	return v ^ v>>sign&^(T(-1)<<sign)
}

// MinMax returns the bounds of src, which is not empty. If float is true they
// are the bounds of Ordered(v).
func MinMax[T Word](src []T, float bool) (lo, hi T) {
	if lo, hi, ok := minMaxVector(src, float); ok {
		return lo, hi
	}
	return minMaxScalar(src, float)
}

func minMaxScalar[T Word](src []T, float bool) (lo, hi T) {
	if float {
		lo, hi = Ordered(src[0]), Ordered(src[0])
		for _, v := range src {
			v = Ordered(v)
			lo, hi = min(lo, v), max(hi, v)
		}
		return lo, hi
	}
	lo, hi = src[0], src[0]
	for _, v := range src {
		lo, hi = min(lo, v), max(hi, v)
	}
	return lo, hi
}

// Gather sets dst[i] to table[ids[i]], and reports whether every id was in range.
func Gather[T Word](dst, table []T, ids []uint32) bool {
	dst = dst[:len(ids)]
	for i, id := range ids {
		if uint(id) >= uint(len(table)) {
			return false
		}
		dst[i] = table[id]
	}
	return true
}

// FirstUniform returns the first multiple of eight at which eight equal values start, or len(src).
func FirstUniform(src []uint32) int {
	passed := passMixedVector(src)
	return passed + firstUniformScalar(src[passed:])
}

func firstUniformScalar(src []uint32) int {
	for pairs, i := Cast[uint64](src), 0; len(pairs) >= 4; pairs, i = pairs[4:], i+8 {
		if p := pairs[0]; (p^pairs[1])|(p^pairs[2])|(p^pairs[3]) == 0 && uint32(p) == uint32(p>>32) {
			return i
		}
	}
	return len(src)
}

// Deltas sets dst[i] to src[i+1]-src[i], wrapping, and returns the least of
// them. dst is not empty.
func Deltas[T Word](dst, src []T) T {
	if least, ok := deltasVector(dst, src[:len(dst)+1]); ok {
		return least
	}
	return deltasScalar(dst, src)
}

func deltasScalar[T Word](dst, src []T) T {
	previous := src[0]
	least := src[1] - src[0]
	for i, v := range src[1:][:len(dst)] {
		dst[i] = v - previous
		least = min(least, v-previous)
		previous = v
	}
	return least
}

// Rebase subtracts base from each value, wrapping, and returns the bits that
// the largest needs as an unsigned number.
func Rebase[T Word](values []T, base T) uint {
	done, union := rebaseVector(values, base)
	union |= rebaseScalar(values[done:], base)
	return uint(min(bits.Len64(uint64(union)), Width[T]()*8))
}

func rebaseScalar[T Word](values []T, base T) (union T) {
	for i, v := range values {
		values[i] = v - base
		union |= v - base
	}
	return union
}

// PrefixSum replaces the values with a running sum, and returns the last. The sum begins at
// start and grows by step plus each value, wrapping.
func PrefixSum[T Word](values []T, start, step T) T {
	done := prefixSumVector(values, start, step)
	if done > 0 {
		start = values[done-1]
	}
	return prefixSumScalar(values[done:], start, step)
}

func prefixSumScalar[T Word](values []T, sum, step T) T {
	for i, v := range values {
		sum += v + step
		values[i] = sum
	}
	return sum
}
