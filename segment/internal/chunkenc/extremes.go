package chunkenc

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/cowseg/cowseg/segment/internal/encoding"
)

// extremes tracks the least and greatest of some byte arrays. Most comparisons are settled by
// the first 16 bytes, which are held as two numbers.
type extremes struct {
	low, high         []byte
	lowHead, highHead head
	any               bool
}

type head struct{ first, second uint64 }

func (h head) less(other head) bool { return h.borrow(other) != 0 }

// borrow returns 1 if h is less than other, and else 0. It does not branch.
func (h head) borrow(other head) uint64 {
	_, borrow := bits.Sub64(h.second, other.second, 0)
	_, borrow = bits.Sub64(h.first, other.first, borrow)
	return borrow
}

// headMasks[n] keeps the first n bytes of a head.
var headMasks = func() (masks [17]head) {
	for n := range masks {
		masks[n] = head{^(^uint64(0) >> (8 * n)), ^(^uint64(0) >> (8 * max(n-8, 0)))}
	}
	return masks
}()

// headOf returns the first 16 bytes of v, padded with zeros.
func headOf(v []byte) head {
	if cap(v) < 16 {
		var padded [16]byte
		v = padded[:copy(padded[:], v)]
	}
	p := v[:16]
	mask := &headMasks[min(len(v), 16)]
	return head{binary.BigEndian.Uint64(p) & mask.first, binary.BigEndian.Uint64(p[8:]) & mask.second}
}

func (x *extremes) add(v []byte) {
	h := headOf(v)
	if !x.any {
		*x = extremes{v, v, h, h, true}
	}
	if !x.lowHead.less(h) && (h != x.lowHead || bytes.Compare(v, x.low) < 0) {
		x.low = v
		x.lowHead = h
	}
	if !h.less(x.highHead) && (h != x.highHead || bytes.Compare(v, x.high) > 0) {
		x.high = v
		x.highHead = h
	}
}

// extremesOf returns the extremes of src, which is not empty.
func extremesOf(src encoding.Strings) (x extremes) {
	x.add(src.At(src.Len() - 1)) // so that sorted strings do not each move an extreme
	for i := 0; i < src.Len(); i = x.nextOutside(src, i+1) {
		x.add(src.At(i))
	}
	return x
}

// nextOutside returns the first string from i on whose head does not show it to lie between the extremes.
func (x *extremes) nextOutside(src encoding.Strings, i int) int {
	low := x.lowHead
	high := x.highHead
	data := src.Data
	start := uint(src.Offsets[i])
	for _, end := range src.Offsets[i+1:] {
		if start+16 > uint(len(data)) {
			break
		}
		p := data[start : start+16]
		mask := &headMasks[min(uint(end)-start, 16)]
		h := head{binary.BigEndian.Uint64(p) & mask.first, binary.BigEndian.Uint64(p[8:]) & mask.second}
		if low.borrow(h)&h.borrow(high) == 0 {
			break
		}
		start = uint(end)
		i++
	}
	return i
}

const (
	// rankedEntries is how many of a dictionary's least entries are kept in order, and of its greatest.
	rankedEntries = 32
	// glance is the ids at the front of a page among which the very least and greatest are looked for.
	glance = 128
)

// ranks finds the extremes of the pages of a dictionary, mostly without comparing a string. A page is
// likely to use one of the dictionary's least entries, and one of its greatest.
type ranks struct {
	entries         int      // that have been ranked
	least, greatest []uint32 // ids, the most extreme first
	leastLimit      head     // of the last of least, once that is full
	greatestLimit   head
	used            []bool // by id, in the page at hand
}

func (r *ranks) reset() {
	r.entries = 0
	r.least = r.least[:0]
	r.greatest = r.greatest[:0]
}

// extremesOf returns the least and greatest of the entries that ids name, which is one at least. Since
// the last call, entries may only have grown.
func (r *ranks) extremesOf(ids []uint32, entries encoding.Strings) (low, high []byte) {
	r.rankNew(entries)
	if front := ids[:min(len(ids), glance)]; slices.Contains(front, r.least[0]) && slices.Contains(front, r.greatest[0]) {
		return entries.At(int(r.least[0])), entries.At(int(r.greatest[0]))
	}

	r.used = append(r.used[:0], make([]bool, entries.Len())...)
	used := r.used
	for _, id := range ids {
		used[id] = true
	}
	isUsed := func(id uint32) bool { return used[id] }
	least := slices.IndexFunc(r.least, isUsed)
	greatest := slices.IndexFunc(r.greatest, isUsed)
	if least >= 0 && greatest >= 0 {
		return entries.At(int(r.least[least])), entries.At(int(r.greatest[greatest]))
	}
	var x extremes
	for id := range used {
		if used[id] {
			x.add(entries.At(id))
		}
	}
	return x.low, x.high
}

// rankNew ranks the entries that were added since the last call.
func (r *ranks) rankNew(entries encoding.Strings) {
	ascending := func(id uint32, v []byte) int { return bytes.Compare(entries.At(int(id)), v) }
	descending := func(id uint32, v []byte) int { return -ascending(id, v) }
	// insert returns the ids with one more in its place, and the head of their last.
	insert := func(ids []uint32, id int, order func(uint32, []byte) int) ([]uint32, head) {
		place, _ := slices.BinarySearchFunc(ids, entries.At(id), order)
		ids = slices.Insert(ids, place, uint32(id))
		ids = ids[:min(len(ids), rankedEntries)]
		return ids, headOf(entries.At(int(ids[len(ids)-1])))
	}
	for id := r.entries; id < entries.Len(); id++ {
		h := headOf(entries.At(id))
		if id < rankedEntries || !r.leastLimit.less(h) {
			r.least, r.leastLimit = insert(r.least, id, ascending)
		}
		if id < rankedEntries || !h.less(r.greatestLimit) {
			r.greatest, r.greatestLimit = insert(r.greatest, id, descending)
		}
	}
	r.entries = entries.Len()
}
