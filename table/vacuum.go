package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// VacuumOptions adjust a vacuum. The zero value works.
type VacuumOptions struct {
	// OrphanAge is the age past which the files of work that never committed
	// are removed. A load or compaction that has been running for longer fails
	// with ErrOverdue, in any process. The default is a day.
	OrphanAge time.Duration
	// LogRetain, unless nil, has the commit files removed that were superseded longer ago than
	// this, as in new(30*24*time.Hour). Those of the versions that are kept stay in any case, and
	// so do labels, offsets and prepared loads. It needs format 2.
	LogRetain *time.Duration
	// DryRun reports what would be removed, and changes nothing.
	DryRun bool
}

const defaultOrphanAge = 24 * time.Hour

// VacuumResult says what a vacuum removed.
type VacuumResult struct {
	Version       int64    `json:"version"`                 // the table's, afterwards
	OldestVersion int64    `json:"oldest_version"`          // that can still be read
	OldestCommit  int64    `json:"oldest_commit,omitempty"` // whose file is kept; see LogRetain
	Files         []string `json:"files"`                   // sorted
	Bytes         int64    `json:"bytes"`
	// Notes say why the vacuum kept files that it was asked to remove, and what to do about that.
	Notes []string `json:"notes,omitempty"`
}

// Vacuum gives up the versions that were superseded more than retain ago and
// the changes committed before then. It removes the files that only they need,
// and those of work that never committed, and nothing that cowseg did not write.
// The files of a prepared load stay until it is settled or its deadline has passed.
//
// This handle's snapshots and loads keep the files that they read. Those of
// other handles have only the retention, and fail with ErrExpired past it.
//
// It works on a full disk, in room that the table holds back for its commit, and it
// needs no commit file of a version that it gives up.
//
// After an error the table is whole, the result lists what was removed, and
// the next vacuum removes the rest.
func (t *Table) Vacuum(ctx context.Context, retain time.Duration, opts VacuumOptions) (VacuumResult, error) {
	if retain < 0 || opts.OrphanAge < 0 || opts.LogRetain != nil && *opts.LogRetain < 0 {
		return VacuumResult{}, errors.New("vacuum's retentions and orphan age cannot be negative")
	}
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return VacuumResult{}, err
	}
	defer leave()

	v, err := t.versions.Refresh(ctx)
	if err != nil {
		return VacuumResult{}, withCause(ctx, err)
	}
	if t.versions.Unborn() {
		return VacuumResult{}, ErrNotFound
	}
	if opts.LogRetain != nil {
		if err := v.RequireFormat2("the removal of old commit files"); err != nil {
			return VacuumResult{}, err
		}
	}
	vac := &vacuum{table: t, opts: opts, now: t.nowMilli(), found: v.Number()}
	vac.result.Files = []string{}
	for {
		vac.result.Version = v.Number()
		vac.result.OldestVersion = v.OldestVersion()
		vac.result.OldestCommit = v.LogStart()
		vac.result.Notes = nil
		err = vac.plan(ctx, v, retain)
		if err == nil {
			err = vac.run(ctx)
		}
		if err == nil {
			err = vac.trimLog(ctx)
		}
		// Another vacuum may have removed commits that this one was reading.
		if !t.trimmedSince(ctx, v, err) {
			break
		}
		v = t.versions.Seen()
	}
	slices.Sort(vac.result.Files)
	vac.result.Files = slices.Compact(vac.result.Files)
	return vac.result, withCause(ctx, err)
}

// marks are the two values that vacuum commits. They only rise.
type marks struct {
	oldest int64 // version
	cutoff int64 // Unix milliseconds; work begun before it cannot commit
}

func marksOf(v *versions.Version) marks {
	return marks{oldest: v.OldestVersion(), cutoff: v.OrphanCutoff()}
}

func (m marks) atLeast(other marks) marks {
	return marks{oldest: max(m.oldest, other.oldest), cutoff: max(m.cutoff, other.cutoff)}
}

// vacuum is the state of one call of Vacuum.
type vacuum struct {
	table *Table
	opts  VacuumOptions
	now   int64 // Unix milliseconds
	found int64 // the table's version at that time

	marks          marks
	kept           *keptFiles
	spentShortcuts bool
	result         VacuumResult
}

// plan chooses the marks, and reads what they keep of v's log. So a vacuum that cannot
// know what to keep fails before it has given up any version.
func (vac *vacuum) plan(ctx context.Context, v *versions.Version, retain time.Duration) error {
	log := vac.table.log
	// The oldest version to keep is the one that was current when the retention began.
	// Each +1 makes an age of exactly the limit count as past it.
	oldest, err := log.LastOld(ctx, v.OldestVersion(), v.Number(), deltalog.Expiry{Now: vac.now, Since: vac.now - retain.Milliseconds() + 1})
	if err != nil {
		return err
	}
	cutoff := vac.now - cmp.Or(vac.opts.OrphanAge, defaultOrphanAge).Milliseconds() + 1
	vac.marks = marks{oldest: oldest, cutoff: cutoff}.atLeast(marksOf(v))
	vac.noteWrongClocks(v)

	vac.kept = newKeptFiles(vac.marks.oldest)
	err = vac.kept.extend(ctx, log, v)
	if errors.Is(err, ErrCorruptLog) {
		return fmt.Errorf("version %d is within the retention, so restore its commit, or choose a retention that gives it up: %w", vac.kept.upTo+1, err)
	}
	return err
}

// noteWrongClocks says what the vacuum must keep because a time in v lies in the future.
func (vac *vacuum) noteWrongClocks(v *versions.Version) {
	if !v.Head.DatedAt(vac.now) {
		vac.result.Notes = append(vac.result.Notes, fmt.Sprintf(
			"version %d is dated %s, in the future. If this machine's clock is right, its age counts from the next commit, such as this vacuum's: run vacuum again once the retention has passed",
			v.Number(), v.Head.Time().Format(time.RFC3339)))
	}
	if cutoff := (deltalog.Info{Timestamp: v.OrphanCutoff()}); !cutoff.DatedAt(vac.now) {
		vac.result.Notes = append(vac.result.Notes, fmt.Sprintf(
			"an earlier vacuum's clock has put the cut-off for unfinished work at %s, so the files of loads that never commit stay until then",
			cutoff.Time().Format(time.RFC3339)))
	}
}

func (vac *vacuum) run(ctx context.Context) error {
	t := vac.table
	// The marks are committed first. From then on no reader starts on a dropped
	// version and no commit names an old orphan, so what is unused stays unused.
	v, err := vac.commit(ctx)
	if isFull(err) {
		v, err = vac.commitOnFullDisk(ctx)
	}
	if errors.Is(err, errNothingToCommit) {
		t.keepReserve(ctx)
		return nil
	}
	if err != nil {
		return err
	}
	vac.result.Version = v.Number()
	vac.result.OldestVersion = vac.marks.oldest

	unused, err := t.unusedFiles(ctx, v, vac.marks, vac.kept)
	if err != nil {
		return err
	}
	if err := vac.remove(ctx, unused); err != nil || vac.opts.DryRun {
		return err
	}
	t.keepReserve(ctx)
	if vac.spentShortcuts {
		t.checkpoint(ctx, v)
	}
	return nil
}

// commit commits the marks, unless the table has them or this is a dry run.
func (vac *vacuum) commit(ctx context.Context) (*versions.Version, error) {
	return vac.table.commitPlan(ctx, OperationVacuum, func(_ context.Context, d *draft) error {
		vac.marks = vac.marks.atLeast(marksOf(d.base))
		// After a commit from the future, even one that raises no mark is of use: it has a date.
		needless := vac.marks == marksOf(d.base) && d.base.Head.DatedAt(vac.now)
		if vac.opts.DryRun || needless {
			return errNothingToCommit
		}
		d.Txns = map[string]int64{deltalog.TxnOldestVersion: vac.marks.oldest, deltalog.TxnOrphanCutoff: vac.marks.cutoff}
		return nil
	})
}

// remove removes files, unless this is a dry run, and adds them to the result.
func (vac *vacuum) remove(ctx context.Context, files []storage.Info) error {
	t := vac.table
	removed := make([]bool, len(files))
	err := parallel.Each(ctx, len(files), versions.StoreParallelism, func(ctx context.Context, i int) error {
		if !vac.opts.DryRun {
			t.cache.Forget(files[i].Name)
			if err := t.store.Remove(ctx, files[i].Name); err != nil {
				return err
			}
		}
		removed[i] = true
		return nil
	})
	for i, f := range files {
		if removed[i] {
			vac.result.Files = append(vac.result.Files, f.Name)
			vac.result.Bytes += f.Size
		}
	}
	return err
}
