package keyindex

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/wire"
	"github.com/cowseg/cowseg/segment/internal/bloom"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// filterBits for each key give about one false positive in 5,000. A load probes
// every segment for every key, and each false positive costs a page.
const filterBits = 24

// Builder takes ascending keys, a row group at a time.
type Builder struct {
	// width is the bytes of a key that is one integer, or else 0. A row group of
	// consecutive integers needs no filter, and so no hashing.
	width int
	// maxKey is the longest encoding of a key within the limit.
	maxKey int

	count       int // over all row groups
	first, last []byte
	words       []uint64 // each key's hash, or the key itself if it is an integer
	// consecutive takes the place of words for as long as the row group's keys are consecutive integers.
	consecutive int
	fences      []byte
}

// NewBuilder returns a Builder for keys of these types.
func NewBuilder(types []column.Type) Builder {
	if len(types) != 1 {
		return Builder{maxKey: 2*limits.KeyBytes + 2*len(types)} // if every byte is escaped
	}
	b := Builder{maxKey: limits.KeyBytes}
	if t := types[0]; t.Width() <= 8 && t.Kind() != column.FixedBinary {
		b.width = t.Width()
	}
	return b
}

// Len returns the keys added since the last Write.
func (b *Builder) Len() int { return b.consecutive + len(b.words) }

// extend returns room for the words of n more keys.
func (b *Builder) extend(n int) []uint64 {
	start := b.Len()
	b.words = bufpool.Grow(b.words, b.consecutive+n)[:start+n]
	if b.consecutive > 0 {
		first := number(b.first)
		for i := range b.consecutive {
			b.words[i] = first + uint64(i)
		}
		b.consecutive = 0
	}
	return b.words[start:]
}

func (b *Builder) disorder(i int) error {
	return fmt.Errorf("keys must ascend, but key %d is not above the one before it", b.count+i)
}

// Add takes the next encoded keys, each of which must be above the one before.
func (b *Builder) Add(keys [][]byte) error {
	words := b.extend(len(keys))
	if b.width > 0 {
		for i, key := range keys {
			if len(key) != b.width {
				return fmt.Errorf("key %d is not the encoding of an integer of %d bytes", b.count+i, b.width)
			}
			words[i] = number(key)
		}
		return b.addedNumbers(words)
	}
	last := b.last
	for i, key := range keys {
		if !less(last, key) && b.count+i > 0 {
			return b.disorder(i)
		}
		if len(key) > b.maxKey {
			return &column.LimitError{Limit: "bytes in a key", Max: limits.KeyBytes, Got: int64(len(key))}
		}
		words[i] = bloom.Hash(key)
		last = key
	}
	b.added(len(keys), func(i int) []byte { return keys[i] })
	return nil
}

// AddColumns is Add for keys that are still in their columns.
func (b *Builder) AddColumns(columns []column.View) error {
	rows := columns[0].Len()
	if b.width == 8 {
		// The encoding of a 64-bit integer is the integer, with its top bit flipped if it is signed.
		var sign uint64
		if columns[0].Type().Kind() != column.Uint64 {
			sign = 1 << 63
		}
		return b.addIntegers(column.UnsafeValues[uint64](columns[0]), sign)
	}
	var batch [512][]byte // small enough to stay in the cache
	parts := make([]column.View, len(columns))
	for first := 0; first < rows; first += len(batch) {
		for i, c := range columns {
			parts[i] = c.Slice(first, min(rows, first+len(batch)))
		}
		var encoded keycodec.Keys
		encoded.Append(parts)
		err := b.Add(encoded.Slices(batch[:0]))
		encoded.Free()
		if err != nil {
			return err
		}
	}
	return nil
}

// addIntegers is Add for the keys that are these values with the bits of sign flipped.
func (b *Builder) addIntegers(values []uint64, sign uint64) error {
	if len(values) == 0 {
		return nil
	}
	first := values[0] ^ sign
	last := values[len(values)-1] ^ sign
	follows := first > number(b.last) && (b.Len() == 0 || first == number(b.last)+1) || b.count == 0
	if len(b.words) == 0 && follows && first <= last && stepsByOne(kernel.Cast[int64](values)) {
		b.consecutive += len(values)
		var key [8]byte
		b.added(len(values), func(i int) []byte { return b.encode(&key, first+uint64(i)) })
		return nil
	}
	words := b.extend(len(values))
	for i, v := range values {
		words[i] = v ^ sign
	}
	return b.addedNumbers(words)
}

// stepsByOne reports whether each value is one more than the one before, wrapping.
func stepsByOne(values []int64) bool {
	var scratch [512]int64
	for len(values) > 1 {
		steps := scratch[:min(len(scratch), len(values)-1)]
		if kernel.Deltas(steps, values) != 1 || kernel.Rebase(steps, 1) != 0 {
			return false
		}
		values = values[len(steps):]
	}
	return true
}

// addedNumbers is added for integer keys, whose order it checks first.
func (b *Builder) addedNumbers(numbers []uint64) error {
	last := number(b.last)
	for i, n := range numbers {
		if n <= last && b.count+i > 0 {
			return b.disorder(i)
		}
		last = n
	}
	var key [8]byte
	b.added(len(numbers), func(i int) []byte { return b.encode(&key, numbers[i]) })
	return nil
}

func (b *Builder) encode(key *[8]byte, number uint64) []byte {
	binary.BigEndian.PutUint64(key[:], number)
	return key[8-b.width:]
}

// added takes the bounds and fences from the last n keys.
func (b *Builder) added(n int, key func(i int) []byte) {
	if n == 0 {
		return
	}
	start := b.Len() - n
	if start == 0 {
		b.first = bytes.Clone(key(0))
	}
	for i := (Stripe - start%Stripe) % Stripe; i < n; i += Stripe {
		b.fences = wire.AppendBytes(b.fences, key(i))
	}
	b.count += n
	b.last = append(b.last[:0], key(n-1)...)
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
	defer b.Release()
	index := container.KeyIndex{Min: b.first, Max: bytes.Clone(b.last)}
	if b.width > 0 {
		if number(b.last)-number(b.first) == uint64(b.Len()-1) { // consecutive, so no filter
			return index
		}
		var key [8]byte
		for i, n := range b.words {
			b.words[i] = bloom.Hash(b.encode(&key, n))
		}
	}
	filter := bufpool.Get[byte](bloom.Size(len(b.words), filterBits))
	defer bufpool.Put(filter)
	clear(filter)
	bloom.Filter(filter).Insert(b.words)
	index.Filter = s.WriteSection(filter)
	return index
}

// Release drops the keys since the last Write.
func (b *Builder) Release() {
	bufpool.Put(b.words)
	b.words = nil
	b.consecutive = 0
	b.fences = b.fences[:0]
}
