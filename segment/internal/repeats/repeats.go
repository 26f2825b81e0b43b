// Package repeats finds the parts of a page that repeat earlier ones, which is the first half of Zstd.
//
// It looks positions up by their next six bytes until one has been seen before, extends that match
// both ways, and goes on from its end. On short values, most of the time goes to branches that the
// processor cannot foresee. So the kernel has only one for each match. It finds the same matches as its
// twin in Go.
package repeats

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	// MaxText is the longest text that can be searched, since a position has 16 bits.
	MaxText = math.MaxUint16
	// MinLength is the length of the shortest match.
	MinLength = 4
	// Reach is the bytes that are compared in one step. So many can be read on either side of a text.
	Reach = 32

	slotBits = 14
	// factor spreads six bytes of a word over the high bits of a product. Its zeros drop the other two.
	factor = 0xCF1BBCDCBF9B << 16
	// So many positions in a row are looked up. One more is then passed over for each 1<<skipShift
	// bytes since the last match, so that text which does not repeat is soon done with.
	tries     = 4
	skipShift = 6
	// tail is the end of a text in which no row of tries starts, so that none reads past it.
	tail = tries + 8
)

// A Match says that text[Start:End] is the same as what begins Distance bytes before it.
type Match struct{ Start, End, Distance uint16 }

// A Finder is the scratch space of a search. The zero value is ready for use.
type Finder struct {
	table  [1 << slotBits]uint16 // the latest position with each hash
	padded [Reach + MaxText + Reach]byte
	size   int // of the text
	// The first match is an empty one, so that there always is a last one.
	matches [1 + MaxText/MinLength]Match
}

// Find returns the matches of text, in order and without overlap. They last until the next call.
// text has at most MaxText bytes, and is only read.
func (f *Finder) Find(text []byte) []Match {
	return f.find(text, haveKernel)
}

// Text returns the Finder's copy of the last text. Its capacity has Reach bytes more.
func (f *Finder) Text() []byte { return f.padded[Reach : Reach+f.size] }

func (f *Finder) find(text []byte, useKernel bool) []Match {
	f.size = copy(f.padded[Reach:][:MaxText], text)
	clear(f.table[:])
	f.matches[0] = Match{Distance: 1}
	if useKernel {
		return f.matches[1:][:searchVector(f)]
	}
	return f.matches[1:][:f.search()]
}

// search returns the number of matches.
func (f *Finder) search() (count int) {
	// An empty slot stands for position 0. That one is not looked up, so no distance is 0.
	for at := 1; at < f.size-tail; {
		last := &f.matches[count]
		lastEnd := int(last.End)
		hit, distance := f.try(at, int(last.Distance))
		if distance == 0 {
			at += tries + (at-lastEnd)>>skipShift
			continue
		}
		start := f.sameSince(hit, distance)
		at = f.sameUntil(hit, distance)
		if start <= int(last.Start) { // it covers the last match, and takes its place
			start = int(last.Start)
		} else {
			start = max(start, lastEnd)
			count++
		}
		f.matches[count] = Match{Start: uint16(start), End: uint16(at), Distance: uint16(distance)}
		f.enter(at - 2)
	}
	return count
}

func (f *Finder) word(at int) uint64 { return binary.LittleEndian.Uint64(f.padded[Reach+at:]) }

// enter puts a position in the table, and returns the one that it replaces.
func (f *Finder) enter(at int) (earlier int) {
	slot := &f.table[f.word(at)*factor>>(64-slotBits)]
	earlier = int(*slot)
	*slot = uint16(at)
	return earlier
}

// try enters a row of positions, up to the first that begins a match. The distance is 0 if none does.
func (f *Finder) try(from, lastDistance int) (hit, distance int) {
	for at := from; at < from+tries; at++ {
		// Values of one length repeat at one distance, which Zstd writes in next to no bits. So before
		// each pair of positions, the one after it is tried at the last distance.
		if ahead := at + 2; (at-from)%2 == 0 && uint32(f.word(ahead)) == uint32(f.word(ahead-lastDistance)) {
			return ahead, lastDistance
		}
		if earlier := f.enter(at); uint32(f.word(earlier)) == uint32(f.word(at)) {
			return at, at - earlier
		}
	}
	return 0, 0
}

// sameUntil returns the first position from at on that does not repeat, or the end of the text.
func (f *Finder) sameUntil(at, distance int) int {
	for ; at < f.size; at += 8 {
		if difference := f.word(at) ^ f.word(at-distance); difference != 0 {
			return min(at+bits.TrailingZeros64(difference)/8, f.size)
		}
	}
	return f.size
}

// sameSince returns the first position from which the text repeats up to at, but not more than Reach
// before it.
func (f *Finder) sameSince(at, distance int) int {
	limit := max(at-Reach, distance)
	for ; at > limit; at -= 8 {
		if difference := f.word(at-8) ^ f.word(at-8-distance); difference != 0 {
			return max(at-bits.LeadingZeros64(difference)/8, limit)
		}
	}
	return limit
}
