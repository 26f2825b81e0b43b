//go:build !purego

package dictionary

import (
	"unsafe"

	"github.com/cowseg/cowseg/segment/internal/avx512"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// Each function here takes the values at the front of src, in whole groups. It returns how many it
// took, and how many of them it missed.

const (
	groupLen = 16
	// Strings are loaded in halves of a group, as so many bytes from the start of the first.
	halfGroupBytes = 128
)

// vectorScratch holds a strip between the passes of a kernel.
//
//nolint:unused // only assembly uses it
type vectorScratch struct {
	firstSlots [stripLen]uint32
	wanted     [stripLen]key // by halves of a group: the low words, and then the high ones
	found      [stripLen]key // or as many words
}

func wholeGroups(n int) int {
	if !avx512.Usable {
		return 0
	}
	return n / groupLen * groupLen
}

func (d *Words[T]) subtractVector(ids []uint32, src []T) (done, missed int) {
	done = wholeGroups(len(src))
	switch {
	case done == 0:
		return 0, 0
	case kernel.Width[T]() == 4:
		return done, subtract32(&d.table, ids[:done], unsafe.Pointer(&src[0]), int64(d.values[1]), uint64(d.spanned))
	}
	return done, subtract64(&d.table, ids[:done], unsafe.Pointer(&src[0]), int64(d.values[1]), uint64(d.spanned))
}

func (d *Words[T]) guessVector(ids []uint32, src []T) (done, missed int) {
	done = wholeGroups(len(src))
	switch {
	case done == 0:
		return 0, 0
	case kernel.Width[T]() == 4:
		return done, guess32(&d.table, ids[:done], unsafe.Pointer(&src[0]), unsafe.Pointer(&d.values[0]))
	}
	return done, guess64(&d.table, ids[:done], unsafe.Pointer(&src[0]), unsafe.Pointer(&d.values[0]))
}

func (d *Strings) guessVector(ids []uint32, src encoding.Strings) (done, missed int) {
	done = wholeGroups(src.Len())
	for done > 0 && int(src.Offsets[done-groupLen/2])+halfGroupBytes > len(src.Data) {
		done -= groupLen
	}
	if done == 0 {
		return 0, 0
	}
	return done, guessStrings(&d.table, ids[:done], &src.Offsets[0], &src.Data[0], &d.keys[0])
}

//go:noescape
func subtract32(t *table, ids []uint32, src unsafe.Pointer, low int64, spanned uint64) (missed int)

//go:noescape
func subtract64(t *table, ids []uint32, src unsafe.Pointer, low int64, spanned uint64) (missed int)

//go:noescape
func guess32(t *table, ids []uint32, src, values unsafe.Pointer) (missed int)

//go:noescape
func guess64(t *table, ids []uint32, src, values unsafe.Pointer) (missed int)

//go:noescape
func guessStrings(t *table, ids []uint32, offsets *int32, data *byte, keys *key) (missed int)
