package table

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// CompactOptions adjust a compaction. The zero value works.
type CompactOptions struct {
	// Full merges all segments of a tablet, up to Options.SegmentSize and 2,097,152 rows each, and
	// leaves no row hidden but those that loads hide while it runs. It also rewrites each segment
	// that still holds a dropped column, or lacks an index. Otherwise
	// only small segments, those of like size, and those with a fifth or more
	// of their rows hidden are rewritten.
	Full bool
	// Purge is for erasure. It rewrites the segments that Full would rewrite even if they were
	// alone, and merges none unless Full is set too. It also makes sure that the newest commit
	// names nothing that was deleted, if need be with an empty commit.
	Purge bool
}

// CompactResult says what a compaction did.
type CompactResult struct {
	Version        int64 `json:"version"` // the table's, afterwards
	Commits        int   `json:"commits"` // 0 if there was nothing to merge
	SegmentsBefore int   `json:"segments_before"`
	SegmentsAfter  int   `json:"segments_after"`
	BytesWritten   int64 `json:"bytes_written"`
}

// Compact merges the segments that the table has when it starts: within each tablet, and
// several merges at a time. It runs beside loads, on the workers and in the memory budget of
// the table's pool. It changes no row and adds nothing to the binlog. The old files stay
// until a vacuum.
//
// It may take several commits. After an error the table is whole, and the
// result covers those that were made.
func (t *Table) Compact(ctx context.Context, opts CompactOptions) (result CompactResult, err error) {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return result, err
	}
	defer leave()
	if err := t.merges.lanes.Acquire(ctx, mergeLanes); err != nil {
		return result, withCause(ctx, err)
	}
	defer t.merges.lanes.Release(mergeLanes)
	v, err := t.versions.PinNewest(ctx)
	if err != nil {
		return result, withCause(ctx, err)
	}
	defer func() { t.versions.Unpin(v) }()

	result.SegmentsBefore = v.SegmentCount()
	policy, err := t.policyFor(ctx, v, opts)
	if err != nil {
		return result, err
	}
	// A steady stream of loads must not keep the compaction going for ever. So it
	// leaves their new segments alone.
	end := v.NextOrder()
	free := func(s *versions.Segment) bool { return s.Order < end }
	tablets := slices.Collect(v.Tablets()) // those that may have something left to merge
	for {
		result.Version = v.Number()
		result.SegmentsAfter = v.SegmentCount()
		batch := newMergeBatch(t.opts.SegmentSize, segmentsPerCommit)
		tablets = batch.fill(tablets, func(tablet flush.Tablet) [][]*versions.Segment {
			return policy.plan(slices.Collect(v.TabletSegments(tablet)), free)
		})
		if len(batch.groups) == 0 {
			break
		}
		written, err := t.mergeGroups(ctx, v, batch.groups, runtime.GOMAXPROCS(0))
		if err == nil {
			result.Commits++
			result.BytesWritten += written
		} else if !errors.Is(err, errInputsGone) {
			return result, err
		}
		before := v
		t.versions.Unpin(before)
		v = t.versions.PinSeen()
		// An alter may have put copies in the places of the segments, hidden rows and all.
		if overtakenByAlter(before, v) {
			policy, err = t.policyFor(ctx, v, opts)
			if err != nil {
				return result, err
			}
			tablets = slices.Collect(v.Tablets())
		}
	}
	// The commit has written a checkpoint itself if its version is a regular one.
	if result.Commits > 0 && v.Number()%deltalog.CheckpointInterval != 0 {
		t.checkpoint(ctx, v)
	}
	if opts.Purge && result.Commits == 0 {
		last, err := t.endWithCompaction(ctx)
		if err != nil {
			return result, err
		}
		result.Version = last.Number()
	}
	return result, nil
}

// policyFor returns how to compact v. Only v's own segments are worth a merge by themselves, so that
// a compaction does not rewrite its outputs for the rows that loads hide while it runs.
func (t *Table) policyFor(ctx context.Context, v *versions.Version, opts CompactOptions) (policy mergePolicy, err error) {
	policy = requestPolicy(t.opts.SegmentSize)
	var outdated map[string]bool
	if opts.Full || opts.Purge {
		policy = fullPolicy(t.opts.SegmentSize, !v.Horizon.IsNull())
		policy.onlyRewrites = !opts.Full
		outdated, err = t.outdatedSegments(ctx, v)
	}
	worthRewriting := policy.rewrite
	policy.rewrite = func(s *versions.Segment) bool {
		return v.Segment(s.Path) != nil && (outdated[s.Path] || worthRewriting(s))
	}
	return policy, err
}

// endWithCompaction makes an empty commit, unless the newest is a compaction's. Vacuum always keeps
// the newest commit, and that of a delete names the partitions that it emptied.
func (t *Table) endWithCompaction(ctx context.Context) (*versions.Version, error) {
	return t.commitPlan(ctx, OperationCompact, func(_ context.Context, d *draft) error {
		if d.base.Number() == 0 || Operation(d.base.Head.Operation) == OperationCompact {
			return errNothingToCommit
		}
		return nil
	})
}
