// Package mergeheap tells a k-way merge which of its sorted sources is at the least key.
//
// The caller numbers the sources from 0 and reads them itself. The heap knows only the
// key that each is at:
//
//	heap := mergeheap.New(len(sources))
//	for i, s := range sources { // those that have a key
//		heap.Push(i, s.key)
//	}
//	for heap.Len() > 0 {
//		s := sources[heap.Top()]
//		// Use s.key.
//		if s.advance() {
//			heap.ReplaceTop(s.key)
//		} else {
//			heap.Pop()
//		}
//	}
//
// It stands in for container/heap, which makes several interface calls for each key.
package mergeheap

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Heap orders sources by their keys, compared as bytes. Of sources at equal keys, the one
// with the lowest number is first. It is not safe for concurrent use.
//
// It borrows each key, whose bytes must not change while its source is in the heap. The
// exception is the top source, which may overwrite its key just before ReplaceTop or Pop.
type Heap struct {
	entries []entry  // a binary min-heap
	keys    [][]byte // by source
}

// An entry is small and has no pointers, so moving it costs no write barrier.
type entry struct {
	prefix uint64 // the key's first bytes, padded with zeros; they settle most comparisons
	size   int32  // of the key, or prefixSize+1 for any key that is longer than the prefix
	source int32
}

const prefixSize = 8

// New returns an empty heap for the sources 0 to sources-1.
func New(sources int) *Heap {
	return &Heap{entries: make([]entry, 0, sources), keys: make([][]byte, sources)}
}

// Len returns the number of sources in the heap.
func (h *Heap) Len() int { return len(h.entries) }

// Top returns the source that is at the least key. The heap must not be empty.
func (h *Heap) Top() int { return int(h.entries[0].source) }

// TopKey returns the least key. The heap must not be empty.
func (h *Heap) TopKey() []byte { return h.keys[h.entries[0].source] }

// TopIs reports whether the heap has a least key and it equals key.
func (h *Heap) TopIs(key []byte) bool { return len(h.entries) > 0 && bytes.Equal(h.TopKey(), key) }

// TopIsTied reports whether another source is at the least key too. The heap must not be empty.
func (h *Heap) TopIsTied() bool {
	top := h.entries[0]
	for _, child := range h.entries[1:min(len(h.entries), 3)] {
		if child.prefix == top.prefix && bytes.Equal(h.keys[child.source], h.keys[top.source]) {
			return true
		}
	}
	return false
}

// Push adds a source, which is not in the heap, at key.
func (h *Heap) Push(source int, key []byte) {
	h.keys[source] = key
	e := newEntry(int32(source), key)
	at := len(h.entries)
	h.entries = append(h.entries, e)
	for at > 0 {
		parent := (at - 1) / 2
		if !h.less(e, h.entries[parent]) {
			break
		}
		h.entries[at] = h.entries[parent]
		at = parent
	}
	h.entries[at] = e
}

// ReplaceTop records that the top source has moved on to key.
func (h *Heap) ReplaceTop(key []byte) {
	source := h.entries[0].source
	h.keys[source] = key
	h.sink(newEntry(source, key))
}

// Pop removes the top source.
func (h *Heap) Pop() {
	h.keys[h.Top()] = nil
	last := h.entries[len(h.entries)-1]
	h.entries = h.entries[:len(h.entries)-1]
	if len(h.entries) > 0 {
		h.sink(last)
	}
}

// sink overwrites the top entry with e, and moves e down to where it belongs.
func (h *Heap) sink(e entry) {
	entries := h.entries
	at := 0
	for child := 1; child < len(entries); child = 2*at + 1 {
		if child+1 < len(entries) {
			// Nothing foretells which child is the lesser, so unless their prefixes are equal this does not branch.
			left, right := entries[child], entries[child+1]
			_, rightIsLess := bits.Sub64(right.prefix, left.prefix, 0)
			if left.prefix == right.prefix && h.less(right, left) {
				rightIsLess = 1
			}
			child += int(rightIsLess)
		}
		if !h.less(entries[child], e) {
			break
		}
		entries[at] = entries[child]
		at = child
	}
	entries[at] = e
}

func newEntry(source int32, key []byte) entry {
	e := entry{size: int32(min(len(key), prefixSize+1)), source: source}
	if len(key) >= prefixSize {
		e.prefix = binary.BigEndian.Uint64(key)
		return e
	}
	var padded [prefixSize]byte
	copy(padded[:], key)
	e.prefix = binary.BigEndian.Uint64(padded[:])
	return e
}

// less is kept small enough to be inlined.
func (h *Heap) less(a, b entry) bool {
	if a.prefix != b.prefix {
		return a.prefix < b.prefix
	}
	return h.lessPastPrefix(a, b)
}

// lessPastPrefix orders two entries whose prefixes are equal.
func (h *Heap) lessPastPrefix(a, b entry) bool {
	// If either key fits in the prefix, then the shorter key is the start of the longer.
	order := int(a.size - b.size)
	if min(a.size, b.size) > prefixSize {
		order = bytes.Compare(h.keys[a.source][prefixSize:], h.keys[b.source][prefixSize:])
	}
	if order != 0 {
		return order < 0
	}
	return a.source < b.source
}
