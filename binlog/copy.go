package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
)

// CopyTo copies the file's records to dst, without those in drop, and holds about one row group
// at a time. drop numbers the after images from 0 and then the before images, and must have both
// images of an update or neither. dst must have the same mode, and may have a later version of
// the schema. The caller finishes dst, or aborts it after an error.
//
// In Full and After mode the copy depends on no other file. In Linked mode it has links to the
// same rows, none of which is read; if this file is a segment, they lead to it.
func (r *Reader) CopyTo(ctx context.Context, dst *Writer, drop segment.RowSet) error {
	if r.Mode() != dst.tally.mode {
		return fmt.Errorf("a change file in %v mode cannot be rewritten in %v mode", r.Mode(), dst.tally.mode)
	}
	copyHalf := r.copyImages
	switch {
	case r.summary.Holds == linksOnly:
		copyHalf = r.copyLinks
	case r.Mode() == Linked:
		copyHalf = r.linkToOwnRows
	}
	for _, h := range r.summary.halves() {
		err := copyHalf(ctx, dst, h, drop)
		if dst.err != nil {
			return dst.err
		}
		if err != nil {
			return r.wrap(err)
		}
	}
	return nil
}

func (r *Reader) copyImages(ctx context.Context, dst *Writer, h half, drop segment.RowSet) error {
	for p, err := range r.scanHalf(ctx, h, halfRead{columns: r.schema, batchRows: DefaultBatchRows, drop: drop}) {
		if err != nil {
			return err
		}
		err = dst.writeStored(p.Block.View(), p.Ops)
		p.Block.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// writeStored is Write for images that were read from a file, whose schema may be an earlier one.
func (w *Writer) writeStored(images block.View, ops []Op) error {
	if !w.schema.Evolved() {
		return w.Write(images, ops)
	}
	evolved, err := images.Evolve(w.schema)
	if err != nil {
		return w.fail(err)
	}
	defer evolved.Release()
	return w.Write(evolved.View(), ops)
}

func (r *Reader) copyLinks(ctx context.Context, dst *Writer, h half, drop segment.RowSet) error {
	return r.scanLinks(ctx, h, drop, dst.WriteLinks)
}

// linkToOwnRows copies a segment in Linked mode, all of whose records are inserts or, if it was
// dropped, deletes.
func (r *Reader) linkToOwnRows(ctx context.Context, dst *Writer, h half, drop segment.RowSet) error {
	links := make([]Link, 0, min(h.len(), DefaultBatchRows))
	ops := slices.Repeat(h.kinds, cap(links))
	for record := h.from; record < h.to; {
		links = links[:0]
		for ; record < h.to && len(links) < cap(links); record++ {
			if !drop.Contains(record) {
				links = append(links, Link{Segment: r.name, Row: r.rowOf(record)})
			}
		}
		if err := errors.Join(ctx.Err(), dst.WriteLinks(ops[:len(links)], links)); err != nil {
			return err
		}
	}
	return nil
}

// Rewrite is [Reader.CopyTo] for a change file that holds all of its images, and that is open as
// the segment src. It borrows src.
func Rewrite(ctx context.Context, dst *Writer, src *segment.Reader, drop segment.RowSet) error {
	r := &Reader{file: src, segments: new(segments)}
	if err := r.describe(File{}); err != nil {
		return err
	}
	if r.Mode() == Linked || len(r.summary.Segments) > 0 {
		return errors.New("a change file whose images lie in segments cannot be rewritten by itself: open it and use CopyTo")
	}
	err := r.CopyTo(ctx, dst, drop)
	if unnamed, ok := errors.AsType[*FileError](err); ok && unnamed.Name == "" {
		return unnamed.Err
	}
	return err
}
