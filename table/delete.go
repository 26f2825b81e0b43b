package table

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// DeleteOptions choose the rows of [Table.Delete]. Either Filters or All must be set.
type DeleteOptions struct {
	// Filters must all hold for a row to go. They are not stored.
	Filters []segment.Filter
	// All deletes every row.
	All bool
	// Label, Source and Offset make the delete safe to send again, as in [LoadOptions]. Loads and
	// deletes share their labels and sources.
	Label  string
	Source string
	Offset int64
}

// once returns the options by which the delete is known again.
func (o DeleteOptions) once() LoadOptions {
	return LoadOptions{Label: o.Label, Source: o.Source, Offset: o.Offset}
}

func (o DeleteOptions) check() error {
	if o.All == (len(o.Filters) > 0) {
		return errors.New("a delete needs either Filters or All")
	}
	return o.once().check()
}

// Delete deletes the rows that match at the moment of its commit, and logs a delete for each. It makes
// that commit even if no row matches. The table needs no key, but it needs format 2. A segment that
// matches whole, by its partition or its statistics, is dropped unread.
//
// With a sequence column, a deleted key is left with no tombstone, so any later row for it applies. If
// one has an older tombstone, a compaction of the segment that holds it is committed first. The
// tombstones of other keys stay, unless All is set or the filters cover their whole partition.
//
// Delete borrows opts, is safe for concurrent use, and works within the budget of the table's pool.
// Loads and compactions do not fail it. Its errors include a *DuplicateError, a *LabelHeldError,
// ErrOverdue, and flush.ErrConflict if a column of a filter is altered meanwhile. After any error but
// ErrUnknownOutcome, it has deleted nothing.
func (t *Table) Delete(ctx context.Context, opts DeleteOptions) (Commit, error) {
	if err := opts.check(); err != nil {
		return Commit{}, err
	}
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return Commit{}, err
	}
	defer leave()
	w, err := t.beginDelete(ctx, opts)
	if err != nil {
		return Commit{}, withCause(ctx, err)
	}

	err = w.workAhead(ctx)
	var v *versions.Version
	if err == nil {
		v, err = t.commit(ctx, w.tx)
	}
	w.deleter.removeUnused(ctx, err == nil || w.tx.unsettled != nil)
	if err != nil {
		return Commit{}, explainClosedPool(err)
	}
	t.compactInBackground()
	return newCommit(v.Head), nil
}

// A deleteWhere is one call of Table.Delete. It is planned on one version after another, and each
// of its parts remembers its work, so that a later version costs only what has changed.
type deleteWhere struct {
	table   *Table
	opts    DeleteOptions
	tx      *transaction
	matcher *matcher
	cleared clearance
	deleter *deleter
}

func (t *Table) beginDelete(ctx context.Context, opts DeleteOptions) (*deleteWhere, error) {
	v, err := t.versions.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	if err := v.RequireFormat2("deleting rows other than by their keys"); err != nil {
		return nil, err
	}
	m, err := newMatcher(t, v, opts.Filters)
	if err != nil {
		return nil, err
	}
	if err := t.checkDuplicate(ctx, v, opts.once(), t.nowMilli()); err != nil {
		return nil, err
	}
	w := &deleteWhere{table: t, opts: opts, tx: t.begin(OperationDelete, v), matcher: m}
	w.tx.plan = w.plan
	w.deleter = t.newDeleter(w.tx.id, 0)
	return w, nil
}

// roundsAhead is how often a delete catches up with the table before it holds up the handle's other
// commits. The first round does the bulk, and the others what was committed during the one before.
const roundsAhead = 3

// workAhead does the reading and writing of the plan while other commits can go on.
func (w *deleteWhere) workAhead(ctx context.Context) error {
	t := w.table
	for range roundsAhead {
		v, err := t.versions.PinNewest(ctx)
		if err != nil {
			return withCause(ctx, err)
		}
		_, _, err = w.resultOn(ctx, v)
		if blocked, ok := errors.AsType[*blockedError](err); ok {
			err = blocked.makeWay(ctx, t.commit)
		}
		t.versions.Unpin(v)
		if err != nil {
			err = t.explain(ctx, v, err)
		}
		if err != nil && !errors.Is(err, ErrExpired) {
			return err
		}
		if t.versions.Seen().Number() == v.Number() {
			break
		}
	}
	return nil
}

// resultOn returns the deletes on v, and the segments that leave with their tombstones.
func (w *deleteWhere) resultOn(ctx context.Context, v *versions.Version) (_ flush.Result, covered []*versions.Segment, _ error) {
	deletions, covered, err := w.matcher.on(ctx, v)
	if err != nil {
		return flush.Result{}, nil, err
	}
	if err := w.checkTombstones(ctx, v, deletions, covered); err != nil {
		return flush.Result{}, nil, err
	}
	result, err := w.deleter.resultOn(ctx, v, flush.Result{}, deletions)
	return result, covered, err
}

// plan is that of the transaction.
func (w *deleteWhere) plan(ctx context.Context, d *draft) error {
	if err := w.table.checkDuplicate(ctx, d.base, w.opts.once(), d.Timestamp); err != nil {
		return err
	}
	if err := w.tx.checkDue(d.base); err != nil {
		return err
	}
	r, covered, err := w.resultOn(ctx, d.base)
	if err != nil {
		return err
	}
	d.identify(w.opts.once())
	d.Counts = deltalog.Counts{Deleted: r.Deleted}
	// addResult would keep these for their tombstones, with every row hidden.
	for _, s := range covered {
		d.remove(s)
		delete(r.Bitmaps, s.Path)
	}
	return d.addResult(r, d.base.Def.Binlog == binlog.Linked)
}
