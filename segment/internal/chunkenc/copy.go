package chunkenc

import (
	"context"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/leaf"
	"github.com/cowseg/cowseg/segment/internal/page"
	"github.com/cowseg/cowseg/segment/internal/sortedrun"
)

// Copy returns a stored chunk as [Encode] once returned it, with those of its indexes that opts asks
// for. It decodes no page, but checks every byte, so that damage is not carried into a new file.
func Copy(ctx context.Context, src *container.Source, l *leaf.Leaf, stored *container.Chunk, table *page.Table, opts Options) (_ *Chunk, err error) {
	c := &Chunk{Summary: stored.Summary, PageTable: table.Append(nil)}
	defer func() {
		if err != nil {
			c.Release()
		}
	}()
	if err := c.copyPages(ctx, src, stored, table); err != nil {
		return nil, err
	}
	for i := range table.Pages {
		p := &table.Pages[i]
		c.RawBytes += rawBytes(l, p)
		c.Locations = append(c.Locations, format.PageLocation{
			Offset:             p.Offset - int64(p.HeaderSize) - stored.Offset,
			CompressedPageSize: int32(p.HeaderSize) + p.Size,
			FirstRowIndex:      int64(p.FirstRow),
		})
	}
	c.ColumnIndex, err = src.Section(ctx, stored.ColumnIndex, "column index")
	if err == nil && opts.Bloom {
		c.Bloom, err = src.Section(ctx, stored.Bloom, "Bloom filter")
	}
	if err == nil && opts.Postings {
		c.Postings, err = sortedrun.Read(ctx, src, stored.Postings, "inverted index")
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// copyPages puts all the pages into Data, the dictionary's too, as they lie in the file.
func (c *Chunk) copyPages(ctx context.Context, src *container.Source, stored *container.Chunk, table *page.Table) error {
	pages, err := src.Read(ctx, &c.Data, stored.Offset, int(stored.Size))
	if err != nil {
		return err
	}
	if c.Data == nil { // they are src's own memory
		c.Data = append(bufpool.Get[byte](len(pages))[:0], pages...)
	}
	return table.Check(c.Data, stored.Offset)
}

// rawBytes returns what the values of a page take in memory.
func rawBytes(l *leaf.Leaf, p *page.Page) int64 {
	entries := int64(p.Values)
	switch width := l.Type.Width(); {
	case width > 0:
		return int64(width) * entries
	case l.Words(): // booleans, a bit each
		return (entries + 7) / 8
	}
	return 4*entries + int64(p.Bytes) // an offset each, and the bytes
}
