// Package blocklist holds the blocks of a load until they are flushed, and reads rows
// back out of them in any order. It shares blocks, and copies only small ones, which
// it joins.
package blocklist

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
)

// A block is small if the bookkeeping for its columns would rival its values.
const (
	smallRows        = 512
	smallColumnBytes = 16 << 10
)

// Small blocks are joined until the result is this many times as large as a small one.
const joinedFactor = 8

// List is blocks of one schema, in arrival order. It is for one goroutine at a time
// until Seal, and then safe for concurrent use.
type List struct {
	schema *block.Schema
	parts  []*block.Block
	tail   *block.Mutable // small blocks being joined; it follows parts
	rows   int
	bytes  int64
}

// New returns an empty list for rows of s.
func New(s *block.Schema) List { return List{schema: s} }

// Size returns the bytes that l holds or shares.
func (l *List) Size() int64 { return l.bytes }

func (l *List) small(rows int, size int64) bool {
	return rows < smallRows && size < int64(l.schema.Len())*smallColumnBytes
}

// Add keeps the rows of b, which it borrows, and returns where the first of them is.
// The others follow it. Columns match by name. After an error l is as it was.
func (l *List) Add(b block.View) (column.Pick, error) {
	for _, f := range l.schema.Fields() {
		if _, err := b.Schema().Find(f.Name); err != nil {
			return column.Pick{}, err
		}
	}
	part, err := b.Conform(l.schema)
	if err != nil {
		return column.Pick{}, err
	}
	size := part.View().Size()
	small := l.small(b.Len(), size)
	l.rows += b.Len()
	l.bytes += size
	if small && l.tail != nil {
		tail := l.tail.Edit()
		first := column.Pick{Source: uint32(len(l.parts)), Row: uint32(tail.Len())}
		hasSpace := l.small(tail.Len()/joinedFactor, tail.Size()/joinedFactor)
		// If offsets overflow, the block starts a part of its own.
		if hasSpace && tail.AppendView(part.View()) == nil {
			part.Release()
			return first, nil
		}
	}
	l.Seal()
	first := column.Pick{Source: uint32(len(l.parts))}
	if small {
		l.tail = part.Mutate() // copied only if another block joins it
	} else {
		l.parts = append(l.parts, part)
	}
	return first, nil
}

// Seal makes all the rows that were added ready for Select.
func (l *List) Seal() {
	if l.tail == nil {
		return
	}
	part, err := l.tail.Freeze()
	if err != nil {
		panic("blocklist: whole blocks did not join into a whole block: " + err.Error())
	}
	l.parts = append(l.parts, part)
	l.tail = nil
}

// Release drops all rows and leaves l empty.
func (l *List) Release() {
	for _, part := range l.parts {
		part.Release()
	}
	l.tail.Release()
	*l = New(l.schema)
}
