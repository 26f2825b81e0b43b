// Package bufpool recycles byte buffers in power-of-two sizes.
package bufpool

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	minClass = 8  // 256 B
	maxClass = 26 // 64 MiB; larger buffers are left to the collector
)

// A pool holds pointers to first bytes, so that Put allocates no slice header.
var pools [maxClass + 1]sync.Pool

// Get returns an empty buffer with room for n bytes. Its spare capacity holds
// arbitrary bytes.
func Get(n int) []byte {
	class := bits.Len(uint(max(n, 1<<minClass) - 1))
	if class > maxClass {
		return make([]byte, 0, n)
	}
	if p, ok := pools[class].Get().(*byte); ok {
		return unsafe.Slice(p, 1<<class)[:0]
	}
	return make([]byte, 0, 1<<class)
}

// Put recycles b, which the caller must not use again. It ignores nil.
func Put(b []byte) {
	class := bits.Len(uint(cap(b))) - 1
	if class >= minClass && class <= maxClass {
		pools[class].Put(unsafe.SliceData(b))
	}
}

// Grow returns b with room for n more bytes, recycling b if it has to move.
func Grow(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	grown := append(Get(max(len(b)+n, cap(b)+cap(b)/4)), b...)
	Put(b)
	return grown
}

// Resize returns a buffer of length n and arbitrary content: b if it is large
// enough, else another, in which case b is recycled.
func Resize(b []byte, n int) []byte { return Grow(b[:0], n)[:n] }
