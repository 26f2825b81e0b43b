// Package zstdenc writes a page as a Zstandard frame (RFC 8878) of one block:
//
//	frame header | block header | literals, in Huffman codes | sequences, in FSE codes
//
// A sequence is some literals and then a match. Package repeats finds the matches, and a library codes
// the literals. A general encoder is made for long streams, and takes twice as long over a page.
package zstdenc

import (
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/huff0"

	"github.com/cowseg/cowseg/segment/internal/repeats"
)

// The sizes of input that an Encoder takes. The frame's header counts from MinSize.
const (
	MinSize = 256
	MaxSize = repeats.MaxText
)

const (
	frameHeader = "\x28\xB5\x2F\xFD\x60" // a single segment, whose size follows in two bytes

	blockHeaderSize = 3
	lastBlock       = 1
	rawBlock        = 0 << 1
	compressedBlock = 2 << 1
)

// An Encoder is scratch space. The zero value is ready for use. What it writes depends on the input alone.
type Encoder struct {
	finder    repeats.Finder
	literals  [MaxSize + repeats.Reach]byte
	huffman   huff0.Scratch
	sequences sequenceEncoder
}

// Append appends the frame of src, whose size is from MinSize to MaxSize.
func (e *Encoder) Append(dst, src []byte) []byte {
	dst = binary.LittleEndian.AppendUint16(append(dst, frameHeader...), uint16(len(src)-MinSize))
	dst = append(dst, make([]byte, blockHeaderSize)...)
	start := len(dst)

	matches := e.finder.Find(src)
	dst = e.appendLiterals(dst, e.gatherLiterals(e.finder.Text(), matches))
	dst = e.sequences.append(dst, matches)

	kind := compressedBlock
	if len(dst)-start >= len(src) { // the format allows no block that is larger than its content
		kind = rawBlock
		dst = append(dst[:start], src...)
	}
	appendLittleEndian(dst[:start-blockHeaderSize], uint64(lastBlock|kind|(len(dst)-start)<<3), blockHeaderSize)
	return dst
}

// gatherLiterals returns the bytes of text that are in no match.
func (e *Encoder) gatherLiterals(text []byte, matches []repeats.Match) []byte {
	const step = repeats.Reach
	from := 0
	size := 0
	for _, m := range matches {
		// One fixed move beats a call, and the next literals overwrite what it spills.
		if n := int(m.Start) - from; n <= step {
			piece := [step]byte(text[from : from+step])
			*(*[step]byte)(e.literals[size:]) = piece
			size += n
		} else {
			size += copy(e.literals[size:], text[from:m.Start])
		}
		from = int(m.End)
	}
	size += copy(e.literals[size:], text[from:])
	return e.literals[:size]
}

// appendLiterals appends the section of the literals. Its header has their kind in two bits, a format
// in two more, and then their sizes.
func (e *Encoder) appendLiterals(dst, literals []byte) []byte {
	const (
		raw   = 0
		coded = 2
	)
	// The format says how many bits each size has, and whether the codes are in one stream or four.
	format, sizeBits, compress := 3, 18, huff0.Compress4X
	if len(literals) < 1<<10 {
		format, sizeBits, compress = 0, 10, huff0.Compress1X
	}
	e.huffman.Reuse = huff0.ReusePolicyNone
	e.huffman.WantLogLess = 4 // codes must save a sixteenth, to be worth decoding
	codes, _, err := compress(literals, &e.huffman)
	if err != nil { // they are too few, too even or all alike
		const longestFormat = 3
		return append(appendLittleEndian(dst, uint64(raw|longestFormat<<2|len(literals)<<4), 3), literals...)
	}
	header := coded | format<<2 | len(literals)<<4 | len(codes)<<(4+sizeBits)
	return append(appendLittleEndian(dst, uint64(header), (4+2*sizeBits)/8), codes...)
}

func appendLittleEndian(dst []byte, v uint64, size int) []byte {
	for i := range size {
		dst = append(dst, byte(v>>(8*i)))
	}
	return dst
}

// A bitWriter appends bits to a buffer that has room for them, the least significant first. It is
// passed by value so that it stays in registers.
type bitWriter struct {
	size    int    // of the buffer, in whole bytes
	pending uint64 // the bits after those
	count   uint   // of pending
}

// newBitWriter returns dst, extended by room for so many bytes, and a writer at its old end.
func newBitWriter(dst []byte, room int) ([]byte, bitWriter) {
	const spill = 8 // flush stores a whole word
	return slices.Grow(dst, room+spill)[:len(dst)+room+spill], bitWriter{size: len(dst)}
}

// add takes a value that fits its width. At most 56 bits may be added between flushes.
func (w bitWriter) add(value uint64, width uint) bitWriter {
	w.pending |= value << (w.count & 63)
	w.count += width
	return w
}

func (w bitWriter) flush(buffer []byte) bitWriter {
	binary.LittleEndian.PutUint64(buffer[w.size:w.size+8], w.pending)
	return bitWriter{size: w.size + int(w.count>>3), pending: w.pending >> (w.count & 56), count: w.count & 7}
}

// end returns the buffer up to the last bit, with the rest of its byte clear.
func (w bitWriter) end(buffer []byte) []byte {
	w.flush(buffer)
	return buffer[:w.size+int(w.count+7)/8]
}
