package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/segment/internal/chunkdec"
	"github.com/cowseg/cowseg/segment/internal/chunkenc"
)

const (
	defaultBatchRows  = 8192
	defaultBatchBytes = 32 << 20
	// If fewer than one row in sparseRows passes the filters, the pages ahead will mostly not be
	// needed, and a scan stops reading ahead for the other columns.
	sparseRows = 256
)

// ScanOptions says what to scan. The zero value scans everything.
type ScanOptions struct {
	// Schema is the table's, which the other options refer to. If nil it is the file's.
	// Columns that the file lacks are NULL. If it has evolved, they are found by id and widened.
	Schema *block.Schema
	// Columns are those to return, in order. If there are none, all are returned.
	Columns []string
	// RowNumbers, if set, names a further column, a uint32, with which every block ends. It has
	// the number of each row in the file, as Fetch and Deleted count them.
	RowNumbers string
	// Filters must all hold. Their columns need not be among Columns.
	Filters []Filter
	// Deleted are the rows to leave out.
	Deleted RowSet
	// StartRow and EndRow limit the scan to [StartRow, EndRow), counting deleted
	// rows too. An EndRow of 0 means the end of the file.
	StartRow, EndRow uint32
	// FromKey and ToKey limit it to encoded keys in [FromKey, ToKey). nil is no limit.
	FromKey, ToKey []byte
	// BatchRows is the most rows in a block: 8,192 by default.
	BatchRows int
	// BatchBytes is about the most that a block takes in memory, unless it is one row: 32 MiB by
	// default.
	BatchBytes int64
}

// Scan yields the chosen rows in file order, as blocks that the caller owns and
// that are never empty. An error ends it.
func (r *Reader) Scan(ctx context.Context, opts ScanOptions) iter.Seq2[*block.Block, error] {
	return func(yield func(*block.Block, error) bool) {
		f, err := r.begin(ctx)
		if err == nil {
			err = f.scan(ctx, opts, func(b *block.Block) bool { return yield(b, nil) })
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

var errStopped = errors.New("the caller stopped the scan")

type scanner struct {
	file       *file
	out        *block.Schema
	outCols    []int        // the file's column for each of out, or -1
	numbered   bool         // out has one more column, of row numbers
	tests      []columnTest // on the file's columns
	cols       []int        // all that are read
	batchRows  int
	batchBytes int64
	keep       []bool
	yield      func(*block.Block) bool
}

func (f *file) scan(ctx context.Context, opts ScanOptions, yield func(*block.Block) bool) error {
	s := &scanner{file: f, yield: yield}
	possible, err := s.plan(opts)
	if err != nil {
		return err
	}
	from, to, err := f.rowRange(ctx, opts)
	if err != nil {
		return err
	}
	for index, g := range f.layout.Groups {
		rows := candidateRows{from: max(from, g.FirstRow), to: min(to, g.FirstRow+g.Rows)}
		if possible {
			if err := f.prune(ctx, index, s.tests, &rows); err != nil {
				return err
			}
			rows.remove(opts.Deleted)
		}
		if !possible || rows.count() == 0 {
			f.countSkipped(index, s.cols)
		} else if err := s.scanGroup(ctx, index, &rows); err != nil {
			return err
		}
	}
	return nil
}

// plan resolves the columns, and reports whether a row could pass the filters on
// those that the file lacks.
func (s *scanner) plan(opts ScanOptions) (possible bool, err error) {
	if opts.BatchRows < 0 || opts.BatchBytes < 0 {
		return false, fmt.Errorf("segment: BatchRows is %d and BatchBytes %d, but neither may be negative", opts.BatchRows, opts.BatchBytes)
	}
	schema := cmp.Or(opts.Schema, s.file.schema)
	s.out = schema
	s.batchRows = cmp.Or(opts.BatchRows, defaultBatchRows)
	s.batchBytes = cmp.Or(opts.BatchBytes, defaultBatchBytes)
	if len(opts.Columns) > 0 {
		s.out, err = schema.Project(opts.Columns...)
		if err != nil {
			return false, err
		}
	}
	s.outCols, err = s.file.match(s.out)
	if err != nil {
		return false, err
	}

	s.numbered = opts.RowNumbers != ""
	if s.numbered {
		s.out, err = s.out.Add(block.Field{Name: opts.RowNumbers, Type: column.Uint32.Type()})
		if err != nil {
			return false, fmt.Errorf("segment: RowNumbers: %w", err)
		}
	}

	// NULLs for a column that the file lacks take memory that no page accounts for. So does widening.
	var addedBytes int64
	for i, col := range s.outCols {
		addedBytes += s.file.addedWidth(col, s.out.Field(i).Type)
	}
	if addedBytes > 0 {
		s.batchRows = int(min(int64(s.batchRows), max(s.batchBytes/addedBytes, 1)))
	}

	// Filters name the table's columns, so move each to the file's. A column that the file lacks
	// is NULL in every row, which decides its filter for the whole file.
	tests, err := compile(schema, opts.Filters)
	if err != nil {
		return false, err
	}
	possible = true
	s.cols = slices.Clone(s.outCols)
	for i, t := range tests {
		field := schema.Field(t.col)
		t.col, err = s.file.matchField(field)
		if err != nil {
			return false, err
		}
		if t.col < 0 {
			possible = possible && t.AcceptsNull()
		} else {
			s.tests = append(s.tests, s.file.testStored(t, opts.Filters[i], field.Type))
			s.cols = append(s.cols, t.col)
		}
	}
	slices.Sort(s.cols)
	s.cols = slices.DeleteFunc(slices.Compact(s.cols), func(col int) bool { return col < 0 })
	return possible, nil
}

// rowRange returns the rows that lie within both the row limits and the key limits of opts.
func (f *file) rowRange(ctx context.Context, opts ScanOptions) (from, to int, _ error) {
	from = int(opts.StartRow)
	to = cmp.Or(int(opts.EndRow), f.rows)
	schema := cmp.Or(opts.Schema, f.schema)
	if opts.FromKey != nil {
		row, err := f.seekIn(ctx, schema, opts.FromKey)
		if err != nil {
			return 0, 0, err
		}
		from = max(from, row)
	}
	if opts.ToKey != nil {
		row, err := f.seekIn(ctx, schema, opts.ToKey)
		if err != nil {
			return 0, 0, err
		}
		to = min(to, row)
	}
	return from, to, nil
}

func (s *scanner) scanGroup(ctx context.Context, index int, rows *candidateRows) error {
	r, err := s.file.openGroup(ctx, index, s.cols, rows.count()+chunkenc.PageRows)
	if err != nil {
		return err
	}
	defer r.close()
	defer func() {
		for _, col := range s.cols {
			r.cursorsOf(col) // so that a column that no row needed counts as skipped
		}
	}()
	return r.requests(rows, s.cols, s.batchRows, s.batchBytes, func(req chunkdec.Request) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		b, err := s.read(ctx, r, req)
		if b != nil && !s.yield(b) {
			return errStopped
		}
		return err
	})
}

// requests calls read with rows, which lie in r's row group, a batch at a time. A batch has at most
// mostRows, and these columns of it take at most mostBytes unless it is one row.
func (r *groupReader) requests(rows *candidateRows, cols []int, mostRows int, mostBytes int64, read func(chunkdec.Request) error) error {
	buf := bufpool.Get[uint32](min(mostRows, rows.count()))
	defer bufpool.Put(buf)
	for batch := range rows.batches(buf) {
		for some := range r.within(mostBytes, cols, batch) {
			if err := inParts(chunkdec.Request{Rows: some, Later: rows.overlaps}, read); err != nil {
				return err
			}
		}
	}
	return nil
}

// inParts calls read with req. If the strings or lists of those rows are too large for one
// column, it calls read with each half of req instead, and so on.
func inParts(req chunkdec.Request, read func(chunkdec.Request) error) error {
	err := read(req)
	half := len(req.Rows) / 2
	if half == 0 || !errors.Is(err, column.ErrLimit) {
		return err
	}
	if err := inParts(chunkdec.Request{Rows: req.Rows[:half], Later: req.Later}, read); err != nil {
		return err
	}
	return inParts(chunkdec.Request{Rows: req.Rows[half:], Later: req.Later}, read)
}

// read returns the requested rows that pass the filters, or nil if none does. The
// other columns are read only for those rows.
func (s *scanner) read(ctx context.Context, r *groupReader, req chunkdec.Request) (_ *block.Block, err error) {
	tested := map[int]*column.Column{}
	out := make([]*column.Column, s.out.Len())
	defer func() {
		for _, c := range tested {
			c.Release()
		}
		for _, c := range out {
			c.Release()
		}
	}()
	if len(s.tests) > 0 {
		// Read only the filters' columns at first, and stop as soon as no row is left.
		s.keep = keepAll(s.keep, len(req.Rows))
		for _, t := range s.tests {
			if tested[t.col] == nil {
				tested[t.col], err = r.read(ctx, t.col, req)
				if err != nil {
					return nil, err
				}
			}
			if err := t.narrowStored(s.keep, tested[t.col].View()); err != nil {
				return nil, err
			}
			if !slices.Contains(s.keep, true) {
				return nil, nil
			}
		}
		passed := bufpool.Get[uint32](len(req.Rows))[:0]
		defer bufpool.Put(passed)
		for i, row := range req.Rows {
			if s.keep[i] {
				passed = append(passed, row)
			}
		}
		if sparseRows*len(passed) < len(req.Rows) {
			req.Later = nil
		}
		req.Rows = passed
	}

	// req.Rows now has the rows that passed. A filter's column is not read a second time.
	for i, col := range s.outCols {
		switch {
		case col < 0:
			out[i], err = nullColumn(s.out.Field(i).Type, len(req.Rows))
		case tested[col] != nil:
			out[i], err = column.Filter(tested[col].View(), s.keep)
		default:
			out[i], err = r.read(ctx, col, req)
		}
		if err == nil && s.out.Evolved() {
			out[i], err = widened(out[i], s.out.Field(i).Type)
		}
		if err != nil {
			return nil, err
		}
	}
	if s.numbered {
		out[len(s.outCols)], err = numberColumn(req.Rows)
		if err != nil {
			return nil, err
		}
	}
	return block.Of(s.out, out...)
}

func numberColumn(rows []uint32) (*column.Column, error) {
	m := column.New(column.Uint32.Type())
	defer m.Release()
	column.AppendValues(m.Edit(), rows...)
	return m.Freeze()
}
