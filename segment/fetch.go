package segment

import (
	"context"
	"fmt"
	"sort"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
)

// Fetch returns the given rows, which ascend and do not repeat, as a block that
// the caller owns. It reads only their pages. The block has the schema want, or
// the file's if that is nil; columns match as [block.Schema.Locate] says, and one
// that the file lacks is NULL.
//
// The block is as large as its rows. [Reader.RowSizes] tells how large that is.
func (r *Reader) Fetch(ctx context.Context, rows []uint32, want *block.Schema) (*block.Block, error) {
	f, want, cols, err := r.beginFetch(ctx, rows, want)
	if err != nil {
		return nil, err
	}
	m := block.New(want)
	defer m.Release()
	stored := make([]int, 0, len(cols))
	editors := make([]column.Editor, 0, len(cols))
	for i, col := range cols {
		if col < 0 {
			m.Edit().Column(i).AppendNulls(len(rows))
		} else {
			stored = append(stored, col)
			editors = append(editors, m.Edit().Column(i))
		}
	}
	if err := f.fetch(ctx, rows, stored, editors, withMemos); err != nil {
		return nil, err
	}
	return m.Freeze()
}

// beginFetch checks the arguments of Fetch. It returns the file, the schema that is meant, and
// the file's column for each of its fields, or -1.
func (r *Reader) beginFetch(ctx context.Context, rows []uint32, want *block.Schema) (*file, *block.Schema, []int, error) {
	f, err := r.begin(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if want == nil {
		want = f.schema
	}
	for i, row := range rows {
		if int(row) >= f.rows || i > 0 && row <= rows[i-1] {
			return nil, nil, nil, fmt.Errorf("fetching from %s: rows must ascend and be below %d, but row %d comes at place %d", f.name, f.rows, row, i)
		}
	}
	cols, err := f.match(want)
	return f, want, cols, err
}

// match returns the file's column for each field of want, or -1.
func (f *file) match(want *block.Schema) ([]int, error) {
	cols := make([]int, want.Len())
	for i := range cols {
		var err error
		cols[i], err = f.matchField(want.Field(i))
		if err != nil {
			return nil, err
		}
	}
	return cols, nil
}

// matchField returns the file's column for want, or -1 if the file lacks it and it may be
// NULL.
func (f *file) matchField(want block.Field) (int, error) {
	col := f.schema.Locate(want)
	switch {
	case col < 0 && !want.Nullable:
		return 0, fmt.Errorf("%s lacks the column %q, which is NOT NULL", f.name, want.Name)
	case col >= 0 && !want.Reads(f.schema.Field(col).Type):
		return 0, fmt.Errorf("column %q is %v in %s, not %v", want.Name, f.schema.Field(col).Type, f.name, want.Type)
	}
	return col, nil
}

// memoUse says whether a fetch uses and adds to what is kept for point gets.
type memoUse bool

const (
	withMemos    memoUse = true
	withoutMemos memoUse = false
)

// fetch appends rows of each of cols to its editor, which may be of a wider type. It reads a column
// at a time so that one set of buffers stays in the CPU's cache.
func (f *file) fetch(ctx context.Context, rows []uint32, cols []int, editors []column.Editor, memos memoUse) error {
	for _, e := range editors {
		e.Reserve(len(rows), 0)
	}
	fetchGroup := func(index int, rows []uint32) error {
		r, err := f.openGroup(ctx, index, cols, rowsInPages(rows))
		if err != nil {
			return err
		}
		defer r.close()
		if memos == withMemos {
			r.picks = len(rows)
		}
		for i, col := range cols {
			if err := r.readOnceWidening(ctx, col, rows, editors[i]); err != nil {
				return err
			}
		}
		return nil
	}
	for index, g := range f.layout.Groups {
		n := sort.Search(len(rows), func(i int) bool { return int(rows[i]) >= g.FirstRow+g.Rows })
		if n == 0 {
			f.countSkipped(index, cols)
			continue
		}
		if err := fetchGroup(index, rows[:n]); err != nil {
			return err
		}
		rows = rows[n:]
	}
	return nil
}

// countSkipped counts the pages of columns of a row group that was not read.
func (f *file) countSkipped(group int, cols []int) {
	pages := 0
	for _, col := range cols {
		for i := f.firstLeaf[col]; i < f.firstLeaf[col+1]; i++ {
			pages += f.layout.Groups[group].Chunks[i].Pages
		}
	}
	f.src.Counters.PagesSkipped.Add(int64(pages))
}

// fetchColumn returns rows of one column.
func (f *file) fetchColumn(ctx context.Context, rows []uint32, want block.Field, memos memoUse) (*column.Column, error) {
	col, err := f.matchField(want)
	if err != nil {
		return nil, err
	}
	if col < 0 {
		return nullColumn(want.Type, len(rows))
	}
	m := column.New(want.Type)
	defer m.Release()
	if err := f.fetch(ctx, rows, []int{col}, []column.Editor{m.Edit()}, memos); err != nil {
		return nil, err
	}
	return m.Freeze()
}

func nullColumn(t column.Type, rows int) (*column.Column, error) {
	m := column.New(t)
	m.Edit().AppendNulls(rows)
	return m.Freeze()
}
