//go:build !purego

package bitpack

import (
	"unsafe"

	"github.com/cowseg/cowseg/segment/internal/avx512"
)

// A widePlan packs eight fields of 8 to 56 bits, each in a lane of its own. A shift takes each to its
// place within a byte. Neighbours share a byte but no others do, so one permutation of bytes can
// place the even fields, and another the odd ones.
type widePlan struct {
	shifts  [8]uint64
	sources [2][64]byte // for each byte of the output, the byte of the lanes that it comes from
	filled  [2]uint64   // a bit for each byte of the output that has a source
}

// widePlans are by the width of a field.
var widePlans = func() (plans [57]widePlan) {
	for width := 8; width < len(plans); width++ {
		p := &plans[width]
		for field := range 8 {
			bit := field * width
			p.shifts[field] = uint64(bit % 8)
			for at := bit / 8; at <= (bit+width-1)/8; at++ {
				p.sources[field%2][at] = byte(8*field + at - bit/8)
				p.filled[field%2] |= 1 << at
			}
		}
	}
	return plans
}()

// packWide is packVector in AVX-512, which takes sixteen values at a time.
func packWide[T Word](out []byte, src []T, width uint) int {
	n := len(src) &^ 15
	if !avx512.Usable || n == 0 {
		return 0
	}
	switch narrow := unsafe.Sizeof(src[0]) == 4; {
	case narrow && width < 4:
		packTiny32(&out[0], unsafe.Pointer(&src[0]), n, width, (1<<width-1)*0x0101010101010101)
	case narrow && width <= 28:
		packWide32(&out[0], unsafe.Pointer(&src[0]), n, width, &widePlans[2*width])
	case !narrow && width >= 8 && width <= 56:
		packWide64(&out[0], unsafe.Pointer(&src[0]), n, width, &widePlans[width])
	default:
		return 0
	}
	return n
}

//go:noescape
func packTiny32(dst *byte, src unsafe.Pointer, n int, width uint, bitsInBytes uint64)

//go:noescape
func packWide32(dst *byte, src unsafe.Pointer, n int, width uint, plan *widePlan)

//go:noescape
func packWide64(dst *byte, src unsafe.Pointer, n int, width uint, plan *widePlan)
