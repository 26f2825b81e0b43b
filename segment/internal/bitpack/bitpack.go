// Package bitpack packs integers into a fixed number of bits each, least significant bit
// first, as Parquet's encodings do. With a width of 3:
//
//	byte 0    byte 1    byte 2
//	ccbbbaaa  feeedddc  hhhgggff
package bitpack

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/cowseg/cowseg/internal/bitmap"
)

// Word is an integer that can be packed.
type Word interface{ uint32 | uint64 }

// Size returns the bytes that hold n values of the given width.
func Size(n int, width uint) int { return (n*int(width) + 7) >> 3 }

// Pack appends src, whose values must fit the width. The last byte is padded
// with zero bits.
func Pack[T Word](dst []byte, src []T, width uint) []byte {
	if width == 0 {
		return dst
	}
	size := Size(len(src), width)
	dst = slices.Grow(dst, size+packSlack)
	out := dst[len(dst) : len(dst)+size+packSlack]
	done := packVector(out, src, width)
	packScalar(out[Size(done, width):], src[done:], width)
	return dst[:len(dst)+size]
}

// packSlack is the room that the packers may scribble on after their output.
const packSlack = 64

func packScalar[T Word](out []byte, src []T, width uint) {
	// Eight values make a whole number of bytes, so each group starts afresh.
	switch w := width & 63; {
	case width <= 8:
		for ; len(src) >= 8; src, out = src[8:], out[w:] {
			binary.LittleEndian.PutUint64(out, join4(src, w)|join4(src[4:], w)<<(4*w&63))
		}
	case width < 16:
		for ; len(src) >= 8; src, out = src[8:], out[w:] {
			high := join4(src[4:], w)
			binary.LittleEndian.PutUint64(out, join4(src, w)|high<<(4*w&63))
			binary.LittleEndian.PutUint64(out[8:], high>>((64-4*w)&63))
		}
	}
	// The rest go one at a time. acc gathers the bits that are not yet stored for good, and used
	// counts them.
	var acc uint64
	var used uint
	if width <= 56 {
		// Up to 7 bits left over and one value fit a word, so each value is one store. Pack made room
		// for every store, and a bounds check here costs a third of the speed.
		p := unsafe.Pointer(unsafe.SliceData(out))
		for _, v := range src {
			acc |= uint64(v) << (used & 63)
			binary.LittleEndian.PutUint64((*[8]byte)(p)[:], acc)
			used += width
			p = unsafe.Add(p, used>>3)
			acc >>= used & 56
			used &= 7
		}
		return
	}
	for _, v := range src {
		acc |= uint64(v) << used
		used += width
		if used >= 64 {
			binary.LittleEndian.PutUint64(out, acc)
			out = out[8:]
			used -= 64
			acc = uint64(v) >> (width - used)
		}
	}
	binary.LittleEndian.PutUint64(out, acc)
}

// join4 returns the first four values of v side by side, w bits each.
func join4[T Word](v []T, w uint) uint64 {
	_ = v[3]
	return uint64(v[0]) | uint64(v[1])<<(w&63) | (uint64(v[2])|uint64(v[3])<<(w&63))<<(2*w&63)
}

// Unpack fills dst from src, which must hold Size(len(dst), width) bytes. It
// is faster when src goes on past them.
func Unpack[T Word](dst []T, src []byte, width uint) {
	if width == 0 {
		clear(dst)
		return
	}
	if done := unpackVector(dst, src, width); done < len(dst) {
		unpackScalar(dst[done:], src[Size(done, width):], width)
	}
}

func unpackScalar[T Word](dst []T, src []byte, width uint) {
	i := 0
	// A value starts up to 7 bits into a byte, so one of up to 57 bits takes one load.
	if width <= 57 {
		mask := uint64(1)<<width - 1
		for bit := uint(0); i < len(dst) && int(bit>>3)+8 <= len(src); i, bit = i+1, bit+width {
			dst[i] = T(binary.LittleEndian.Uint64(src[bit>>3:]) >> (bit & 7) & mask)
		}
	}
	for ; i < len(dst); i++ {
		dst[i] = T(At(src, i, width))
	}
}

// At returns value i of src.
func At(src []byte, i int, width uint) uint64 {
	bit := uint(i) * width
	v := bitmap.Word(src, int(bit>>3)) >> (bit & 7)
	if bit&7+width > 64 {
		v |= uint64(src[bit>>3+8]) << (64 - bit&7)
	}
	return v & (1<<width - 1)
}

// Pick sets dst[i] to the value at positions[i], for as long as those are below end, and returns
// how many it set. The first value of src has the position start. width is at most 32.
func Pick(dst []uint32, src []byte, width uint, positions []uint32, start, end int) int {
	dst = dst[:len(positions)]
	mask := uint64(1)<<width - 1
	for i, position := range positions {
		if int(position) >= end {
			return i
		}
		bit := uint(int(position)-start) * width
		dst[i] = uint32(bitmap.Word(src, int(bit>>3)) >> (bit & 7) & mask)
	}
	return len(positions)
}
