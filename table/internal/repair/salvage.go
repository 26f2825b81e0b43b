package repair

import (
	"context"
	"errors"
	"io"

	"github.com/google/uuid"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A segment's reader uses no byte before it has checked it, so a row that it returns is sound,
// whatever else in the file is damaged. Salvage only has to find the rows that it returns.

const (
	// widestProbe is the most rows that are read to learn whether all of them can be.
	widestProbe = 1 << 16
	// A stretch of up to narrowestProbe rows, of which neither end can be read, is taken for one damaged page.
	narrowestProbe = 64
)

// span is the rows of a segment from from up to, and without, to.
type span struct{ from, to uint32 }

func (s span) rows() segment.RowSet {
	numbers := make([]uint32, s.to-s.from)
	for i := range numbers {
		numbers[i] = s.from + uint32(i)
	}
	return segment.NewRowSet(numbers...)
}

// assess finds what can be kept of a damaged segment, notes the rest as lost, and returns the
// number of live rows among that.
func (e *examiner) assess(ctx context.Context, r *Replacement) (lost int64, err error) {
	all := uint32(r.Old.Rows)
	err = e.withReader(ctx, r.Old.Path, func(reader *segment.Reader) error {
		if err := versions.MatchLog(r.Old, reader.Info()); err != nil {
			return err
		}
		for from := int64(0); from < r.Old.Rows; from += widestProbe {
			if err := r.probe(ctx, reader, e.Head.Def.Schema, span{uint32(from), uint32(min(from+widestProbe, r.Old.Rows))}); err != nil {
				return err
			}
		}
		if r.Old.Tombstones == 0 {
			return nil
		}
		_, err := e.writeSegment(io.Discard, func(w *segment.Writer) error { return copyTombstones(ctx, w, reader) })
		r.keepsTombstones = err == nil
		return err
	})
	if err := ignoreDamage(err); err != nil {
		return 0, err
	}
	if !r.keepsTombstones {
		e.LostTombstones += r.Old.Tombstones
	}

	var from uint32
	for _, kept := range append(r.readable, span{all, all}) {
		gap := span{from, kept.from}
		from = kept.to
		live := int64(gap.rows().Without(r.Hidden).Len())
		if live == 0 {
			continue
		}
		rows := LostRows{Segment: r.Old.Path, FirstRow: int64(gap.from), LastRow: int64(gap.to) - 1, Rows: live}
		if e.Head.Keyed() {
			// If the key of a lost row is lost too, its neighbour's is a bound.
			rows.FromKey = e.keyText(ctx, r.Old, r.Old.MinKey, rows.FirstRow, rows.FirstRow-1)
			rows.ToKey = e.keyText(ctx, r.Old, r.Old.MaxKey, rows.LastRow, rows.LastRow+1)
		}
		e.LostRows = append(e.LostRows, rows)
		lost += live
	}
	return lost, nil
}

// probe adds the rows of s that can be read to r.readable. A column that schema has dropped does not count.
func (r *Replacement) probe(ctx context.Context, reader *segment.Reader, schema *block.Schema, s span) error {
	sound, err := canRead(ctx, reader, schema, s)
	if err != nil {
		return err
	}
	if sound {
		if last := len(r.readable) - 1; last >= 0 && r.readable[last].to == s.from {
			r.readable[last].to = s.to
		} else {
			r.readable = append(r.readable, s)
		}
		return nil
	}
	if s.to-s.from <= narrowestProbe {
		first, firstErr := canRead(ctx, reader, schema, span{s.from, s.from + 1})
		last, lastErr := canRead(ctx, reader, schema, span{s.to - 1, s.to})
		if err := errors.Join(firstErr, lastErr); err != nil || !first && !last || s.to-s.from == 1 {
			return err
		}
	}
	middle := s.from + (s.to-s.from)/2
	if err := r.probe(ctx, reader, schema, span{s.from, middle}); err != nil {
		return err
	}
	return r.probe(ctx, reader, schema, span{middle, s.to})
}

func canRead(ctx context.Context, reader *segment.Reader, schema *block.Schema, s span) (bool, error) {
	for b, err := range reader.Scan(ctx, segment.ScanOptions{Schema: schema, StartRow: s.from, EndRow: s.to}) {
		if err != nil {
			return false, ignoreDamage(err)
		}
		b.Release()
	}
	return true, nil
}

// keyText returns the key of the first of these rows that can be read, or else bound.
func (e *examiner) keyText(ctx context.Context, f *deltalog.File, bound []byte, rows ...int64) string {
	schema := e.Head.Def.Schema
	for _, row := range rows {
		if row < 0 || row >= f.Rows {
			continue
		}
		err := e.withReader(ctx, f.Path, func(reader *segment.Reader) error {
			keyColumns, err := schema.Project(schema.KeyNames()...)
			if err = errors.Join(err, versions.MatchLog(f, reader.Info())); err != nil {
				return err
			}
			b, err := reader.Fetch(ctx, []uint32{uint32(row)}, keyColumns)
			if err != nil {
				return err
			}
			defer b.Release()
			encoded, err := schema.EncodeKeys(b.View())
			if err == nil {
				bound = encoded[0]
			}
			return err
		})
		// After any error the wider bound is still true.
		if err == nil {
			break
		}
	}
	return versions.FormatKey(schema, bound)
}

// Salvage writes what is left of each damaged segment, as durable files that carry this id.
func (p *Plan) Salvage(ctx context.Context, id uuid.UUID) error {
	cache := segment.NewCache(p.store.base, 1)
	defer cache.Close()
	files := 0
	for _, r := range p.Replacements {
		if len(r.readable) == 0 && !r.keepsTombstones {
			continue
		}
		reader, err := cache.Open(ctx, r.Old.Path)
		if err != nil {
			return err
		}
		parts := []func(*segment.Writer) error{func(w *segment.Writer) error { return p.copyRows(ctx, w, reader, r) }}
		if r.keepsTombstones {
			parts = append(parts, func(w *segment.Writer) error { return copyTombstones(ctx, w, reader) })
		}
		for _, fill := range parts {
			files++
			if err := p.writePart(ctx, r, deltalog.FileName(deltalog.DataDir, id, files), fill); err != nil {
				return errors.Join(err, reader.Close())
			}
		}
		if err := reader.Close(); err != nil {
			return err
		}
	}
	return nil
}

// writePart adds a segment to r.Salvaged, unless fill leaves it empty.
func (p *Plan) writePart(ctx context.Context, r *Replacement, name string, fill func(*segment.Writer) error) (err error) {
	file, err := p.store.base.Create(ctx, name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Abort()) }() // does nothing after Finish
	info, err := p.writeSegment(file, fill)
	if err != nil || info.Rows+info.Tombstones == 0 {
		return err
	}
	f := versions.FromInfo(name, info)
	f.Tablet = r.Old.Tablet
	r.Salvaged = append(r.Salvaged, Salvaged{File: f, Statistics: info.Statistics})
	return file.Finish()
}

func (p *Plan) writeSegment(out io.Writer, fill func(*segment.Writer) error) (segment.Info, error) {
	w, err := segment.NewWriter(out, p.Head.Def.Schema, p.Head.Def.SegmentOptions())
	if err != nil {
		return segment.Info{}, err
	}
	defer w.Abort()
	if err := fill(w); err != nil {
		return segment.Info{}, err
	}
	return w.Finish()
}

func (p *Plan) copyRows(ctx context.Context, w *segment.Writer, reader *segment.Reader, r *Replacement) error {
	for _, s := range r.readable {
		for b, err := range reader.Scan(ctx, segment.ScanOptions{Schema: p.Head.Def.Schema, Deleted: r.Hidden, StartRow: s.from, EndRow: s.to}) {
			if err != nil {
				return err
			}
			err = w.Write(b.View())
			b.Release()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// copyTombstones merges a segment without any of its rows, which leaves its tombstones.
func copyTombstones(ctx context.Context, w *segment.Writer, reader *segment.Reader) error {
	all := span{0, uint32(reader.Info().Rows)}.rows()
	_, err := segment.Merge(ctx, w, []segment.MergeInput{{Reader: reader, Deleted: all}}, column.Value{})
	return err
}
