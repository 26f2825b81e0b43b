// Package keyindex is the index by which a row group finds keys: a Bloom filter
// that rules out nearly all absent ones, and the first key of every stripe of
// rows, which says where in the key columns to look for the rest.
package keyindex

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bloom"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/container"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/wire"
)

const (
	// Stripe is the rows from one fence to the next.
	Stripe = 256
	// filterBits for each key give about one false positive in 5,000. A load
	// probes every segment for every key, and each false positive costs a page.
	filterBits = 24
	// maxKey is the longest encoding of a key within the limit.
	maxKey = 2*limits.KeyBytes + 2*limits.Columns
)

// Builder takes ascending keys, a row group at a time. The zero value is ready.
type Builder struct {
	// Integer says that a key is one integer, so that a run of them can be dense.
	Integer bool

	count       int // over all row groups
	first, last []byte
	hashes      []uint64
	fences      []byte
}

// Len returns the keys added since the last Write.
func (b *Builder) Len() int { return len(b.hashes) }

// Add takes the next keys, each of which must be above the one before.
func (b *Builder) Add(keys [][]byte) error {
	if len(keys) == 0 {
		return nil
	}
	start, last := len(b.hashes), b.last
	if start == 0 {
		b.first = bytes.Clone(keys[0])
	}
	b.hashes = bufpool.Grow(b.hashes, len(keys))[:start+len(keys)]
	hashes := b.hashes[start:]
	for i, key := range keys {
		if !less(last, key) && b.count+i > 0 {
			return fmt.Errorf("keys must ascend, but key %d is not above the one before it", b.count+i)
		}
		if len(key) > maxKey {
			return &column.LimitError{Limit: "bytes in a key", Max: limits.KeyBytes, Got: int64(len(key))}
		}
		hashes[i], last = bloom.Hash(key), key
	}
	for i := (Stripe - start%Stripe) % Stripe; i < len(keys); i += Stripe {
		b.fences = wire.AppendBytes(b.fences, keys[i])
	}
	b.count, b.last = b.count+len(keys), append(b.last[:0], last...)
	return nil
}

func less(a, b []byte) bool {
	if len(a) >= 8 && len(b) >= 8 {
		if x, y := binary.BigEndian.Uint64(a), binary.BigEndian.Uint64(b); x != y {
			return x < y
		}
	}
	return bytes.Compare(a, b) < 0
}

// Write adds to the file the fences and filter of the keys since the last call.
func (b *Builder) Write(s *container.Sink) container.KeyIndex {
	fences := s.WriteSection(b.fences)
	index := b.WriteFilter(s)
	index.Entries = fences
	return index
}

// WriteFilter is Write without the fences.
func (b *Builder) WriteFilter(s *container.Sink) container.KeyIndex {
	index := container.KeyIndex{Min: b.first, Max: bytes.Clone(b.last)}
	if !b.Integer || number(b.last)-number(b.first) != uint64(len(b.hashes)-1) {
		filter := bufpool.Get[byte](bloom.Size(len(b.hashes), filterBits))
		clear(filter)
		bloom.Filter(filter).Insert(b.hashes)
		index.Filter = s.WriteSection(filter)
		bufpool.Put(filter)
	}
	b.Release()
	return index
}

func number(key []byte) (n uint64) {
	for _, b := range key {
		n = n<<8 | uint64(b)
	}
	return n
}

// Release drops the keys since the last Write.
func (b *Builder) Release() {
	bufpool.Put(b.hashes)
	b.hashes, b.fences = nil, b.fences[:0]
}

// Fences are the first keys of a row group's stripes.
type Fences [][]byte

// ParseFences reads the fences of a row group, which then point into src.
func ParseFences(src []byte, g *container.Group) (Fences, error) {
	r, n := wire.NewReader(src), (g.Rows+Stripe-1)/Stripe
	fences := make(Fences, min(n, len(src)))
	for i := range fences {
		fences[i] = r.Bytes()
	}
	if !r.Done() || len(fences) != n || !bytes.Equal(fences[0], g.Keys.Min) || !slices.IsSortedFunc(fences, bytes.Compare) {
		return nil, container.Damaged(g.Keys.Entries.Offset, "the key index is malformed")
	}
	return fences, nil
}

// Find returns the only stripe that can hold key, which is not below the fence of
// stripe from.
func (f Fences) Find(key []byte, from int) int {
	if from+1 == len(f) || less(key, f[from+1]) {
		return from
	}
	i, found := slices.BinarySearchFunc(f[from:], key, bytes.Compare)
	if found {
		return from + i
	}
	return from + i - 1
}

// DenseRow returns the row of key in a row group that has no filter, because its
// keys are consecutive integers.
func DenseRow(g *container.Group, key []byte) (row uint32, ok bool) {
	distance := number(key) - number(g.Keys.Min)
	return uint32(g.FirstRow) + uint32(distance), len(key) == len(g.Keys.Min) && distance < uint64(g.Rows)
}
