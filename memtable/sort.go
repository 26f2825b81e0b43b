package memtable

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
)

// An item stands for a key while sorting. Words compare as keys do, so the keys themselves are
// rarely touched. If the keys are numbers, the word is the number. Otherwise it holds the next
// seven bytes of the key, then how many are left (8 for more than seven).
type item struct {
	word    uint64
	row     uint32
	repeats bool // once sorted: its key is that of the item before it
}

const (
	wordBytes      = 7
	insertionItems = 24
	// maxDigitBits keeps the counts of a split within a core's first cache.
	maxDigitBits = 13
)

func wordOf(key []byte) uint64 {
	if len(key) > wordBytes {
		return binary.BigEndian.Uint64(key)&^0xFF | (wordBytes + 1)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:]) | uint64(len(key))
}

// strictlyAscending reports whether the keys are already sorted and distinct.
func strictlyAscending(keys *keycodec.Keys) bool {
	for i := 1; i < keys.Len(); i++ {
		if bytes.Compare(keys.At(i-1), keys.At(i)) >= 0 {
			return false
		}
	}
	return true
}

// itemsOf returns an item for each of so many rows, in pooled memory. They may have no keys.
func itemsOf(c crew, keys *keycodec.Keys, rows int) []item {
	items := bufpool.Get[item](rows)
	c.eachPart(rows, func(_, from, to int) {
		for row := from; row < to; row++ {
			var word uint64
			if keys.AreNumbers() {
				word = keys.Number(row)
			} else if keys.Len() > 0 {
				word = wordOf(keys.At(row))
			}
			items[row] = item{word: word, row: uint32(row)}
		}
	})
	return items
}

// A sorter is a stable radix sort, most significant bits first. It marks the items that repeat a
// key, so that folding need not compare keys again.
type sorter struct {
	keys    *keycodec.Keys
	numbers bool // the keys are
}

// ends reports whether the word of an item holds all that is left of its key.
func (s sorter) ends(it item) bool { return s.numbers || it.word&0xFF <= wordBytes }

// sort orders items whose keys share their first depth bytes, and whose words
// start there.
func (s sorter) sort(items, scratch []item, depth int) {
	for len(items) > insertionItems {
		if differ := differingBits(items, items[0].word); differ != 0 {
			s.split(items, scratch, depth, differ)
			return
		}
		// All words are equal. If the keys end within them, so are the keys.
		if s.ends(items[0]) {
			for i := range items[1:] {
				items[i+1].repeats = true
			}
			return
		}
		// Otherwise they only share a prefix: go on with the next word of each.
		depth += wordBytes
		s.loadWords(items, depth)
	}
	s.insertionSort(items, depth)
}

// differingBits returns the bits in which the word of any item differs from word.
func differingBits(items []item, word uint64) (differ uint64) {
	for i := range items {
		differ |= items[i].word ^ word
	}
	return differ
}

func (s sorter) loadWords(items []item, depth int) {
	for i, it := range items {
		items[i].word = wordOf(s.keys.At(int(it.row))[depth:])
	}
}

// A digit is the bits of a word by which items are dealt into buckets.
type digit struct {
	shift int
	mask  uint64
}

// highestDigit returns the digit of so many bits that begins with the highest bit of differ.
func highestDigit(differ uint64, width int) digit {
	width = min(width, bits.Len64(differ))
	return digit{shift: bits.Len64(differ) - width, mask: 1<<width - 1}
}

// of returns the bucket of a word. The mask on shift spares the compiler a test for 64 and more.
func (d digit) of(word uint64) uint64 { return word >> (d.shift & 63) & d.mask }

// count adds the items to the sizes of their buckets.
func (d digit) count(sizes []uint32, items []item) {
	for i := range items {
		sizes[d.of(items[i].word)]++
	}
}

// deal puts each item in dst, where next says for its bucket, and moves that place on.
func (d digit) deal(dst []item, next []uint32, items []item) {
	for _, it := range items {
		at := &next[d.of(it.word)]
		dst[*at] = it
		*at++
	}
}

// split deals the items into buckets by the highest bits in which they differ, and sorts each. It
// makes about as many buckets as there are items, so that even keys need no further split.
func (s sorter) split(items, scratch []item, depth int, differ uint64) {
	d := highestDigit(differ, min(bits.Len(uint(len(items))), maxDigitBits))

	// Each entry is first its bucket's size, then its start, and after the deal its end.
	ends := bufpool.Get[uint32](int(d.mask) + 1)
	defer bufpool.Put(ends)
	clear(ends)
	d.count(ends, items)
	var sum uint32
	for i, size := range ends {
		ends[i] = sum
		sum += size
	}
	d.deal(scratch, ends, items)
	copy(items, scratch)

	// One insertion sort does all the small buckets between two large ones, since it moves no item
	// out of its bucket.
	var start, unsorted uint32
	for _, end := range ends {
		if end-start > insertionItems {
			s.insertionSort(items[unsorted:start], depth)
			s.sort(items[start:end], scratch[start:end], depth)
			unsorted = end
		}
		start = end
	}
	s.insertionSort(items[unsorted:], depth)
}

func (s sorter) insertionSort(items []item, depth int) {
	for i := 1; i < len(items); i++ {
		it := items[i]
		if it.word > items[i-1].word {
			continue
		}
		at := i
		for ; at > 0 && it.word <= items[at-1].word; at-- {
			if it.word == items[at-1].word {
				order := s.compareRest(it, items[at-1], depth)
				it.repeats = order == 0
				if order >= 0 {
					break
				}
			}
			items[at] = items[at-1]
		}
		items[at] = it
	}
}

// compareRest compares the keys of two items whose words are equal.
func (s sorter) compareRest(a, b item, depth int) int {
	if s.ends(a) {
		return 0
	}
	return bytes.Compare(s.keys.At(int(a.row))[depth:], s.keys.At(int(b.row))[depth:])
}
