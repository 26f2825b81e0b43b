package encoding

import (
	"encoding/binary"
	"math"

	"github.com/cowseg/cowseg/internal/bitmap"
	"github.com/cowseg/cowseg/segment/internal/bitpack"
	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// minRunBits is the packed size from which a repeat becomes a run: a run costs
// its own header and that of the packed values after it, and slows readers down.
const minRunBits = 64

// AppendHybrid appends src in the RLE and bit-packing hybrid, without a length.
func AppendHybrid(dst []byte, src []uint32, width uint) []byte {
	// src[pending:i] is yet to be packed. It grows by whole groups of eight, since only the last
	// group of all may be padded.
	pending := 0
	for i := kernel.FirstUniform(src); i < len(src); i += kernel.FirstUniform(src[i:]) {
		if n := runLength(src[i:]); i+n < len(src) && n*int(width) < minRunBits {
			i += n &^ 7
			continue
		}
		dst = appendPacked(dst, src[pending:i], width)
		// Packed values come eight at a time, so among long runs a short one is cheaper as a run too.
		// saved is the bits that recent runs have saved over packing. Write runs until a short one
		// would use that up.
		runBits := 8 * (1 + bitmap.Bytes(int(width))) // a byte of header, and the value
		for saved := 0; i < len(src); {
			n := runLength(src[i:])
			saved = min(saved+n*int(width)-runBits, minRunBits)
			if saved < 0 && n < 8 {
				break
			}
			dst = AppendRun(dst, src[i], n, width)
			i += n
		}
		pending = i
	}
	return appendPacked(dst, src[pending:], width)
}

// runLength returns how many values at the front of src equal the first.
func runLength(src []uint32) int {
	n := 0
	twice := uint64(src[0]) * (1<<32 + 1) // the value in both halves of a word
	for pairs := kernel.Cast[uint64](src); len(pairs) >= 2 && (pairs[0]^twice)|(pairs[1]^twice) == 0; pairs = pairs[2:] {
		n += 4
	}
	for n < len(src) && src[n] == src[0] {
		n++
	}
	return n
}

// AppendRun appends a hybrid run of n times v.
func AppendRun(dst []byte, v uint32, n int, width uint) []byte {
	dst = binary.AppendUvarint(dst, uint64(n)<<1)
	return binary.LittleEndian.AppendUint32(dst, v)[:len(dst)+bitmap.Bytes(int(width))]
}

func appendPacked(dst []byte, src []uint32, width uint) []byte {
	if len(src) == 0 {
		return dst
	}
	groups := bitmap.Bytes(len(src))
	dst = binary.AppendUvarint(dst, uint64(groups)<<1|1)
	return padTo(bitpack.Pack(dst, src, width), len(dst)+groups*int(width))
}

func padTo(dst []byte, size int) []byte { return append(dst, make([]byte, size-len(dst))...) }

// AppendHybridBits is AppendHybrid of width 1 for the first n bits of mask.
// The rest of the last byte must be clear.
func AppendHybridBits(dst, mask []byte, n int) []byte {
	packed := func(b []byte) {
		if len(b) > 0 {
			dst = append(binary.AppendUvarint(dst, uint64(len(b))<<1|1), b...)
		}
	}
	pending := 0
	// A run starts only at a whole word of equal bits. All between runs is copied as it is.
	whole := n >> 3
	for i := 0; i+8 <= whole; {
		if w := binary.LittleEndian.Uint64(mask[i:]); w != 0 && w != math.MaxUint64 {
			i += 8
			continue
		}
		end := i + 8
		for end < whole && mask[end] == mask[i] {
			end++
		}
		packed(mask[pending:i])
		dst = AppendRun(dst, uint32(mask[i]&1), (end-i)*8, 1)
		pending = end
		i = end
	}
	packed(mask[pending:bitmap.Bytes(n)])
	return dst
}

// run is one run of the hybrid encoding. If packed, its values are at the front
// of bits, which goes on to the end of the input.
type run struct {
	n      int
	value  uint32
	packed bool
	bits   []byte
	rest   []byte // the runs after it
}

// next moves to the following run, and reports whether there is a sound one.
func (r *run) next(width uint) bool {
	header, k := binary.Uvarint(r.rest)
	if k <= 0 || header < 2 || header > math.MaxUint32 || width > 32 {
		return false
	}
	src := r.rest[k:]
	r.n = int(header >> 1)
	r.packed = header&1 != 0
	r.bits = src
	size := bitmap.Bytes(int(width))
	if r.packed {
		size = r.n * int(width)
		r.n *= 8
	}
	if size > len(src) {
		return false
	}
	if !r.packed {
		v := bitmap.Word(src[:size], 0)
		if v>>width != 0 {
			return false
		}
		r.value = uint32(v)
	}
	r.rest = src[size:]
	return true
}

// HybridHolds reports whether src is well formed and holds n values. It lets a
// caller check a count before allocating for it.
func HybridHolds(src []byte, width uint, n int) bool {
	r := run{rest: src}
	for ; n > 0; n -= r.n {
		if !r.next(width) {
			return false
		}
	}
	return true
}

// DecodeHybrid fills dst with the first values of src.
func DecodeHybrid(dst []uint32, src []byte, width uint) error {
	r := run{rest: src}
	for len(dst) > 0 {
		if !r.next(width) {
			return ErrMalformed
		}
		out := dst[:min(r.n, len(dst))]
		if r.packed {
			bitpack.Unpack(out, r.bits, width)
		} else {
			for i := range out {
				out[i] = r.value
			}
		}
		dst = dst[len(out):]
	}
	return nil
}

// DecodeHybridBits decodes n values of width 1 into the first bits of mask.
func DecodeHybridBits(mask, src []byte, n int) error {
	r := run{rest: src}
	for at := 0; at < n; at += r.n {
		if !r.next(1) {
			return ErrMalformed
		}
		if r.packed {
			bitmap.Copy(mask, at, r.bits, 0, min(r.n, n-at))
		} else {
			bitmap.Fill(mask, at, min(r.n, n-at), r.value != 0)
		}
	}
	return nil
}

// PickHybrid sets dst[i] to the value at positions[i] without decoding the
// others. The positions ascend.
func PickHybrid(dst []uint32, src []byte, width uint, positions []uint32) error {
	r := run{rest: src}
	for start := 0; len(positions) > 0; start += r.n {
		if !r.next(width) {
			return ErrMalformed
		}
		n := 0 // the positions in this run
		if r.packed {
			n = bitpack.Pick(dst, r.bits, width, positions, start, start+r.n)
		} else {
			for ; n < len(positions) && int(positions[n]) < start+r.n; n++ {
				dst[n] = r.value
			}
		}
		dst = dst[n:]
		positions = positions[n:]
	}
	return nil
}
