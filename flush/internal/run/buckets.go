package run

import (
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/memtable"
)

// A Bucket is the Rows of one bucket: a stretch of the keys of a memtable that is sorted by
// bucket and then by key. It numbers them anew from 0.
type Bucket struct {
	Number   int
	all      Rows
	from, to int
}

// SplitBuckets returns the buckets that have any of rows, given how many keys each has. The
// result is valid for as long as rows.
func SplitBuckets(rows Rows, keys []int) []Bucket {
	var buckets []Bucket
	from := 0
	for number, count := range keys {
		if count > 0 {
			buckets = append(buckets, Bucket{Number: number, all: rows, from: from, to: from + count})
		}
		from += count
	}
	return buckets
}

// rows returns b as Rows, with no detour if it is all of its memtable.
func (b *Bucket) rows() Rows {
	if b.Len() == b.all.Len() {
		return b.all
	}
	return b
}

// Len implements Rows.
func (b *Bucket) Len() int { return b.to - b.from }

// Key implements Rows.
func (b *Bucket) Key(key int) []byte { return b.all.Key(b.from + key) }

// AppendSteps implements Rows.
func (b *Bucket) AppendSteps(dst []memtable.Step, key int) []memtable.Step {
	return b.all.AppendSteps(dst, b.from+key)
}

// SelectRows implements Rows.
func (b *Bucket) SelectRows(rows []uint32) (Selection, error) { return b.all.SelectRows(rows) }

// Select implements Rows.
func (b *Bucket) Select(keys []uint32) (Selection, error) {
	numbers := bufpool.Get[uint32](len(keys))
	defer bufpool.Put(numbers)
	for i, key := range keys {
		numbers[i] = uint32(b.from) + key
	}
	return b.all.Select(numbers)
}
