package binlog

import (
	"context"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
)

// A half is the after images or the before images of a file, or what is left of them. Records
// are numbered through both halves, the after images first, wherever they are stored.
type half struct {
	from, to uint32 // numbers of records
	kinds    []Op   // that occur in it: none, one or two
	isBefore bool
}

// halves returns the after images and the before images.
func (s summary) halves() [2]half {
	after := half{to: uint32(s.afterImages())}
	before := half{from: after.to, to: uint32(s.records()), isBefore: true}
	if s.Inserted > 0 {
		after.kinds = append(after.kinds, Insert)
	}
	if s.Updated > 0 {
		after.kinds = append(after.kinds, UpdateAfter)
	}
	if s.Updated > 0 && s.Mode.HasBeforeImages() {
		before.kinds = append(before.kinds, UpdateBefore)
	}
	if s.Deleted > 0 {
		before.kinds = append(before.kinds, Delete)
	}
	return [2]half{after, before}
}

func (h half) len() int { return int(h.to - h.from) }

// withoutOps returns h for a reader that ignores the ops, so that they are not read.
func (h half) withoutOps() half {
	h.kinds = h.kinds[:min(len(h.kinds), 1)]
	return h
}

// A piece is a run of the records of one half.
type piece struct {
	Batch
	links []Link  // where each image lay, if the file holds links
	sizes []int64 // of each image with the columns of halfRead.sized
}

// A halfRead says what to read of a half.
type halfRead struct {
	columns    *block.Schema // some of the file's
	batchRows  int
	batchBytes int64          // defaultBatchBytes if 0
	drop       segment.RowSet // numbers of records to leave out
	// sized, unless nil, asks what these columns of each image would take. drop must be empty.
	sized *block.Schema
}

// scanHalf yields the records of h, from wherever they are stored. Their blocks begin with
// read.columns, and belong to the caller.
func (r *Reader) scanHalf(ctx context.Context, h half, read halfRead) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		stopped := false
		emit := func(p piece) bool {
			stopped = !yield(p, nil)
			return !stopped
		}
		var err error
		switch {
		case h.len() == 0:
		case r.summary.Holds == droppedRows:
			err = r.scanDropped(ctx, h, read, emit)
		case r.summary.Holds == linksOnly:
			err = r.followLinks(ctx, h, read, emit)
		case r.summary.Holds == beforeImages && !h.isBefore:
			err = r.useWholeSegment(ctx, func(file *segment.Reader) error { return h.scanRows(ctx, file, 0, read, emit) })
		default:
			err = h.scanRows(ctx, r.file, r.firstStored(), read, emit)
		}
		if err != nil && !stopped {
			yield(piece{}, err)
		}
	}
}

// firstStored returns the number of the record that is the first row of the file itself.
func (r *Reader) firstStored() uint32 {
	if r.summary.Holds == beforeImages {
		return uint32(r.summary.afterImages())
	}
	return 0
}

// useWholeSegment calls read with the segment whose rows are all the after images, once it has
// checked that the segment was written with this file.
func (r *Reader) useWholeSegment(ctx context.Context, read func(*segment.Reader) error) error {
	return r.segments.use(ctx, r.summary.Segments[0], r.schema, func(file *segment.Reader) error {
		got, err := readSummary(file)
		if err != nil {
			return err
		}
		want := r.summary
		if got.Holds != afterImages || got.Mode != want.Mode || got.Inserted != want.Inserted || got.Updated != want.Updated {
			return damaged("its rows are not the %d inserts and %d updates of %s", want.Inserted, want.Updated, r.name)
		}
		return read(file)
	})
}

// scanRows emits the records of h as the rows of file, whose row 0 is the record first. It reads
// _change_type only if h has two kinds of record.
func (h half) scanRows(ctx context.Context, file *segment.Reader, first uint32, read halfRead, emit func(piece) bool) (err error) {
	opts := segment.ScanOptions{
		Schema: read.columns, BatchRows: read.batchRows, BatchBytes: read.batchBytes,
		StartRow: h.from - first, EndRow: h.to - first, Deleted: shiftDown(read.drop, first),
	}
	if len(h.kinds) > 1 {
		opts.Schema, err = read.columns.WithReserved(block.ChangeType)
		if err != nil {
			return err
		}
	}
	row := opts.StartRow
	for b, err := range file.Scan(ctx, opts) {
		if err != nil {
			return err
		}
		p := piece{Batch: Batch{Block: b}}
		p.Ops, err = h.ops(b.View())
		if err == nil && read.sized != nil {
			p.sizes, err = file.RowSizes(ctx, consecutive(row, b.Len()), read.sized)
			row += uint32(b.Len())
		}
		if err != nil {
			b.Release()
			return err
		}
		if !emit(p) {
			break
		}
	}
	return nil
}

// consecutive returns n numbers from first on.
func consecutive(first uint32, n int) []uint32 {
	numbers := make([]uint32, n)
	for i := range numbers {
		numbers[i] = first + uint32(i)
	}
	return numbers
}

// shiftDown subtracts by from each number in the set, and leaves out those that are less.
func shiftDown(numbers segment.RowSet, by uint32) segment.RowSet {
	if by == 0 {
		return numbers
	}
	var shifted []uint32
	for number := range numbers.All() {
		if number >= by {
			shifted = append(shifted, number-by)
		}
	}
	return segment.NewRowSet(shifted...)
}

// ops returns the kinds of the records in b. If h has two kinds, b ends in _change_type.
func (h half) ops(b block.View) ([]Op, error) {
	if len(h.kinds) == 1 {
		return slices.Repeat(h.kinds, b.Len()), nil
	}
	ops, ok := parseOps(make([]Op, 0, b.Len()), b.Column(b.Schema().Len()-1), h.kinds[0], h.kinds[1])
	if !ok {
		return nil, damaged("one of its records %d to %d is neither %v nor %v", h.from, h.to-1, h.kinds[0], h.kinds[1])
	}
	return ops, nil
}
