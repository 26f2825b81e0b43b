package binlog

import (
	"context"
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
)

// Dropped describes a segment that a commit has deleted whole. As part of a [File] it makes the
// segment its own change file, with a delete for each row that was still live. So to drop a
// segment, nothing is read and nothing is written.
type Dropped struct {
	// Mode is the binlog's. In After mode the records have only their keys, as any delete has.
	Mode Mode `json:"mode"`
	// Hidden is the rows that had gone before the commit, and so have no record.
	Hidden segment.RowSet `json:"hidden"`
}

// describeDropped is describe for a dropped segment, whose footer says nothing of these records.
func (r *Reader) describeDropped(want File) error {
	dropped := want.Dropped
	if dropped.Mode != After && !dropped.Mode.HasBeforeImages() {
		return fmt.Errorf("a change file is full, linked or after, not %v", dropped.Mode)
	}
	rows := r.file.Info().Rows
	r.hidden = dropped.Hidden
	r.live = segment.FirstRows(uint32(rows)).Without(dropped.Hidden)
	if int64(r.live.Len()+r.hidden.Len()) != rows {
		return damaged("it has %d rows, but a later one is said to be hidden", rows)
	}
	r.summary = &summary{Mode: dropped.Mode, Deleted: int64(r.live.Len()), Holds: droppedRows}
	if err := r.checkIs(want); err != nil {
		return err
	}

	// A segment that was once its own after images has a column for their ops.
	stored := r.file.Schema()
	fields := stored.Fields()
	if stored.Index(block.ChangeType) == len(fields)-1 {
		fields = fields[:len(fields)-1]
	}
	table, err := withFields(stored, fields)
	if err != nil {
		return damaged("its schema: %v", err)
	}
	r.schema = FileSchema(table, dropped.Mode)
	return nil
}

// rowOf returns the row of the file itself that has the image of a record.
func (r *Reader) rowOf(record uint32) uint32 {
	if r.hidden.Len() == 0 {
		return record - r.firstStored()
	}
	row, _ := r.live.Nth(record)
	return row
}

// scanDropped emits the records of h, which are live rows of a dropped segment.
func (r *Reader) scanDropped(ctx context.Context, h half, read halfRead, emit func(piece) bool) (err error) {
	opts := segment.ScanOptions{
		Schema: read.columns, BatchRows: read.batchRows, BatchBytes: read.batchBytes,
		StartRow: r.rowOf(h.from), EndRow: r.rowOf(h.to-1) + 1, Deleted: r.hidden,
	}
	var leftOut []uint32
	for record := range read.drop.All() {
		if record < h.to {
			leftOut = append(leftOut, r.rowOf(record))
		}
	}
	opts.Deleted = opts.Deleted.Union(segment.NewRowSet(leftOut...))
	if keepsOnlyKeys(r.schema, r.Mode()) {
		opts.Schema, err = r.schema.Project(r.schema.KeyNames()...)
		if err != nil {
			return err
		}
	}

	record := h.from
	for b, err := range r.file.Scan(ctx, opts) {
		if err != nil {
			return err
		}
		p, err := r.droppedPiece(ctx, h, b.View(), record, read)
		record += uint32(b.Len())
		b.Release()
		if err != nil || !emit(p) {
			return err
		}
	}
	return nil
}

// droppedPiece returns rows, which it borrows, as the records from first on.
func (r *Reader) droppedPiece(ctx context.Context, h half, rows block.View, first uint32, read halfRead) (p piece, err error) {
	p.Ops, err = h.ops(rows)
	if err != nil {
		return piece{}, err
	}
	if read.sized != nil {
		numbers := consecutive(first, rows.Len())
		for i, record := range numbers {
			numbers[i] = r.rowOf(record)
		}
		p.sizes, err = r.file.RowSizes(ctx, numbers, read.sized)
		if err != nil {
			return piece{}, err
		}
	}
	p.Block, err = rows.Conform(read.columns)
	return p, err
}
