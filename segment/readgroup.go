package segment

import (
	"context"
	"math"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/keycodec"
	"github.com/cowseg/cowseg/segment/internal/chunkdec"
	"github.com/cowseg/cowseg/segment/internal/chunkenc"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/page"
)

const (
	// A leaf is read in windows of up to maxWindow, or smaller ones if those of all
	// the leaves being read would pass windowBudget.
	maxWindow    = 512 << 10
	windowBudget = 32 << 20
	// maxSpan is the most bytes of several chunks or page tables to read at once.
	maxSpan = 2 << 20
)

// groupReader reads columns of one row group, for one goroutine.
type groupReader struct {
	file    *file
	index   int
	group   *container.Group
	src     *container.Source
	release func()
	window  int
	decoder *chunkdec.Decoder
	cursors map[int][]chunkdec.Cursor // by column
	// picks is how many rows are to be fetched. It is 0 for other reads, such as
	// a scan's or a merge's, which take every byte from the file and leave the memos alone.
	picks int
}

// rowsInPages estimates how many rows there are in the pages that hold the given rows: a page
// for each, but no more than the range that they span and one page.
func rowsInPages(rows []uint32) int {
	return chunkenc.PageRows + min((len(rows)-1)*chunkenc.PageRows, int(rows[len(rows)-1]-rows[0]))
}

// openGroup returns a reader of these columns of a row group, which the caller must close.
// rows estimates how many rows there are in the pages that will be read.
func (f *file) openGroup(ctx context.Context, index int, cols []int, rows int) (*groupReader, error) {
	g := &f.layout.Groups[index]
	// Find where the columns' pages lie, and those of their page tables that are not loaded.
	// Either may be close enough together to fetch with one read.
	var pages, tables span
	leaves := 0
	for _, col := range cols {
		for i := f.firstLeaf[col]; i < f.firstLeaf[col+1]; i++ {
			c := &g.Chunks[i]
			pages.add(c.Offset, c.Size)
			if !f.groups[index].tables[i].loaded() {
				tables.add(c.PageTable.Offset, int64(c.PageTable.Size))
			}
			leaves++
		}
	}
	if 2*rows < g.Rows {
		pages = span{} // over half of the pages will not be needed, so do not read them all
	}
	// Load every page table now. cursorsOf relies on finding them.
	src, release, err := tables.hold(ctx, f.src)
	if err != nil {
		return nil, f.explain(err, "")
	}
	defer release()
	for _, col := range cols {
		for i := f.firstLeaf[col]; i < f.firstLeaf[col+1]; i++ {
			if _, err := f.pageTable(ctx, src, index, i); err != nil {
				return nil, f.explain(err, f.leaves[i].Column)
			}
		}
	}
	r := &groupReader{file: f, index: index, group: g, window: min(maxWindow, windowBudget/max(leaves, 1))}
	r.src, r.release, err = pages.hold(ctx, f.src)
	if err != nil {
		return nil, f.explain(err, "")
	}
	r.decoder = chunkdec.NewDecoder()
	return r, nil
}

// span is the range of a file that covers some pieces of it.
type span struct {
	from, to int64
	wanted   int64 // the bytes of the pieces, without the gaps between them
	pieces   int
}

func (s *span) add(offset, size int64) {
	s.pieces++
	if s.pieces == 1 {
		s.from = math.MaxInt64
	}
	s.from = min(s.from, offset)
	s.to = max(s.to, offset+size)
	s.wanted += size
}

// hold returns a source that serves the span from memory, after one read, if the span is small
// and its gaps are not much larger than its pieces. Otherwise it returns src.
func (s *span) hold(ctx context.Context, src *container.Source) (_ *container.Source, release func(), _ error) {
	const freeBytes = 32 << 10 // reading this much for nothing costs less than one more read
	if size := s.to - s.from; s.pieces > 1 && size <= maxSpan && size <= 2*s.wanted+freeBytes {
		return src.Holding(ctx, s.from, int(size))
	}
	return src, func() {}, nil
}

func (f *file) pageTable(ctx context.Context, src *container.Source, group, leaf int) (*page.Table, error) {
	return f.groups[group].tables[leaf].get(func() (*page.Table, error) {
		g := &f.layout.Groups[group]
		b, err := src.Section(ctx, g.Chunks[leaf].PageTable, "page table")
		if err != nil {
			return nil, err
		}
		return page.Parse(b, &g.Chunks[leaf], g.Rows)
	})
}

func (r *groupReader) cursorsOf(col int) []chunkdec.Cursor {
	cursors := r.cursors[col]
	if cursors == nil {
		cursors = make([]chunkdec.Cursor, len(r.file.leavesOf(col)))
		r.openCursors(col, cursors)
		if r.cursors == nil {
			r.cursors = make(map[int][]chunkdec.Cursor)
		}
		r.cursors[col] = cursors
	}
	return cursors
}

// openCursors fills cursors with one for each leaf of a column.
func (r *groupReader) openCursors(col int, cursors []chunkdec.Cursor) {
	f := r.file
	state := &f.groups[r.index]
	for at := range cursors {
		i := f.firstLeaf[col] + at
		cursors[at] = chunkdec.NewCursor(r.src, &f.leaves[i], &r.group.Chunks[i], *state.tables[i].value.Load(), r.group.FirstRow)
		if r.picks > 0 {
			cursors[at].Remember(&state.memos[i], f.budget, r.picks)
		}
	}
}

// readOnce is readInto for a column that will not be read again.
func (r *groupReader) readOnce(ctx context.Context, col int, rows []uint32, e column.Editor) error {
	cursors := r.decoder.Cursors(len(r.file.leavesOf(col)))
	r.openCursors(col, cursors)
	err := r.decoder.Read(ctx, cursors, chunkdec.Request{Rows: rows, Window: maxWindow}, e)
	for i := range cursors {
		cursors[i].Close()
	}
	if err != nil {
		return r.file.explain(err, r.file.schema.Field(col).Name)
	}
	return nil
}

// readInto appends the requested rows of a column to e.
func (r *groupReader) readInto(ctx context.Context, col int, req chunkdec.Request, e column.Editor) error {
	req.Window = r.window
	return r.file.explain(r.decoder.Read(ctx, r.cursorsOf(col), req, e), r.file.schema.Field(col).Name)
}

// read returns the requested rows of a column.
func (r *groupReader) read(ctx context.Context, col int, req chunkdec.Request) (*column.Column, error) {
	m := column.New(r.file.schema.Field(col).Type)
	defer m.Release()
	m.Edit().Reserve(len(req.Rows), 0)
	if err := r.readInto(ctx, col, req, m.Edit()); err != nil {
		return nil, err
	}
	return m.Freeze()
}

// readKeys replaces keys with those of the requested rows.
func (r *groupReader) readKeys(ctx context.Context, req chunkdec.Request, keys *keycodec.Keys) error {
	return r.readKeysAs(ctx, req, nil, keys)
}

// readKeysAs is readKeys that first widens the key's columns to these types, unless there are none.
func (r *groupReader) readKeysAs(ctx context.Context, req chunkdec.Request, types []column.Type, keys *keycodec.Keys) error {
	views := make([]column.View, len(r.file.key))
	for i, col := range r.file.key {
		c, err := r.read(ctx, col, req)
		if err == nil && types != nil {
			c, err = widened(c, types[i])
		}
		if err != nil {
			return err
		}
		defer c.Release()
		views[i] = c.View()
	}
	keys.Free()
	keys.Append(views)
	return nil
}

// done recycles the memory of a column that will not be read again.
func (r *groupReader) done(col int) {
	cursors := r.cursors[col]
	for i := range cursors {
		cursors[i].Close()
	}
}

func (r *groupReader) close() {
	for col := range r.cursors {
		r.done(col)
	}
	r.decoder.Release()
	r.release()
}

// appendRange appends the rows from to to-1.
func appendRange(rows []uint32, from, to int) []uint32 {
	for row := from; row < to; row++ {
		rows = append(rows, uint32(row))
	}
	return rows
}
