package versions

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/filestats"
)

// MayMatch reports whether the log leaves it possible that a row of s passes the filters,
// which must fit schema. It reads nothing. The first call with a filter parses the statistics.
func (s *Segment) MayMatch(schema *block.Schema, filters []segment.Filter) bool {
	return len(filters) == 0 || s.decodedStatistics(schema).MayMatch(schema, s.Rows, filters)
}

// AllMatch is like MayMatch, but reports whether the log proves that every row of s passes.
func (s *Segment) AllMatch(schema *block.Schema, filters []segment.Filter) bool {
	return len(filters) == 0 || s.decodedStatistics(schema).AllMatch(schema, s.Rows, filters)
}

// decodedStatistics returns nil, which says nothing of any column, if s has none that can be read.
func (s *Segment) decodedStatistics(schema *block.Schema) filestats.File {
	if s.Statistics == "" {
		return nil
	}
	stats := s.statistics.Load()
	if stats == nil {
		decoded, err := filestats.Decode(schema, s.Statistics)
		if err != nil {
			return nil // the segment itself gives the right rows, and Verify reports the fault
		}
		stats = &decoded
		s.statistics.Store(stats)
	}
	return *stats
}

// MatchStatistics fails unless the log's statistics of f are true of the segment that r reads.
func MatchStatistics(f *deltalog.File, r *segment.Reader) error {
	stats, err := filestats.Decode(r.Schema(), f.Statistics)
	if err == nil {
		err = stats.Check(r)
	}
	if err != nil {
		return deltalog.Corruption(f.Path, "its statistics in the log: %w", err)
	}
	return nil
}

// ReadStatistics returns the statistics of one of v's segments, from its footer.
func (s *Set) ReadStatistics(ctx context.Context, v *Version, seg *Segment) ([]segment.ColumnStatistics, error) {
	r, err := s.cache.Open(ctx, seg.Path)
	if err != nil {
		return nil, err
	}
	stats := r.Statistics(v.Def.SegmentOptions().Statistics...)
	return stats, errors.Join(MatchLog(seg.File, r.Info()), r.Close())
}
