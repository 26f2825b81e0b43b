package segment

import (
	"context"
	"iter"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/internal/wire"
	"github.com/cowseg/cowseg/segment/internal/bloom"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/predicate"
	"github.com/cowseg/cowseg/segment/internal/sortedrun"
)

// candidateRows are the rows of a row group that a scan has yet to rule out.
type candidateRows struct {
	from, to int
	some     *roaring.Bitmap // nil while they are every row from from up to to
}

func (c *candidateRows) count() int {
	if c.some != nil {
		return int(c.some.GetCardinality())
	}
	return max(c.to-c.from, 0)
}

// bitmap returns the rows as a bitmap, which the caller may narrow in place.
func (c *candidateRows) bitmap() *roaring.Bitmap {
	if c.some == nil {
		c.some = roaring.New()
		c.some.AddRange(uint64(c.from), uint64(max(c.from, c.to)))
	}
	return c.some
}

func (c *candidateRows) remove(rows RowSet) {
	if rows.rows != nil && c.count() > 0 && rows.rows.IntersectsWithInterval(uint64(c.from), uint64(c.to)) {
		c.bitmap().AndNot(rows.rows)
	}
}

func (c *candidateRows) overlaps(from, to uint32) bool {
	if c.some != nil {
		return c.some.IntersectsWithInterval(uint64(from), uint64(to))
	}
	return int(from) < c.to && int(to) > c.from
}

// batches yields the rows in order. Each batch is in buf, and overwrites the one before.
func (c *candidateRows) batches(buf []uint32) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		if c.some != nil {
			rows := c.some.ManyIterator()
			for n := rows.NextMany(buf); n > 0 && yield(buf[:n]); {
				n = rows.NextMany(buf)
			}
			return
		}
		for from := c.from; from < c.to; from += len(buf) {
			if !yield(appendRange(buf[:0], from, min(c.to, from+len(buf)))) {
				return
			}
		}
	}
}

// prune rules out rows that cannot pass the tests: by the footer first, which
// costs no read, and then by each column's indexes.
func (f *file) prune(ctx context.Context, group int, tests []columnTest, rows *candidateRows) error {
	chunks := f.layout.Groups[group].Chunks
	tests = slices.DeleteFunc(slices.Clone(tests), func(t columnTest) bool { return t.widenTo != nil })
	for _, t := range tests {
		c := &chunks[f.firstLeaf[t.col]]
		summary := predicate.Summary{Nulls: c.Nulls > 0, Values: c.Values > c.Nulls, Bounded: c.Bounded, Min: c.Min, Max: c.Max}
		if f.leavesOf(t.col)[0].Flat() && !t.MayMatch(summary) {
			*rows = candidateRows{}
		}
	}
	for _, t := range tests {
		if l := &f.leavesOf(t.col)[0]; l.Flat() && rows.count() > 0 {
			if err := f.pruneByIndexes(ctx, group, t, rows); err != nil {
				return f.explain(err, l.Column)
			}
		}
	}
	return nil
}

// pruneByIndexes rules out rows by the indexes of one column. An inverted index is exact, so
// where it applies the others are not read.
func (f *file) pruneByIndexes(ctx context.Context, group int, t columnTest, rows *candidateRows) error {
	g := &f.layout.Groups[group]
	sought := t.Sought()
	c := &g.Chunks[f.firstLeaf[t.col]]
	if sought != nil && c.Postings.Size > 0 {
		return f.pruneByPostings(ctx, g, c.Postings, sought, rows)
	}
	if c.ColumnIndex.Size > 0 && c.Pages > 1 {
		if err := f.pruneByPages(ctx, group, t, rows); err != nil {
			return err
		}
	}
	// A Bloom filter that is larger than the pages that it could save is not worth reading.
	candidateBytes := float64(c.Size) * float64(rows.count()) / float64(g.Rows)
	if sought != nil && c.Bloom.Size > 0 && float64(c.Bloom.Size) < candidateBytes {
		return f.pruneByBloom(ctx, c.Bloom, sought, rows)
	}
	return nil
}

func (f *file) pruneByPages(ctx context.Context, group int, t columnTest, rows *candidateRows) error {
	g := &f.layout.Groups[group]
	leaf := f.firstLeaf[t.col]
	table, err := f.pageTable(ctx, f.src, group, leaf)
	if err != nil {
		return err
	}
	at := g.Chunks[leaf].ColumnIndex
	b, err := f.src.Section(ctx, at, "column index")
	if err != nil {
		return err
	}
	var index format.ColumnIndex
	if _, err := wire.ParseThrift(b, &index); err != nil || len(index.MinValues) != len(table.Pages) || len(index.MaxValues) != len(table.Pages) {
		return container.Damaged(at.Offset, "the column index is malformed")
	}
	for i, p := range table.Pages {
		summary := predicate.Summary{Nulls: p.Nulls > 0, Values: p.Values > p.Nulls, Bounded: true, Min: index.MinValues[i], Max: index.MaxValues[i]}
		if !t.MayMatch(summary) {
			rows.bitmap().RemoveRange(uint64(g.FirstRow)+uint64(p.FirstRow), uint64(g.FirstRow)+uint64(p.EndRow()))
		}
	}
	return nil
}

func (f *file) pruneByBloom(ctx context.Context, at container.Extent, sought [][]byte, rows *candidateRows) error {
	b, err := f.src.Section(ctx, at, "Bloom filter")
	if err != nil {
		return err
	}
	var header format.BloomFilterHeader
	n, err := wire.ParseThrift(b, &header)
	if err != nil || int(header.NumBytes) != len(b)-n || !bloom.Valid(len(b)-n) {
		return container.Damaged(at.Offset, "the Bloom filter is malformed")
	}
	hashes := make([]uint64, len(sought))
	for i, v := range sought {
		hashes[i] = bloom.Hash(v)
	}
	if len(bloom.Filter(b[n:]).Probe(make([]uint32, len(hashes)), hashes)) == 0 {
		*rows = candidateRows{}
	}
	return nil
}

func (f *file) pruneByPostings(ctx context.Context, g *container.Group, at container.Extent, sought [][]byte, rows *candidateRows) error {
	index, err := sortedrun.Open(ctx, f.src, at, "inverted index")
	if err != nil {
		return err
	}
	matches := roaring.New()
	err = index.Find(ctx, f.src, sought, func(_ int, p sortedrun.Pair) error {
		listed, err := parseBitmap(p.Value)
		if err != nil {
			return container.Damaged(p.Offset, "the inverted index is malformed: %v", err)
		}
		matches.Or(listed)
		return nil
	})
	rows.bitmap().And(roaring.AddOffset(matches, uint32(g.FirstRow)))
	return err
}
