package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/repair"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// RepairOptions adjust a repair. The zero value works.
type RepairOptions struct {
	// DryRun reports what a repair would do, and changes nothing.
	DryRun bool
	// Now is the clock for the repair's commit. The default is time.Now.
	Now func() time.Time
}

// RepairResult says what a repair found, and what is lost. Damaged is empty if nothing was wrong.
type RepairResult struct {
	Version int64         `json:"version"` // the table's, afterwards
	Damaged []DamagedFile `json:"damaged"`
	// LostRows are the rows that the newest version no longer has.
	LostRows []LostRows `json:"lost_rows"`
	// RevivedRows counts the deleted rows that are back, since nothing tells them from live ones.
	RevivedRows int64 `json:"revived_rows"`
	// LostTombstones counts the deleted keys that no longer keep older rows out.
	LostTombstones int64 `json:"lost_tombstones"`
	// LostVersions can no longer be read whole. They are in order, as are LostChanges.
	LostVersions []int64 `json:"lost_versions"`
	// LostChanges are the versions at which a reader of changes gets ErrLost.
	LostChanges []int64 `json:"lost_changes"`
	// Aborted has the IDs of the prepared loads that could no longer be committed.
	Aborted []int64 `json:"aborted"`
}

// DamagedFile is a file that a repair found damaged or missing.
type DamagedFile struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
	Outcome string `json:"outcome"` // what the repair made of it, in words
}

// LostRows is a stretch of one segment that a repair has given up.
type LostRows struct {
	Segment string `json:"segment"`
	// FirstRow and LastRow count from 0, hidden rows included. Rows counts only the live ones.
	FirstRow int64 `json:"first_row"`
	LastRow  int64 `json:"last_row"`
	Rows     int64 `json:"rows"`
	// No lost key is below FromKey or above ToKey. They are text, and empty without a key.
	FromKey string `json:"from_key,omitempty"`
	ToKey   string `json:"to_key,omitempty"`
}

// Repair reads all that the table in store keeps, gives up what is damaged or missing, and keeps the
// rest. It takes a store, since a damaged table may not open. It rebuilds what the other files allow,
// and removes no data file. A repair cannot be undone, so first restore what a backup has.
//
// Only a wrong checksum or a missing file counts as damage. Any other error of the store fails the
// call, and makes it give up no file. After an error a part of the repair may have been made: call
// Repair again. The result then says what was being done. Keep it, since the next call finds a file
// that was rebuilt sound, and does not say again what that has lost.
//
// Only one repair of a table may run at a time. Loads may go on, but one that commits on top of what
// is being rebuilt fails the repair. While a commit file is rebuilt, other commits may fail.
func Repair(ctx context.Context, store storage.Store, opts RepairOptions) (RepairResult, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	r := RepairResult{Damaged: []DamagedFile{}, LostRows: []LostRows{}, LostVersions: []int64{}, LostChanges: []int64{}, Aborted: []int64{}}
	for {
		plan, err := repair.Examine(ctx, store, opts.Now(), slog.New(slog.DiscardHandler))
		if err != nil {
			return r, err
		}
		if opts.DryRun {
			r.add(plan, plan.Head.Number())
			return r, nil
		}
		version, err := carryOut(ctx, store, plan, opts)
		r.add(plan, max(version, plan.Head.Number()))
		if err != nil || !plan.MayLeaveRepeats() {
			return r, err
		}
	}
}

// add adds what a plan has found, which leaves the table at a version.
func (r *RepairResult) add(plan *repair.Plan, version int64) {
	r.Version = version
	for _, f := range plan.Damaged {
		r.Damaged = append(r.Damaged, DamagedFile(f))
	}
	for _, rows := range plan.LostRows {
		r.LostRows = append(r.LostRows, LostRows(rows))
	}
	r.RevivedRows += plan.Revived
	r.LostTombstones += plan.LostTombstones
	r.Aborted = append(r.Aborted, plan.Aborted...)
	r.LostVersions = append(r.LostVersions, plan.LostVersions...)
	r.LostChanges = append(r.LostChanges, plan.LostChanges...)

	head := plan.Head.Number()
	earliest := head + 1
	if plan.NeedsFence() {
		earliest++
	}
	own := max(version, earliest) // the repair's own commit, which a dry run has not made
	// The commits that come before it, such as the fence, still have the files that it gives up.
	if slices.Contains(plan.LostVersions, head) {
		for between := head + 1; between < own; between++ {
			r.LostVersions = append(r.LostVersions, between)
		}
	}
	// It has no records of the rows that it takes away or brings back.
	if plan.Changed() != (deltalog.Counts{}) {
		r.LostChanges = append(r.LostChanges, own)
	}
}

// carryOut writes what a plan has rebuilt and commits the rest. It returns the table's version.
func carryOut(ctx context.Context, store storage.Store, plan *repair.Plan, opts RepairOptions) (_ int64, err error) {
	if plan.NeedsFence() {
		if err := putFence(ctx, store, plan.Head, opts.Now()); err != nil {
			return 0, err
		}
	}
	if err := plan.WriteRebuilt(ctx); err != nil {
		return 0, err
	}
	t, err := Open(ctx, store, Options{Now: opts.Now})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	if v := t.versions.Seen(); plan.NeedsFence() && v.Number()%deltalog.CheckpointInterval == 0 {
		t.keepHouse(ctx, v) // as every other commit does
	}
	for _, id := range plan.Aborted {
		if err := t.AbortPrepared(ctx, id); err != nil && !errors.As(err, new(*SettledError)) {
			return 0, err
		}
	}
	if !plan.NeedsCommit() {
		return t.Version(), nil
	}

	// If the commit fails, what was salvaged is left for vacuum.
	tx := t.begin(OperationRepair, t.versions.Seen())
	if err := plan.Salvage(ctx, tx.id); err != nil {
		return 0, err
	}
	tx.plan = func(_ context.Context, d *draft) error {
		return cmp.Or(tx.checkDue(d.base), planRepair(d, plan))
	}
	v, err := t.commit(ctx, tx)
	if err != nil {
		return 0, err
	}
	return v.Number(), nil
}

// putFence commits nothing as the version after head. See [repair.Plan.NeedsFence].
func putFence(ctx context.Context, store storage.Store, head *versions.Version, now time.Time) error {
	d := newDraft(head, head.Format(), newTransaction(OperationRepair, now.UnixMilli()), now.UnixMilli())
	if err := d.finish(); err != nil {
		return err
	}
	err := deltalog.New(store, slog.New(slog.DiscardHandler)).Append(ctx, head.Metadata.ID, d.Info, d.encoded)
	if errors.Is(err, deltalog.ErrConflict) {
		return fmt.Errorf("version %d was committed during the repair, which has changed nothing: "+
			"stop the table's writers, and run it again", d.Version)
	}
	return err
}

// planRepair marks what is given up, and replaces the damaged segments by what is left of them.
func planRepair(d *draft, plan *repair.Plan) error {
	if err := plan.CheckOn(d.base); err != nil {
		return err
	}
	d.Counts = plan.Changed()
	d.Txns = map[string]int64{}
	for _, name := range plan.GivenUp {
		d.Txns[deltalog.LostTxn(name)] = d.Version
	}
	nextOrder := d.base.NextOrder()
	for _, r := range plan.Replacements {
		s := d.base.Segment(r.Old.Path)
		if !r.Rewritten {
			if err := d.setHidden(s, r.Hidden); err != nil {
				return err
			}
			continue
		}
		d.remove(s)
		for i, salvaged := range r.Salvaged {
			f := salvaged.File
			f.Created = d.Timestamp
			// The rows keep their place. Only tombstones come in a second file.
			f.Order = s.Order
			if i > 0 {
				f.Order = nextOrder
				nextOrder++
			}
			if err := d.setStatistics(&f, salvaged.Statistics); err != nil {
				return err
			}
			if err := d.add(f, segment.RowSet{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// advisedError is damage, with what to do about it.
type advisedError struct{ error }

func (e advisedError) Error() string {
	return e.error.Error() + "; restore the file from a backup, or run `cowseg repair` to give it up"
}

func (e advisedError) Unwrap() error { return e.error }

// adviseRepair adds to an error that is damage what to do about it.
func adviseRepair(err error) error {
	explained := errors.Is(err, ErrExpired) || errors.Is(err, ErrLost) || errors.As(err, new(advisedError))
	if explained || !versions.IsDamage(err) {
		return err
	}
	return advisedError{err}
}
