package versions

import (
	"context"
	"errors"
	"iter"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
)

// StoreParallelism bounds the small requests that one call has in flight.
const StoreParallelism = 16

// OpenSegment returns a segment's reader, which the caller closes, and its hidden rows.
func (s *Set) OpenSegment(ctx context.Context, seg *Segment) (*segment.Reader, segment.RowSet, error) {
	hidden, err := seg.HiddenRows(ctx, s.log)
	if err != nil {
		return nil, hidden, err
	}
	r, err := s.cache.Open(ctx, seg.Path)
	if err != nil {
		return nil, hidden, err
	}
	if err := MatchLog(seg.File, r.Info()); err != nil {
		return nil, hidden, errors.Join(err, r.Close())
	}
	return r, hidden, nil
}

// ScanSegment yields the live rows of a segment of v or of an earlier version, under v's schema.
func (s *Set) ScanSegment(ctx context.Context, v *Version, seg *Segment, opts segment.ScanOptions) iter.Seq2[*block.Block, error] {
	return func(yield func(*block.Block, error) bool) {
		if seg.LiveRows() == 0 {
			return
		}
		r, hidden, err := s.OpenSegment(ctx, seg)
		if err != nil {
			yield(nil, err)
			return
		}
		defer r.Close()
		opts.Schema = v.Def.Schema
		opts.Deleted = hidden
		r.Scan(ctx, opts)(yield)
	}
}

// Cache returns the handle's open segments.
func (s *Set) Cache() *segment.Cache { return s.cache }

// Forget closes a segment once it is no longer in use, so that the next read opens it anew.
func (s *Set) Forget(path string) { s.cache.Forget(path) }
