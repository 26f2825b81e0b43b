package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// RestoreOptions adjust [Table.Restore]. The zero value works.
type RestoreOptions struct {
	// Label, if set, makes the restore safe to send again, as it does a load. They share their labels.
	Label string
	// Memory is about the most bytes in which to read and compare rows: 256 MiB if 0. The rows that are
	// written draw on the budget of the table's pool.
	Memory int64
}

const defaultRestoreMemory = 256 << 20

// Restore makes one commit after which the table has the rows and tombstones that it had at a version,
// whatever commits meanwhile. The binlog gets only the differences. Without a key, rows are compared by
// all their values, and those that come back follow all the others. The table needs format 2.
//
// All else stays as it is now: the definition, the horizon, labels and offsets. So the rows are NULL in
// a column that was added since, and a dropped column does not come back.
//
// Restore is safe for concurrent use. The error is ErrExpired if vacuum has dropped the version, and
// ErrFutureVersion if there is none yet. Others include a *DuplicateError, a *LabelHeldError and
// ErrOverdue. After any error but ErrUnknownOutcome, the table holds no part of the restore.
func (t *Table) Restore(ctx context.Context, version int64, opts RestoreOptions) (Commit, error) {
	if err := opts.check(version); err != nil {
		return Commit{}, err
	}
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return Commit{}, err
	}
	defer leave()
	now, err := t.versions.PinNewest(ctx)
	if err != nil {
		return Commit{}, withCause(ctx, err)
	}
	defer t.versions.Unpin(now)
	r, err := t.beginRestore(ctx, now, version, opts)
	if err != nil {
		return Commit{}, withCause(ctx, err)
	}
	defer t.versions.Unpin(r.then)

	// The bulk of the work is done here, while the handle's other commits can go on. The plan then has
	// only what was committed meanwhile to catch up with.
	_, err = r.replacementOn(ctx, now)
	var v *versions.Version
	if err == nil {
		v, err = t.commit(ctx, r.tx)
	}
	r.end(ctx, err == nil || r.tx.unsettled != nil)
	if errors.Is(err, ErrUnknownOutcome) {
		return Commit{}, err
	}
	if err != nil {
		return Commit{}, explainClosedPool(t.explain(ctx, r.then, err))
	}
	t.compactInBackground()
	return newCommit(v.Head), nil
}

func (o RestoreOptions) check(version int64) error {
	switch {
	case version < 0:
		return fmt.Errorf("%d is not a version", version)
	case o.Memory < 0:
		return errors.New("the memory of a restore cannot be negative")
	}
	return LoadOptions{Label: o.Label}.check()
}

// A restore is one call of Table.Restore. It is a replace whose input is an earlier version. A row that
// still lies where it lay then is kept unread, so the cost follows what has changed or moved since.
type restore struct {
	table    *Table
	opts     RestoreOptions
	then     *versions.Version
	tx       *transaction
	named    atomic.Int64 // files so far, but for those of the replacer
	replacer *replacer
	sender   *restoreSender // nil before the first version, and after an error
}

// beginRestore pins the version to be restored.
func (t *Table) beginRestore(ctx context.Context, now *versions.Version, version int64, opts RestoreOptions) (*restore, error) {
	if err := now.RequireFormat2("a restore"); err != nil {
		return nil, err
	}
	if err := t.checkDuplicate(ctx, now, LoadOptions{Label: opts.Label}, t.nowMilli()); err != nil {
		return nil, err
	}
	then, err := t.versions.PinAt(ctx, version)
	if err != nil {
		return nil, err
	}
	opts.Memory = cmp.Or(opts.Memory, defaultRestoreMemory)
	r := &restore{table: t, opts: opts, then: then, tx: t.begin(OperationRestore, now)}
	r.tx.plan = r.plan
	r.replacer = t.newReplacer(r.tx)
	r.replacer.keepsTombstones = func(s *versions.Segment) bool { return then.Segment(s.Path) != nil }
	return r, nil
}

// plan is that of the transaction.
func (r *restore) plan(ctx context.Context, d *draft) error {
	if err := r.table.checkDuplicate(ctx, d.base, LoadOptions{Label: r.opts.Label}, d.Timestamp); err != nil {
		return err
	}
	if err := r.tx.checkDue(d.base); err != nil {
		return err
	}
	result, err := r.replacementOn(ctx, d.base)
	if err != nil {
		return err
	}
	rows := r.then.LiveRows()
	d.Label = r.opts.Label
	d.Restored = r.then.Number()
	d.Txns = map[string]int64{deltalog.TxnLastRestore: d.Version}
	d.Counts = deltalog.Counts{
		Rows: rows, Inserted: result.Inserted, Updated: result.Updated, Deleted: result.Deleted,
		Unchanged: rows - result.Inserted - result.Updated,
	}
	return d.addReplacement(result, d.base.Def.Binlog == binlog.Linked)
}

// replacementOn returns what the restore must commit on v, which is no older than at the last call.
func (r *restore) replacementOn(ctx context.Context, v *versions.Version) (replacement, error) {
	if r.sender != nil {
		usable, err := r.sender.canFollow(ctx, v)
		if err != nil {
			return replacement{}, err
		}
		if !usable {
			r.closeSender(ctx, false)
		}
	}
	if r.sender == nil {
		r.sender = newRestoreSender(r, v)
	}
	load, err := r.sender.resultOn(ctx, v)
	if err != nil {
		r.closeSender(ctx, false)
		return replacement{}, err
	}
	return r.replacer.replacementOn(ctx, v, load)
}

// nextName names a file of the restore. It is safe for concurrent use.
func (r *restore) nextName(kind flush.FileKind) string {
	return r.tx.fileName(kind, int(r.named.Add(1)))
}

// end removes the restore's files, but not those of its latest replacement if the log may name them.
func (r *restore) end(ctx context.Context, mayBeCommitted bool) {
	if r.sender != nil {
		r.closeSender(ctx, mayBeCommitted)
	}
	r.replacer.removeUnused(ctx, mayBeCommitted)
}

func (r *restore) closeSender(ctx context.Context, keep bool) {
	if err := r.sender.close(keep); err != nil {
		r.warnOfFiles(ctx, err)
	}
	r.sender = nil
}

func (r *restore) warnOfFiles(ctx context.Context, err error) {
	r.table.opts.Logger.WarnContext(ctx, "a restore left files for vacuum to remove", "error", err)
}

// addDisjoint adds to sum the result of a load that has none of its keys.
func addDisjoint(sum *flush.Result, load flush.Result) {
	sum.Segments = append(sum.Segments, load.Segments...)
	sum.Changes = append(sum.Changes, load.Changes...)
	addRows(sum.Bitmaps, load.Bitmaps)
	addRows(sum.Kept, load.Kept)
	sum.Inserted += load.Inserted
	sum.Updated += load.Updated
	sum.Deleted += load.Deleted
}

// rowsByPath is some rows of some segments.
type rowsByPath = map[string]segment.RowSet

func addRows(to, more rowsByPath) {
	for path, rows := range more {
		to[path] = to[path].Union(rows)
	}
}
