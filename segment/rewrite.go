package segment

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment/internal/chunkenc"
	"github.com/cowseg/cowseg/segment/internal/container"
)

// RewriteOptions adjust [Rewrite]. The zero value works. To rewrite within the memory and the workers
// that loads use, call Pool.Rewrite of package flush, which sets Memory, Reserve and Compute.
type RewriteOptions struct {
	// DropTombstones leaves out every tombstone.
	DropTombstones bool
	// Memory is about the most bytes to hold, unless one row needs more. A row group with a column
	// that does not fit is cut into smaller ones, all encoded anew. 0 is no limit.
	Memory int64
	// Reserve and Compute are those of [MergeOptions].
	Reserve func(ctx context.Context, bytes int64) (release func(), err error)
	Compute func(ctx context.Context, encode func() error) error
}

// Rewrite writes the segment r again to w, which has had nothing written to it and which the caller
// then finishes. It borrows r. An error ends w.
//
// w has the schema of r or a later version of it, and any indexes. Every row keeps its number, so
// the set of r's deleted rows is that of the new file too. A dropped column and _change_type are
// left out, and an added column is NULL. The metadata is w's own.
//
// A column is encoded anew only if it was widened or gains an index. The pages of any other are
// checked against their checksums and copied, in whatever codec they have. Rewrite holds one
// column of one row group at a time, and the key's columns if they were widened.
func Rewrite(ctx context.Context, w *Writer, r *Reader, opts RewriteOptions) (err error) {
	err = errEnded // what the deferred function sees after a panic
	defer func() {
		if err != nil {
			w.end(err)
		}
	}()
	limits, err := MergeOptions{Memory: opts.Memory, Reserve: opts.Reserve, Compute: opts.Compute}.withDefaults()
	if err != nil {
		return errors.New("segment: the Memory of a rewrite is negative")
	}
	inputs := []MergeInput{{Reader: r}}
	m := newMerger(limits, inputs)
	m.w = w
	if err := w.do(func() error { return m.check(ctx, inputs) }); err != nil {
		return err
	}
	x := &rewriter{merger: m, file: m.files[0], stored: m.columns[0]}
	for group := range x.file.groups {
		if err := x.rewriteGroup(ctx, group); err != nil {
			return err
		}
	}
	if opts.DropTombstones {
		return nil
	}
	for t, err := range x.file.liveTombstones(ctx, w.encoder.schema, RowSet{}) {
		if err == nil {
			err = m.addTombstone(ctx, t.keys[0], t.sequence)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A rewriter is one run of Rewrite. It is a merge of one input that takes every row, and that can
// copy pages because it keeps the row groups.
type rewriter struct {
	*merger
	file   *file
	stored []int // the file's column for each of the output, or -1
}

// copies reports whether the pages and indexes that a row group has for a column of the output
// serve as they are.
func (x *rewriter) copies(g *container.Group, col int) bool {
	stored := x.stored[col]
	if stored < 0 {
		return false
	}
	e := x.w.encoder
	if !x.file.schema.Field(stored).Type.Equal(e.schema.Field(col).Type) || x.file.optional(stored) != e.optional(col) {
		return false
	}
	// Only encoding finds a NULL where there may be none.
	if x.file.schema.Field(stored).Nullable && !e.schema.Field(col).Nullable {
		return false
	}
	first := &g.Chunks[x.file.firstLeaf[stored]]
	lacksBloom := e.columns[col].Bloom && first.Bloom.Size == 0
	lacksPostings := e.columns[col].Postings && first.Postings.Size == 0
	return !lacksBloom && !lacksPostings
}

// recodesKeys reports whether the key index has to be built anew.
func (x *rewriter) recodesKeys() bool {
	return x.w.layout.Keyed && x.file.hasNarrowerKeys(x.w.encoder.schema)
}

// memory returns the most that is held while a row group, of these rows, is written as one.
func (x *rewriter) memory(g *container.Group, rows []uint32) int64 {
	size := x.sizeOf(pickedRows{rows: [][]uint32{rows}})
	largest := int64(g.Keys.Filter.Size + g.Keys.Entries.Size)
	var indexes int64 // are held until the row group ends
	for col, stored := range x.stored {
		if !x.copies(g, col) {
			largest = max(largest, columnCopies*size.columns[col])
			continue
		}
		var pages int64
		for i := x.file.firstLeaf[stored]; i < x.file.firstLeaf[stored+1]; i++ {
			pages += g.Chunks[i].Size
			indexes += int64(g.Chunks[i].Bloom.Size) + postingsSize(g.Chunks, i)
		}
		largest = max(largest, pages)
	}
	const rowNumberBytes = 4
	bytes := largest + indexes + rowNumberBytes*int64(len(rows))
	if x.recodesKeys() {
		bytes += size.key + pickBytes*int64(len(rows))
	}
	return bytes
}

func (x *rewriter) rewriteGroup(ctx context.Context, group int) error {
	// Load the page tables, which say how large the columns are and where their pages lie.
	g := &x.file.layout.Groups[group]
	var cols []int
	for _, stored := range x.stored {
		if stored >= 0 {
			cols = append(cols, stored)
		}
	}
	r, err := x.file.openGroup(ctx, group, cols, 0)
	if err != nil {
		return err
	}
	r.close()

	rows := appendRange(nil, g.FirstRow, g.FirstRow+g.Rows)
	bytes := x.memory(g, rows)
	if bytes > x.opts.Memory {
		return x.cutGroup(ctx, rows)
	}
	release, err := x.opts.Reserve(ctx, bytes)
	if err != nil {
		return err
	}
	defer release()
	return x.w.do(func() error { return x.keepGroup(ctx, group, rows) })
}

// cutGroup writes rows as a merge would, in row groups that fit the memory.
func (x *rewriter) cutGroup(ctx context.Context, rows []uint32) error {
	x.picked = pickedRows{order: make([]uint32, len(rows)), rows: [][]uint32{rows}}
	for len(x.picked.order) > 0 {
		if err := x.writeGroup(ctx); err != nil {
			return err
		}
	}
	return nil
}

// keepGroup writes a row group of the file as one of the output.
func (x *rewriter) keepGroup(ctx context.Context, group int, rows []uint32) error {
	w := x.w
	g := &x.file.layout.Groups[group]
	err := w.writeGroup(len(rows), func(col int) (*Chunk, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if x.copies(g, col) {
			return x.copyColumn(ctx, group, col)
		}
		return x.encodeColumn(ctx, rows, col)
	})
	switch {
	case err != nil || !w.layout.Keyed:
		return err
	case x.recodesKeys():
		return w.endGroup(x.addKeys(ctx, rows))
	}
	w.layout.Groups[len(w.layout.Groups)-1].Keys, err = x.copyKeyIndex(ctx, g.Keys)
	return x.file.explain(err, "")
}

func (x *rewriter) copyColumn(ctx context.Context, group, col int) (*Chunk, error) {
	f := x.file
	data, err := x.w.encoder.start(col, nil)
	if err != nil {
		return nil, err
	}
	g := &f.layout.Groups[group]
	data.rows = g.Rows
	for i := f.firstLeaf[x.stored[col]]; i < f.firstLeaf[x.stored[col]+1]; i++ {
		table := *f.groups[group].tables[i].value.Load()
		copied, err := chunkenc.Copy(ctx, f.src, &f.leaves[i], &g.Chunks[i], table, data.options)
		if err != nil {
			data.release()
			return nil, f.explain(err, f.leaves[i].Column)
		}
		data.leaves = append(data.leaves, copied)
	}
	return newChunk(data), nil
}

func (x *rewriter) encodeColumn(ctx context.Context, rows []uint32, col int) (chunk *Chunk, _ error) {
	c, err := x.file.fetchColumn(ctx, rows, x.w.encoder.schema.Field(col), withoutMemos)
	if err != nil {
		return nil, err
	}
	defer c.Release()
	err = x.opts.Compute(ctx, func() (err error) {
		chunk, err = x.w.encode(col, c.View())
		return err
	})
	return chunk, err
}

// addKeys gives the writer's key index the keys of rows, in the output's types.
func (x *rewriter) addKeys(ctx context.Context, rows []uint32) error {
	var views []column.View
	for _, col := range x.w.encoder.key {
		c, err := x.file.fetchColumn(ctx, rows, x.w.encoder.schema.Field(col), withoutMemos)
		if err != nil {
			return err
		}
		defer c.Release()
		views = append(views, c.View())
	}
	return x.opts.Compute(ctx, func() error { return x.w.keys.AddColumns(views) })
}

// copyKeyIndex writes the fences and the filter of a row group as they are, and returns their new place.
func (x *rewriter) copyKeyIndex(ctx context.Context, index container.KeyIndex) (container.KeyIndex, error) {
	for _, section := range []*container.Extent{&index.Entries, &index.Filter} {
		b, err := x.file.src.Section(ctx, *section, "key index")
		if err != nil {
			return index, err
		}
		*section = x.w.sink.WriteSection(b)
	}
	return index, nil
}
