// Package sortedrun stores pairs of byte strings in key order, so that finding
// one reads an index and a block. Tombstones and inverted indexes are such runs.
// The blocks come first and the index right after them; nothing in a run
// depends on where in the file it is.
//
//	block   for each pair: the key and the value, each after its length
//	index   for each block: its last key after its length, its size, its checksum
package sortedrun

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/wire"
	"github.com/cowseg/cowseg/segment/internal/container"
)

const (
	blockSize = 8 << 10 // a block ends with the pair that reaches this
	maxRead   = 1 << 20 // neighbouring blocks are read together up to this
)

// Run is an encoded run.
type Run struct{ Blocks, Index []byte }

// Write adds the run to a file and returns the extent of its index.
func (r Run) Write(s *container.Sink) container.Extent {
	s.Write(r.Blocks)
	return s.WriteSection(r.Index)
}

// Builder encodes a run. The zero value is empty.
type Builder struct {
	run        Run
	blockStart int
	lastKey    []byte
}

// Add copies a pair, whose key is above all before it.
func (b *Builder) Add(key, value []byte) {
	b.run.Blocks = wire.AppendBytes(b.run.Blocks, key)
	b.lastKey = b.run.Blocks[len(b.run.Blocks)-len(key):]
	b.run.Blocks = wire.AppendBytes(b.run.Blocks, value)
	if len(b.run.Blocks)-b.blockStart >= blockSize {
		b.endBlock()
	}
}

// Size returns the bytes of the pairs so far.
func (b *Builder) Size() int { return len(b.run.Blocks) }

func (b *Builder) endBlock() {
	if block := b.run.Blocks[b.blockStart:]; len(block) > 0 {
		b.run.Index = wire.AppendBytes(b.run.Index, b.lastKey)
		b.run.Index = wire.AppendInt(b.run.Index, len(block))
		b.run.Index = wire.AppendCRC(b.run.Index, container.Checksum(block))
		b.blockStart = len(b.run.Blocks)
	}
}

// Finish returns the run and empties b.
func (b *Builder) Finish() Run {
	b.endBlock()
	run := b.run
	*b = Builder{}
	return run
}

// Index locates the blocks of a stored run. It is safe for concurrent use.
type Index struct {
	what     string
	lastKeys [][]byte
	blocks   []container.Extent
}

// Open reads the index of a run. Errors call the run what.
func Open(ctx context.Context, src *container.Source, at container.Extent, what string) (*Index, error) {
	b, err := src.Section(ctx, at, what)
	if err != nil {
		return nil, err
	}
	x := &Index{what: what}
	r := wire.NewReader(b)
	total := 0
	for r.Len() > 0 {
		x.lastKeys = append(x.lastKeys, r.Bytes())
		block := container.Extent{Offset: int64(total), Size: r.Int(int(at.Offset) - total), CRC: r.CRC()}
		x.blocks = append(x.blocks, block)
		total += block.Size
	}
	if !r.Done() || !slices.IsSortedFunc(x.lastKeys, bytes.Compare) {
		return nil, container.Damaged(at.Offset, "the %s is malformed", what)
	}
	// The blocks end where the index begins, so only now is it known where they start.
	for i := range x.blocks {
		x.blocks[i].Offset += at.Offset - int64(total)
	}
	return x, nil
}

// Read returns a stored run whole, checked, to be written to another file.
func Read(ctx context.Context, src *container.Source, at container.Extent, what string) (Run, error) {
	x, err := Open(ctx, src, at, what)
	if err != nil {
		return Run{}, err
	}
	// The blocks end at the same pairs as before, so this builds the same bytes.
	var run Builder
	for p, err := range x.All(ctx, src) {
		if err != nil {
			return Run{}, err
		}
		run.Add(p.Key, p.Value)
	}
	return run.Finish(), nil
}

// Pair is a key and its value, valid until the iteration goes on.
type Pair struct {
	Key, Value []byte
	Offset     int64 // of its block
}

// All yields every pair in key order.
func (x *Index) All(ctx context.Context, src *container.Source) iter.Seq2[Pair, error] {
	blocks := make([]int, len(x.blocks))
	for i := range blocks {
		blocks[i] = i
	}
	return x.pairs(ctx, src, blocks)
}

// Find calls found for each of the ascending keys that the run holds.
func (x *Index) Find(ctx context.Context, src *container.Source, keys [][]byte, found func(key int, p Pair) error) error {
	var blocks []int
	for _, key := range keys {
		if i, _ := slices.BinarySearchFunc(x.lastKeys, key, bytes.Compare); i < len(x.blocks) {
			blocks = append(blocks, i)
		}
	}
	next := 0
	for p, err := range x.pairs(ctx, src, slices.Compact(blocks)) {
		for ; err == nil && next < len(keys) && bytes.Compare(keys[next], p.Key) <= 0; next++ {
			if bytes.Equal(keys[next], p.Key) {
				err = found(next, p)
			}
		}
		if err != nil || next == len(keys) {
			return err
		}
	}
	return nil
}

// pairs yields the pairs of these blocks, which ascend.
func (x *Index) pairs(ctx context.Context, src *container.Source, blocks []int) iter.Seq2[Pair, error] {
	return func(yield func(Pair, error) bool) {
		var buf []byte
		defer func() { bufpool.Put(buf) }()
		for rest := blocks; len(rest) > 0; {
			// Read n blocks at once, across gaps of at most one unwanted block.
			start := x.blocks[rest[0]].Offset
			n := 1
			for n < len(rest) && rest[n] <= rest[n-1]+2 && x.blocks[rest[n]].End()-start <= maxRead {
				n++
			}
			span, err := src.Read(ctx, &buf, start, int(x.blocks[rest[n-1]].End()-start))
			if err != nil {
				yield(Pair{}, err)
				return
			}
			for _, i := range rest[:n] {
				if e := x.blocks[i]; !x.yieldBlock(e, span[e.Offset-start:e.End()-start], yield) {
					return
				}
			}
			rest = rest[n:]
		}
	}
}

func (x *Index) yieldBlock(e container.Extent, block []byte, yield func(Pair, error) bool) bool {
	if err := e.Check(block, x.what); err != nil {
		yield(Pair{}, err)
		return false
	}
	for r := wire.NewReader(block); r.Len() > 0; {
		p := Pair{r.Bytes(), r.Bytes(), e.Offset}
		if r.Failed() {
			yield(Pair{}, container.Damaged(e.Offset, "a block of the %s is malformed", x.what))
			return false
		}
		if !yield(p, nil) {
			return false
		}
	}
	return true
}
