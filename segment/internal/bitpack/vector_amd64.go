//go:build !purego

package bitpack

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// The kernels take groups of eight values, which fill exactly width bytes.

// unpackPlan moves each value of a group into a lane of its own: 16-byte loads
// at starts, a byte shuffle, a shift right, and a mask.
type unpackPlan struct {
	shuffle [64]byte
	shifts  [16]uint32
	starts  [4]uint64
}

// packPlan places fields of up to 56 bits: field k is shifted left by lefts[k],
// joined by the end of field k-1 shifted right by rights[k], and stored as eight
// bytes at starts[k], over the unused end of the store before.
type packPlan struct {
	lefts, rights, starts [8]uint64
}

// The plans, by width. A value is shifted by up to 7 bits within its lane, so a lane of 32
// bits unpacks widths up to 25, and one of 64 bits widths up to 57.
var (
	unpack32Plans [26]unpackPlan
	unpack64Plans [58]unpackPlan
	packPlans     [57]packPlan
)

func init() {
	for width := range unpack32Plans {
		unpack32Plans[width] = planUnpack(width, 4)
	}
	for width := range unpack64Plans {
		unpack64Plans[width] = planUnpack(width, 8)
	}
	for width := range uint64(len(packPlans)) {
		for k := range uint64(8) {
			p := &packPlans[width]
			bit := k * width
			p.lefts[k] = bit & 7
			p.rights[k] = width - bit&7
			p.starts[k] = bit >> 3
		}
	}
}

func planUnpack(width, laneBytes int) (p unpackPlan) {
	perLoad := 16 / laneBytes
	for k := range 8 {
		start := k / perLoad * perLoad * width / 8
		p.starts[k/perLoad] = uint64(start)
		p.shifts[k*laneBytes/4] = uint32(k * width & 7)
		for b := range laneBytes {
			p.shuffle[k*laneBytes+b] = byte(k*width/8 - start + b)
		}
	}
	return p
}

// packVector packs a leading multiple of eight values and returns how many.
func packVector[T Word](out []byte, src []T, width uint) int {
	done := packWide(out, src, width)
	return done + packGroups(out[Size(done, width):], src[done:], width)
}

// packGroups is packVector in AVX2.
func packGroups[T Word](out []byte, src []T, width uint) int {
	groups := len(src) / 8
	if !cpu.X86.HasAVX2 || groups == 0 {
		return 0
	}
	switch narrow := unsafe.Sizeof(src[0]) == 4; {
	case narrow && width >= 4 && width <= 28:
		pack32(&out[0], unsafe.Pointer(&src[0]), groups, width, &packPlans[2*width])
	case !narrow && width >= 8 && width <= 56:
		pack64(&out[0], unsafe.Pointer(&src[0]), groups, width, &packPlans[width])
	default:
		return 0
	}
	return groups * 8
}

// unpackVector unpacks a leading multiple of eight values and returns how many.
func unpackVector[T Word](dst []T, src []byte, width uint) int {
	// A group's last load ends less than 16 bytes past the group.
	groups := len(dst) / 8
	if groups*int(width)+16 > len(src) {
		groups = (len(src) - 16) / int(width)
	}
	if !cpu.X86.HasAVX2 || groups <= 0 {
		return 0
	}
	switch narrow := unsafe.Sizeof(dst[0]) == 4; {
	case narrow && width < uint(len(unpack32Plans)):
		unpack32(unsafe.Pointer(&dst[0]), &src[0], groups, width, 1<<width-1, &unpack32Plans[width])
	case !narrow && width < uint(len(unpack64Plans)):
		unpack64(unsafe.Pointer(&dst[0]), &src[0], groups, width, 1<<width-1, &unpack64Plans[width])
	default:
		return 0
	}
	return groups * 8
}

//go:noescape
func pack32(dst *byte, src unsafe.Pointer, groups int, width uint, plan *packPlan)

//go:noescape
func pack64(dst *byte, src unsafe.Pointer, groups int, width uint, plan *packPlan)

//go:noescape
func unpack32(dst unsafe.Pointer, src *byte, groups int, width uint, mask uint64, plan *unpackPlan)

//go:noescape
func unpack64(dst unsafe.Pointer, src *byte, groups int, width uint, mask uint64, plan *unpackPlan)
