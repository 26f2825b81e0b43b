package zstdenc

import (
	"math/bits"
	"slices"

	"github.com/cowseg/cowseg/segment/internal/repeats"
)

// Each of a sequence's three numbers is a symbol, which stands for a range, and the low bits that
// tell the number within it.
type sequence struct {
	lowBits                 uint64 // of the literals' length, the match's length and the offset
	width                   uint8  // of lowBits
	literals, match, offset uint8
}

// A lengthAlphabet gives the symbol of a length, and its number of low bits.
type lengthAlphabet struct {
	short [128]lengthSymbol
	// Each longer range doubles the one before. The symbol is the number of low bits, plus this.
	longBase uint8
}

type lengthSymbol struct{ symbol, width uint8 }

// newLengthAlphabet takes the number of lengths that have a symbol each, and the low bits of the
// symbols that follow, up to the length 128.
func newLengthAlphabet(exact int, widths ...uint8) (a lengthAlphabet) {
	widths = append(make([]uint8, exact), widths...)
	length := 0
	for symbol, width := range widths {
		for range 1 << width {
			a.short[length] = lengthSymbol{uint8(symbol), width}
			length++
		}
	}
	a.longBase = uint8(len(widths) - bits.Len(uint(length-1)))
	return a
}

// The alphabets of RFC 8878, 3.1.1.3.2.1.1. A match's length counts from shortestMatch.
var (
	literalLengths = newLengthAlphabet(16, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6)
	matchLengths   = newLengthAlphabet(32, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5)
)

const shortestMatch = 3

func (a *lengthAlphabet) of(length uint) lengthSymbol {
	if length < uint(len(a.short)) {
		return a.short[length]
	}
	width := uint8(bits.Len(length) - 1)
	return lengthSymbol{a.longBase + width, width}
}

// An offset is a distance plus distanceBase. The lower ones stand for recent distances, of which
// only the latest is used here.
const (
	sameDistance = 1
	distanceBase = 3
)

type sequenceEncoder struct {
	sequences                  []sequence
	literals, matches, offsets fseTable
}

// append appends the section of the sequences that end in these matches.
func (e *sequenceEncoder) append(dst []byte, matches []repeats.Match) []byte {
	// The count takes one byte, or two. No page has the 32,512 that would take three.
	n := len(matches)
	if n >= 0x80 {
		dst = append(dst, byte(0x80|n>>8))
	}
	dst = append(dst, byte(n))
	if n == 0 {
		return dst
	}

	e.describe(matches)
	modes := len(dst)
	dst = append(dst, 0)
	for i, table := range []*fseTable{&e.literals, &e.offsets, &e.matches} {
		var mode byte
		dst, mode = table.build(dst, n)
		dst[modes] |= mode << (6 - 2*i)
	}
	return e.appendBits(dst)
}

// describe sets the sequences, and counts their symbols.
func (e *sequenceEncoder) describe(matches []repeats.Match) {
	clear(e.literals.counts[:])
	clear(e.matches.counts[:])
	clear(e.offsets.counts[:])
	e.sequences = slices.Grow(e.sequences[:0], len(matches))[:len(matches)]
	sequences := e.sequences
	last := repeats.Match{Distance: 1} // as every frame begins
	for i, m := range matches {
		literalLength := uint(m.Start - last.End)
		matchLength := uint(m.End-m.Start) - shortestMatch
		offset := uint(m.Distance) + distanceBase
		if m.Distance == last.Distance && literalLength > 0 { // with no literals, that offset means another
			offset = sameDistance
		}
		last = m

		literals := literalLengths.of(literalLength)
		match := matchLengths.of(matchLength)
		offsetWidth := uint8(bits.Len(offset) - 1)
		lowBits := low(offset, offsetWidth)<<(match.width&63) | low(matchLength, match.width)
		sequences[i] = sequence{
			lowBits:  lowBits<<(literals.width&63) | low(literalLength, literals.width),
			width:    literals.width + match.width + offsetWidth,
			literals: literals.symbol, match: match.symbol, offset: offsetWidth,
		}
		e.literals.counts[literals.symbol%maxSymbols]++
		e.matches.counts[match.symbol%maxSymbols]++
		e.offsets.counts[offsetWidth%maxSymbols]++
	}
}

func low(v uint, width uint8) uint64 { return uint64(v) & (1<<(width&63) - 1) }

// appendBits codes the sequences from the last to the first, since a decoder reads the bits backwards.
func (e *sequenceEncoder) appendBits(dst []byte) []byte {
	const maxSequenceBytes = (3*16 + 3*maxLog) / 8
	buffer, w := newBitWriter(dst, (len(e.sequences)+1)*maxSequenceBytes)

	last := e.sequences[len(e.sequences)-1]
	literals := e.literals.start(last.literals)
	match := e.matches.start(last.match)
	offset := e.offsets.start(last.offset)
	w = w.add(last.lowBits, uint(last.width)).flush(buffer)
	for i := len(e.sequences) - 2; i >= 0; i-- {
		s := &e.sequences[i]
		var shed uint64
		var width uint
		shed, width, offset = e.offsets.code(offset, s.offset)
		w = w.add(shed, width)
		shed, width, match = e.matches.code(match, s.match)
		w = w.add(shed, width)
		shed, width, literals = e.literals.code(literals, s.literals)
		w = w.add(shed, width).flush(buffer)
		w = w.add(s.lowBits, uint(s.width)).flush(buffer)
	}

	w = e.matches.finish(w, match)
	w = e.offsets.finish(w, offset)
	w = e.literals.finish(w, literals)
	return w.add(1, 1).end(buffer) // a decoder starts after the last set bit
}
