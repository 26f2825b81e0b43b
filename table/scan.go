package table

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/multiscan"
	"github.com/cowseg/cowseg/segment"
)

// ScanOptions choose the rows and columns of a scan. The zero value reads everything.
type ScanOptions struct {
	// Columns are those to return, in this order. Nil means all.
	Columns []string
	// Filters must all hold. They may name columns that are not returned.
	Filters []segment.Filter
	// FromKey and ToKey limit the scan to a range of encoded keys, which includes FromKey and
	// excludes ToKey. Nil is no limit. [block.Schema.KeyRange] makes them, also for the prefix of a
	// key.
	FromKey, ToKey []byte
	// Keys, unless nil, limits the scan to the rows of these encoded keys, which may be in any order
	// and may repeat. [block.Schema.EncodeKeys] makes them.
	Keys [][]byte
	// Ordered yields rows in key order across the whole table, which must have a key.
	Ordered bool
	// Limit is the most rows to return. Zero means no limit.
	Limit int64
	// BatchRows is the most rows in a block. Zero is segment's default.
	BatchRows int
}

// Scan yields the snapshot's rows in blocks that the caller owns and releases. With a key, they come
// segment after segment, each in key order, unless the scan is Ordered. Without a key, the rows of
// each tablet come in the order in which they were loaded. An error is the last thing yielded.
func (s *Snapshot) Scan(ctx context.Context, opts ScanOptions) iter.Seq2[*block.Block, error] {
	return func(yield func(*block.Block, error) bool) {
		if err := s.scan(ctx, opts, yield); err != nil {
			yield(nil, s.table.explain(ctx, s.v, err))
		}
	}
}

// Count returns how many rows Scan would yield. It reads only the columns that opts tests, and
// nothing if there are no filters and no keys.
func (s *Snapshot) Count(ctx context.Context, opts ScanOptions) (int64, error) {
	if err := cmp.Or(s.checkOpen(), s.checkScan(opts)); err != nil {
		return 0, err
	}
	switch {
	case len(opts.Filters) > 0:
		opts.Columns = []string{opts.Filters[0].Column}
	case opts.Keys != nil || opts.FromKey != nil || opts.ToKey != nil:
		opts.Columns = s.Schema().KeyNames()
	case opts.Limit > 0:
		return min(s.Rows(), opts.Limit), nil
	default:
		return s.Rows(), nil
	}
	opts.Ordered = false
	var rows int64
	for b, err := range block.Borrow(s.Scan(ctx, opts)) {
		if err != nil {
			return 0, err
		}
		rows += int64(b.Len())
	}
	return rows, nil
}

func (s *Snapshot) scan(ctx context.Context, opts ScanOptions, yield func(*block.Block, error) bool) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	blocks, err := s.blocks(ctx, opts)
	if err != nil {
		return err
	}
	left := opts.Limit
	for b, err := range blocks {
		if closed := s.checkOpen(); closed != nil {
			b.Release()
			return closed
		}
		if err != nil {
			return err
		}
		if opts.Limit > 0 && int64(b.Len()) >= left {
			last := b.View().Slice(0, int(left)).Share()
			b.Release()
			yield(last, nil)
			return nil
		}
		left -= int64(b.Len())
		if !yield(b, nil) {
			return nil
		}
	}
	return nil
}

func (s *Snapshot) checkScan(opts ScanOptions) error {
	if opts.Limit < 0 || opts.BatchRows < 0 {
		return errors.New("a scan's limit and batch size cannot be negative")
	}
	if opts.Ordered && !s.v.Keyed() {
		return errors.New("the table has no key to order a scan by")
	}
	return multiscan.Check(s.inSegment(opts))
}

// inSegment returns the part of opts that applies to each segment.
func (s *Snapshot) inSegment(opts ScanOptions) segment.ScanOptions {
	return segment.ScanOptions{
		Schema: s.Schema(), Columns: opts.Columns, Filters: opts.Filters,
		FromKey: opts.FromKey, ToKey: opts.ToKey, BatchRows: opts.BatchRows,
	}
}

// blocks checks opts, and returns the scan without its limit.
func (s *Snapshot) blocks(ctx context.Context, opts ScanOptions) (iter.Seq2[*block.Block, error], error) {
	if err := s.checkScan(opts); err != nil {
		return nil, err
	}
	inSegment := s.inSegment(opts)
	sources, err := s.sources(opts.Filters)
	if err == nil && opts.Keys != nil {
		sources, err = s.onlyKeys(ctx, sources, opts.Keys)
	}
	if err != nil {
		return nil, err
	}
	if !opts.Ordered {
		return multiscan.Concat(ctx, sources, inSegment), nil
	}
	// A merge reads a block's worth of keys from every segment, so a small limit makes it cheaper.
	const smallLimit = 4096
	if opts.BatchRows == 0 && opts.Limit <= smallLimit {
		inSegment.BatchRows = int(opts.Limit)
	}
	return multiscan.Merge(ctx, s.table.cache, sources, inSegment), nil
}

// sources returns the segments that, by their tablets and statistics, may have a row which
// passes the filters.
func (s *Snapshot) sources(filters []segment.Filter) ([]multiscan.Source, error) {
	mayHold, err := s.v.Def.Layout.Prune(s.Schema(), filters)
	if err != nil {
		return nil, err
	}
	var sources []multiscan.Source
	for seg := range s.v.Segments() {
		// The tablet rules out what statistics cannot: other buckets, and partitions that have no bounds.
		if seg.LiveRows() == 0 || !mayHold(seg.Tablet) || !seg.MayMatch(s.Schema(), filters) {
			continue
		}
		open := func(ctx context.Context) (*segment.Reader, segment.RowSet, error) {
			return s.table.versions.OpenSegment(ctx, seg)
		}
		sources = append(sources, multiscan.Source{Name: seg.Path, MinKey: seg.MinKey, MaxKey: seg.MaxKey, Open: open})
	}
	return sources, nil
}
