//go:build !purego

package dictionary

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/cowseg/cowseg/segment/internal/avx512"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// Each function here takes the values at the front of src, in whole groups. It returns how many it
// took, and how many of them it missed.

const (
	groupLen = 16
	// With AVX-512, strings are loaded in halves of a group, as so many bytes from the start of the first.
	halfGroupBytes = 128
)

// vectorScratch holds a strip between the passes of a kernel.
//
//nolint:unused // only assembly uses it
type vectorScratch struct {
	firstSlots [stripLen]uint32
	wanted     [stripLen]key // a vector of low words, and then one of their high ones
	found      [stripLen]key // or as many words
}

// clearBits lists, for each byte, the places of its bits that are 0.
//
//nolint:unused // only assembly uses it
var clearBits = func() (places [256][8]uint8) {
	for mask := range places {
		list := places[mask][:0]
		for place := range uint8(8) {
			if mask>>place&1 == 0 {
				list = append(list, place)
			}
		}
	}
	return places
}()

func wholeGroups(n int) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	return n / groupLen * groupLen
}

func (d *Words[T]) subtractVector(ids []uint32, src []T) (done, missed int) {
	done = wholeGroups(len(src))
	if done == 0 {
		return 0, 0
	}
	first := unsafe.Pointer(&src[0])
	low := int64(d.values[1])
	spanned := uint64(d.spanned)
	switch width := kernel.Width[T](); {
	case avx512.Usable && width == 4:
		return done, subtract32Wide(&d.table, ids[:done], first, low, spanned)
	case avx512.Usable:
		return done, subtract64Wide(&d.table, ids[:done], first, low, spanned)
	case width == 4:
		return done, subtract32(&d.table, ids[:done], first, low, spanned)
	}
	return done, subtract64(&d.table, ids[:done], first, low, spanned)
}

func (d *Words[T]) guessVector(ids []uint32, src []T) (done, missed int) {
	done = wholeGroups(len(src))
	if done == 0 {
		return 0, 0
	}
	first := unsafe.Pointer(&src[0])
	values := unsafe.Pointer(&d.values[0])
	switch width := kernel.Width[T](); {
	case avx512.Usable && width == 4:
		return done, guess32Wide(&d.table, ids[:done], first, values)
	case avx512.Usable:
		return done, guess64Wide(&d.table, ids[:done], first, values)
	case width == 4:
		return done, guess32(&d.table, ids[:done], first, values)
	}
	return done, guess64(&d.table, ids[:done], first, values)
}

func (d *Strings) guessVector(ids []uint32, src encoding.Strings) (done, missed int) {
	done = wholeGroups(src.Len())
	for done > 0 && loadedUpTo(src.Offsets[:done]) > len(src.Data) {
		done -= groupLen
	}
	switch {
	case done == 0:
		return 0, 0
	case avx512.Usable:
		return done, guessStringsWide(&d.table, ids[:done], &src.Offsets[0], &src.Data[0], &d.keys[0])
	}
	return done, guessStrings(&d.table, ids[:done], &src.Offsets[0], &src.Data[0], &d.keys[0])
}

// loadedUpTo returns where the last load of a kernel ends, for the strings with these starts.
func loadedUpTo(starts []int32) int {
	if avx512.Usable {
		return int(starts[len(starts)-groupLen/2]) + halfGroupBytes
	}
	return int(starts[len(starts)-1]) + maxShort + 1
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

//go:noescape
func subtract32Wide(t *table, ids []uint32, src unsafe.Pointer, low int64, spanned uint64) (missed int)

//go:noescape
func subtract64Wide(t *table, ids []uint32, src unsafe.Pointer, low int64, spanned uint64) (missed int)

//go:noescape
func guess32Wide(t *table, ids []uint32, src, values unsafe.Pointer) (missed int)

//go:noescape
func guess64Wide(t *table, ids []uint32, src, values unsafe.Pointer) (missed int)

//go:noescape
func guessStringsWide(t *table, ids []uint32, offsets *int32, data *byte, keys *key) (missed int)
