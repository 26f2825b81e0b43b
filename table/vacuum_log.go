package table

import (
	"context"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// trimLog removes the commits that are past the log's retention, and those that an earlier vacuum
// gave up and did not get to remove. It comes after the other files are gone, since the commits
// tell which those are, and since it needs room to write.
//
// A crash between any two of its steps leaves a whole log, or one that starts at a whole base.
func (vac *vacuum) trimLog(ctx context.Context) error {
	t := vac.table
	v := t.versions.Seen()
	start, err := vac.chooseLogStart(ctx, v)
	if err != nil {
		return err
	}
	if start > v.LogStart() && !vac.opts.DryRun {
		v, err = vac.commitLogStart(ctx, v, start)
		if err != nil {
			return err
		}
		vac.result.Version = v.Number()
		start = v.LogStart()
	}
	vac.result.OldestCommit = start
	if start == 0 {
		return nil
	}

	// If another vacuum has overtaken this one, a lower start may have been announced over its own.
	for announced := int64(0); announced < start && !vac.opts.DryRun; {
		announceErr := t.log.Announce(ctx, start)
		announced = start
		v, err = t.versions.Refresh(ctx)
		if err != nil {
			return err
		}
		start = v.LogStart()
		if announceErr != nil && start == announced {
			return announceErr
		}
	}
	vac.result.OldestCommit = start

	files, err := t.log.BeforeStart(ctx, start)
	if err != nil {
		return err
	}
	// A dry run has left the checkpoints and runs of labels that it has listed already.
	listed := slices.Sorted(slices.Values(vac.result.Files))
	for _, f := range files {
		if _, again := slices.BinarySearch(listed, f.Name); again {
			continue
		}
		if err := vac.remove(ctx, []storage.Info{f}); err != nil {
			return err
		}
	}
	return nil
}

// chooseLogStart returns the version of the first commit to keep.
func (vac *vacuum) chooseLogStart(ctx context.Context, v *versions.Version) (int64, error) {
	if vac.opts.LogRetain == nil {
		return v.LogStart(), nil
	}
	old := deltalog.Expiry{Now: vac.now, Since: vac.now - vac.opts.LogRetain.Milliseconds() + 1}
	start, err := vac.table.log.LastOld(ctx, v.LogStart(), vac.found, old)
	if err != nil {
		return 0, err
	}
	if oldest := vac.result.OldestVersion; start > oldest {
		start = oldest
		vac.result.Notes = append(vac.result.Notes, fmt.Sprintf(
			"the commit files from version %d on stay, since those versions are kept: a shorter retention gives them up", oldest))
	}
	return max(start, v.LogStart()), nil
}

// commitLogStart writes the base for a start above v's, and then commits that start.
func (vac *vacuum) commitLogStart(ctx context.Context, v *versions.Version, start int64) (*versions.Version, error) {
	t := vac.table
	if err := t.log.WriteBase(ctx, v.LogStart(), start, t.labelExpiry(v)); err != nil {
		return nil, fmt.Errorf("the commit files stay, since the checkpoint that takes their place was not written: %w", err)
	}
	return t.commitPlan(ctx, OperationVacuum, func(_ context.Context, d *draft) error {
		if start <= d.base.LogStart() {
			return errNothingToCommit
		}
		d.Txns = map[string]int64{deltalog.TxnLogStart: start}
		return nil
	})
}

// trimmedSince reports whether err may be the work of a vacuum that has removed commits which v kept.
func (t *Table) trimmedSince(ctx context.Context, v *versions.Version, err error) bool {
	if !deltalog.MayBeTrimmed(err) {
		return false
	}
	now, _ := t.versions.Refresh(ctx)
	return now != nil && now.LogStart() > v.LogStart()
}
