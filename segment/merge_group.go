package segment

import (
	"context"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/parallel"
)

const (
	// A column of a row group is in memory up to columnCopies times: as fetched, with the room
	// that it had to grow, as put in order, and as encoded.
	columnCopies = 4
	// pickBytes is what a merge keeps for each row of a row group, apart from its values.
	pickBytes = 24
	// columnsAhead is how many columns for each worker may be encoded before they are written. More
	// would only take memory that is out of the cache by then.
	columnsAhead = 4
)

// pickedRows are rows that a merge has put in order and has yet to write.
type pickedRows struct {
	order []uint32   // the input of each row
	rows  [][]uint32 // by input
}

// first returns the first n rows of p, in p's memory.
func (p *pickedRows) first(n int) pickedRows {
	if n == len(p.order) {
		return *p
	}
	head := pickedRows{order: p.order[:n], rows: make([][]uint32, len(p.rows))}
	for _, input := range head.order {
		head.rows[input] = p.rows[input][:len(head.rows[input])+1]
	}
	return head
}

// drop takes away head, which first has returned.
func (p *pickedRows) drop(head pickedRows) {
	p.order = p.order[len(head.order):]
	for input := range p.rows {
		p.rows[input] = p.rows[input][len(head.rows[input]):]
		if len(p.rows[input]) == 0 {
			// Let the memory go, or inputs that take turns would each keep a row group's worth.
			p.rows[input] = nil
		}
	}
}

// groupSize is what the columns of a row group take in memory, at most.
type groupSize struct {
	columns []int64
	total   int64
	key     int64 // the key's columns, which are held until the row group ends
	largest int64 // of the other columns
}

func (m *merger) sizeOf(p pickedRows) groupSize {
	schema := m.w.encoder.schema
	size := groupSize{columns: make([]int64, schema.Len())}
	for input, f := range m.files {
		for group, rows := range f.byGroup(p.rows[input]) {
			for col, stored := range m.columns[input] {
				size.columns[col] += f.addedWidth(stored, schema.Field(col).Type) * int64(len(rows))
				if stored >= 0 {
					size.columns[col] += f.bound(group, stored, rows)
				}
			}
		}
	}
	for col, bytes := range size.columns {
		size.total += bytes
		if m.w.encoder.inKey(col) {
			size.key += bytes
		} else {
			size.largest = max(size.largest, bytes)
		}
	}
	return size
}

// writeGroup writes as many of the picked rows as fit one row group, of which there is at least one.
func (m *merger) writeGroup(ctx context.Context) error {
	if err := m.makeRoom(); err != nil {
		return err
	}
	most := min(int64(len(m.picked.order)), m.opts.MaxRows-int64(m.w.rows))
	head := m.picked.first(longestFit(int(most), func(n int) bool {
		size := m.sizeOf(m.picked.first(n))
		return size.total <= maxGroupBytes && size.key+size.largest <= m.columnBytes
	}))
	g := newMergeGroup(m, head)
	defer g.release()

	release, err := m.opts.Reserve(ctx, g.memory())
	if err != nil {
		return err
	}
	defer release()
	if err := m.w.do(func() error { return g.write(ctx) }); err != nil {
		return err
	}
	m.rowMap.add(head.order)
	m.picked.drop(head)
	return nil
}

// A mergeGroup is one row group of a merge's output, while it is written. Each of its
// columns is fetched, put in order and encoded by itself.
type mergeGroup struct {
	*merger
	size    groupSize
	sources []mergeSource
	picks   []column.Pick

	// By column:
	chunks []*Chunk         // until they are written
	keys   []*column.Column // nil outside the key
}

// A mergeSource is the rows that one input gives to a row group.
type mergeSource struct {
	file *file
	rows []uint32
}

func newMergeGroup(m *merger, p pickedRows) *mergeGroup {
	columns := m.w.encoder.schema.Len()
	g := &mergeGroup{
		merger: m, size: m.sizeOf(p), picks: make([]column.Pick, len(p.order)),
		chunks: make([]*Chunk, columns), keys: make([]*column.Column, columns),
	}
	// Only the inputs that have rows here are sources.
	next := make([]column.Pick, len(m.files))
	for input, rows := range p.rows {
		if len(rows) > 0 {
			next[input].Source = uint32(len(g.sources))
			g.sources = append(g.sources, mergeSource{file: m.files[input], rows: rows})
		}
	}
	for i, input := range p.order {
		g.picks[i] = next[input]
		next[input].Row++
	}
	return g
}

func (g *mergeGroup) release() {
	for col := range g.chunks {
		g.chunks[col].Release()
		g.keys[col].Release()
	}
}

// memory returns what the merge holds while it writes g. A single row that is larger than the
// merge's memory is not paid for in full, since no budget might ever grant that.
func (g *mergeGroup) memory() int64 {
	bytes := columnCopies*min(g.size.total, g.columnBytes) + pickBytes*int64(len(g.picks))
	for _, window := range g.keyWindows {
		bytes += window
	}
	return min(bytes, g.opts.Memory)
}

func (g *mergeGroup) write(ctx context.Context) error {
	if g.opts.Workers > 1 {
		return g.encodeAhead(ctx)
	}
	return g.writeChunks(func(col int) error { return g.encode(ctx, col) })
}

// writeChunks writes the row group. await is called for each column in turn, once the one before
// is written and released, and returns when the column is encoded.
func (g *mergeGroup) writeChunks(await func(col int) error) error {
	w := g.w
	lastOfKey := -1
	if w.layout.Keyed {
		lastOfKey = slices.Max(w.encoder.key)
	}
	return w.endGroup(w.writeGroup(len(g.picks), func(col int) (*Chunk, error) {
		if err := await(col); err != nil {
			return nil, err
		}
		if col != lastOfKey {
			return g.chunks[col], nil
		}
		// The key is indexed as early as can be, while the workers have other columns to encode.
		return g.chunks[col], w.keys.AddColumns(w.keyColumns(func(col int) column.View { return g.keys[col].View() }))
	}))
}

// encodeAhead writes the row group while workers encode the columns that come next, as many of
// them as there is memory for.
//
// It cannot deadlock: the workers take the columns in order, and a column waits only for earlier
// ones to be written.
func (g *mergeGroup) encodeAhead(ctx context.Context) error {
	columns := len(g.chunks)
	encoded := make([]chan error, columns)
	reached := make([]chan struct{}, columns) // closed when all the columns before are written
	for col := range columns {
		encoded[col] = make(chan error, 1)
		reached[col] = make(chan struct{})
	}
	write := func(ctx context.Context) error {
		return g.writeChunks(func(col int) error {
			close(reached[col])
			select {
			case err := <-encoded[col]:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
	windowStarts := g.windowStarts()
	encode := func(ctx context.Context, col int) (err error) {
		select {
		case <-reached[windowStarts[col]]:
			err = g.encode(ctx, col)
		case <-ctx.Done():
			err = ctx.Err()
		}
		encoded[col] <- err
		return err
	}
	return parallel.Each(ctx, 1+columns, 1+g.opts.Workers, func(ctx context.Context, i int) error {
		if i == 0 {
			return write(ctx)
		}
		return encode(ctx, i-1)
	})
}

// windowStarts returns, for each column, the earliest column from which all up to it may be held together.
func (g *mergeGroup) windowStarts() []int {
	starts := make([]int, len(g.size.columns))
	first := 0
	bytes := g.size.key
	for col, size := range g.size.columns {
		bytes += size
		for first < col && (bytes > g.columnBytes || col-first > columnsAhead*g.opts.Workers) {
			bytes -= g.size.columns[first]
			first++
		}
		starts[col] = first
	}
	return starts
}

// encode makes the chunk of one column. Different columns may be encoded at once.
func (g *mergeGroup) encode(ctx context.Context, col int) error {
	c, err := g.gather(ctx, g.w.encoder.schema.Field(col))
	if err != nil {
		return err
	}
	defer c.Release()
	if g.w.encoder.inKey(col) {
		g.keys[col] = c.Share()
	}
	return g.opts.Compute(ctx, func() (err error) {
		g.chunks[col], err = g.w.encode(col, c.View())
		return err
	})
}

// gather returns one column of the rows, in their order.
func (g *mergeGroup) gather(ctx context.Context, field block.Field) (*column.Column, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	views := make([]column.View, len(g.sources))
	for i, source := range g.sources {
		c, err := source.file.fetchColumn(ctx, source.rows, field, withoutMemos)
		if err != nil {
			return nil, err
		}
		defer c.Release()
		views[i] = c.View()
	}
	if len(views) == 1 {
		return views[0].Share(), nil
	}
	return column.Gather(views, g.picks)
}
