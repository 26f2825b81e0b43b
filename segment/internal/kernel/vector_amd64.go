//go:build !purego

package kernel

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// permutation gives, for each 32-bit lane of a result, the lane that it comes
// from, or -1 for zero.
type permutation [8]int8

// The permutations for a byte of mask over 32-bit values, and a nibble over 64-bit ones.
var (
	compactLanes32, expandLanes32 [256]permutation
	compactLanes64, expandLanes64 [16]permutation
)

func init() {
	planLanes(compactLanes32[:], expandLanes32[:], 1)
	planLanes(compactLanes64[:], expandLanes64[:], 2)
}

func planLanes(compact, expand []permutation, lanesPerValue int8) {
	for mask := range compact {
		var dense int8
		for lane := range int8(8) {
			expand[mask][lane] = -1
			if mask>>(lane/lanesPerValue)&1 != 0 {
				compact[mask][dense] = lane
				expand[mask][lane] = dense
				dense++
			}
		}
	}
}

// vectorise reports whether n values are enough for a kernel, all of which take
// eight at a time.
func vectorise(n int) bool { return n >= 8 && cpu.X86.HasAVX2 }

func first[T Word](s []T) unsafe.Pointer { return unsafe.Pointer(&s[0]) }

func compactVector[T Word](dst, src []T, mask []byte) (read, written int) {
	if !vectorise(len(src)) {
		return 0, 0
	}
	mask = mask[:len(src)/8]
	if Width[T]() == 4 {
		return 8 * len(mask), compact32(first(dst), first(src), mask)
	}
	return 8 * len(mask), compact64(first(dst), first(src), mask)
}

func expandVector[T Word](dst, src []T, mask []byte) (written, read int) {
	if !vectorise(min(len(dst), len(src))) {
		return 0, 0
	}
	mask = mask[:len(dst)/8]
	if Width[T]() == 4 {
		return expand32(first(dst), first(src), len(src)-8, mask)
	}
	return expand64(first(dst), first(src), len(src)-8, mask)
}

func minMaxVector[T Word](src []T, float bool) (lo, hi T, ok bool) {
	if !vectorise(len(src)) {
		return 0, 0, false
	}
	var flip T
	if float {
		flip = -1 ^ Ordered(T(-1)) // all but the sign
	}
	if Width[T]() == 4 {
		lo, hi := minMax32(first(src), len(src), int32(flip))
		return T(lo), T(hi), true
	}
	lo64, hi64 := minMax64(first(src), len(src), int64(flip))
	return T(lo64), T(hi64), true
}

// passMixedVector returns the values before the first group of eight equal ones, or before the last few.
func passMixedVector(src []uint32) int {
	if !vectorise(len(src)) {
		return 0
	}
	return passMixed(src[:len(src)&^7])
}

func deltasVector[T Word](dst, src []T) (least T, ok bool) {
	if !vectorise(len(dst)) {
		return 0, false
	}
	if Width[T]() == 4 {
		return T(deltas32(first(dst), first(src), len(dst))), true
	}
	return T(deltas64(first(dst), first(src), len(dst))), true
}

func rebaseVector[T Word](values []T, base T) (done int, union T) {
	if !vectorise(len(values)) {
		return 0, 0
	}
	done = len(values) &^ 7
	if Width[T]() == 4 {
		return done, T(rebase32(first(values), done, int32(base)))
	}
	return done, T(rebase64(first(values), done, int64(base)))
}

func prefixSumVector[T Word](values []T, start, step T) (done int) {
	if !vectorise(len(values)) {
		return 0
	}
	done = len(values) &^ 7
	if Width[T]() == 4 {
		prefixSum32(first(values), done, int32(start), int32(step))
	} else {
		prefixSum64(first(values), done, int64(start), int64(step))
	}
	return done
}

//go:noescape
func compact32(dst, src unsafe.Pointer, mask []byte) int

//go:noescape
func compact64(dst, src unsafe.Pointer, mask []byte) int

//go:noescape
func expand32(dst, src unsafe.Pointer, lastLoad int, mask []byte) (written, read int)

//go:noescape
func expand64(dst, src unsafe.Pointer, lastLoad int, mask []byte) (written, read int)

//go:noescape
func minMax32(src unsafe.Pointer, n int, flip int32) (lo, hi int32)

//go:noescape
func minMax64(src unsafe.Pointer, n int, flip int64) (lo, hi int64)

//go:noescape
func passMixed(src []uint32) int

//go:noescape
func deltas32(dst, src unsafe.Pointer, n int) int32

//go:noescape
func deltas64(dst, src unsafe.Pointer, n int) int64

//go:noescape
func rebase32(values unsafe.Pointer, n int, base int32) int32

//go:noescape
func rebase64(values unsafe.Pointer, n int, base int64) int64

//go:noescape
func prefixSum32(values unsafe.Pointer, n int, start, step int32)

//go:noescape
func prefixSum64(values unsafe.Pointer, n int, start, step int64)
