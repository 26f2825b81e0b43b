package table

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A key that was deleted and written again has both a tombstone and a row, until a merge meets the
// two. If a delete only hid the row, the tombstone would count again, or not, as compaction had it.
// No vector can hide a tombstone, so its segment is written anew without it. That changes nothing while
// the row lives, and so is an ordinary compaction, committed ahead of the delete.

// A clearance is what a delete has found to be safe: no tombstone of these segments is for the key of
// one of these rows.
type clearance struct {
	tombstonesOf map[string]bool
	rows         map[string]segment.RowSet // by segment
}

// checkTombstones returns a *blockedError if the deletions would uncover a tombstone of v. Those of
// the covered segments leave with them.
func (w *deleteWhere) checkTombstones(ctx context.Context, v *versions.Version, deletions []deletion, covered []*versions.Segment) error {
	holders := tombstoneHolders(v, deletions, covered)
	if len(holders) == 0 {
		return nil
	}
	described, err := w.deleter.describe(ctx, flush.Result{}, deletions)
	if err != nil {
		return err
	}
	cleared := clearance{tombstonesOf: map[string]bool{}, rows: map[string]segment.RowSet{}}
	all := map[flush.Tablet][]flush.Deletion{}
	unchecked := map[flush.Tablet][]flush.Deletion{}
	for _, d := range described {
		s := d.Segment
		cleared.rows[s.Name] = d.Rows
		all[s.Tablet] = append(all[s.Tablet], d)
		if rows := d.Rows.Without(w.cleared.rows[s.Name]); rows.Len() > 0 {
			unchecked[s.Tablet] = append(unchecked[s.Tablet], flush.Deletion{Segment: s, Rows: rows})
		}
	}

	uncovered := make([]bool, len(holders))
	err = parallel.Each(ctx, len(holders), runtime.GOMAXPROCS(0), func(ctx context.Context, i int) (err error) {
		s := holders[i]
		against := all[s.Tablet]
		if w.cleared.tombstonesOf[s.Path] {
			against = unchecked[s.Tablet]
		}
		uncovered[i], err = flush.Uncovers(ctx, w.table.cache, v.Def.Schema, v.Horizon, against, s.ToFlush(segment.RowSet{}))
		return err
	})
	if err != nil {
		return err
	}
	var inTheWay [][]*versions.Segment
	for i, s := range holders {
		cleared.tombstonesOf[s.Path] = !uncovered[i]
		if uncovered[i] {
			inTheWay = append(inTheWay, []*versions.Segment{s})
		}
	}
	w.cleared = cleared
	if len(inTheWay) == 0 {
		return nil
	}
	return &blockedError{makeWay: func(ctx context.Context, commit commitFunc) error {
		return w.table.dropSuperseded(ctx, v, inTheWay, commit)
	}}
}

// tombstoneHolders returns the segments that have tombstones, in the tablets that lose rows but
// are not covered.
func tombstoneHolders(v *versions.Version, deletions []deletion, covered []*versions.Segment) (holders []*versions.Segment) {
	done := map[flush.Tablet]bool{}
	for _, s := range covered {
		done[s.Tablet] = true
	}
	for _, d := range deletions {
		tablet := d.segment.Tablet
		if done[tablet] {
			continue
		}
		done[tablet] = true
		holders = slices.AppendSeq(holders, v.TabletSegments(tablet))
	}
	return slices.DeleteFunc(holders, func(s *versions.Segment) bool { return s.Tombstones == 0 })
}

// dropSuperseded merges each group without the tombstones whose keys have a row in v. It is no error
// if another compaction comes first.
func (t *Table) dropSuperseded(ctx context.Context, v *versions.Version, groups [][]*versions.Segment, commit commitFunc) error {
	history, err := t.versions.History(ctx, v)
	if err != nil {
		return err
	}
	c := t.newCompaction(v, groups)
	c.superseding = history
	_, err = c.run(ctx, runtime.GOMAXPROCS(0), commit)
	if errors.Is(err, errInputsGone) {
		return nil
	}
	return err
}
