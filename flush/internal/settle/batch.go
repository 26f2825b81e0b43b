package settle

import (
	"bytes"

	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
)

// An entry is one intent, and where it came from.
type entry struct {
	record resolve.Record
	run    int
	place  run.Place
	intent resolve.Intent // once its key is judged; without its steps
}

// A batch is all the intents of some keys, copied out of the merge.
type batch struct {
	entries     []entry
	starts      []int  // where each key's entries start
	chunk       []byte // that the latest records lie in
	recordBytes int
}

const (
	// entryBytes is about what an entry and its verdict take.
	entryBytes = 256
	// chunkBytes is how much a batch allocates at a time. One growing slice would not do:
	// the entries would keep alive each array that it outgrew.
	chunkBytes = 32 << 10
)

func (b *batch) isNewKey(key []byte) bool {
	return len(b.entries) == 0 || !bytes.Equal(b.entries[len(b.entries)-1].record.Key(), key)
}

// isFull reports whether b should take no further key, given so much memory.
func (b *batch) isFull(memory int64) bool {
	size := int64(b.recordBytes + entryBytes*len(b.entries))
	return len(b.starts) == run.LookupKeys || size > max(memory, chunkBytes)
}

func (b *batch) startKey() { b.starts = append(b.starts, len(b.entries)) }

// add copies the cursor's intent to the latest key.
func (b *batch) add(c *cursor) {
	if cap(b.chunk)-len(b.chunk) < len(c.record) {
		b.chunk = make([]byte, 0, max(chunkBytes, len(c.record)))
	}
	start := len(b.chunk)
	b.chunk = append(b.chunk, c.record...)
	b.recordBytes += len(c.record)
	b.entries = append(b.entries, entry{record: b.chunk[start:], run: c.run, place: c.place})
}

// entriesOf returns those of the batch's ith key, in order of arrival.
func (b *batch) entriesOf(i int) []entry {
	if i+1 < len(b.starts) {
		return b.entries[b.starts[i]:b.starts[i+1]]
	}
	return b.entries[b.starts[i]:]
}

// dropLatestKey takes the latest key and its entries out of b again.
func (b *batch) dropLatestKey() {
	first := b.starts[len(b.starts)-1]
	for _, e := range b.entries[first:] {
		b.recordBytes -= len(e.record)
		// The chunk may be a new one, which lacks the key's first records and has no other key's.
		b.chunk = b.chunk[:max(len(b.chunk)-len(e.record), 0)]
	}
	b.entries = b.entries[:first]
	b.starts = b.starts[:len(b.starts)-1]
}

// reset empties b, and reuses its memory.
func (b *batch) reset() {
	*b = batch{entries: b.entries[:0], starts: b.starts[:0], chunk: b.chunk[:0]}
}
