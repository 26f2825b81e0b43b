package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Commit makes the load's files durable, rebases it on whatever has committed
// since it began, and commits it. No write may follow.
//
// A commit by somebody else fails the load in these cases only:
//
//   - it has the load's label, or an offset at least as high: a *DuplicateError;
//   - it prepares a load with that label: a *LabelHeldError;
//   - it deletes a key that the load can only update: flush.ErrNewKey or flush.ErrIncomplete;
//   - it raises the horizon past a delete that made a later row of the load stale: flush.ErrConflict;
//   - it changes a key of a load with UnchangedSince, or vacuums that version: flush.ErrConflict;
//   - it renames or widens a column of the load's schema, or reuses its name: flush.ErrConflict;
//   - it is a vacuum that the load has outlasted: ErrOverdue or ErrExpired.
//
// After any error but ErrUnknownOutcome the table does not hold the load.
// Commit can be called again: it returns the same success, settles an unknown
// outcome, or tries once more where the fault has not failed the load (see Err).
func (l *Load) Commit(ctx context.Context) (Commit, error) {
	l.commitMu.Lock()
	defer l.commitMu.Unlock()
	if l.committed != nil {
		return *l.committed, nil
	}
	if l.tx.operation == OperationPrepare {
		return Commit{}, errLoadPrepared
	}
	ctx, stop, err := l.beginAttempt(ctx)
	if err != nil {
		return Commit{}, err
	}
	defer stop()

	if !l.finished {
		if err := l.finish(ctx); err != nil {
			return Commit{}, l.explain(ctx, err)
		}
	}
	if err := l.replaceAhead(ctx); err != nil {
		return Commit{}, l.explain(ctx, err)
	}
	v, err := l.commitTransaction(ctx)
	if err != nil {
		return Commit{}, err
	}
	l.committed = new(newCommit(v.Head))
	if !l.tx.early.namedBy(v) {
		l.discardEarlyVectors(ctx)
	}
	l.table.compactInBackground()
	return *l.committed, nil
}

// beginAttempt returns the context in which to commit the load's transaction, unless the
// load has ended. The caller holds commitMu.
func (l *Load) beginAttempt(ctx context.Context) (_ context.Context, stop func(), err error) {
	if l.tx.unsettled != nil {
		// A commit whose outcome is unknown must be settled even if the load was cancelled since.
		if l.closed {
			return nil, nil, fmt.Errorf("%w, and %w", errLoadClosed, ErrUnknownOutcome)
		}
		return ctx, func() {}, nil
	}
	if err := l.Err(); err != nil {
		return nil, nil, l.explain(ctx, err)
	}
	ctx, stop = untilEither(ctx, l.ended)
	return ctx, stop, nil
}

func (l *Load) commitTransaction(ctx context.Context) (*versions.Version, error) {
	v, err := l.table.commit(ctx, l.tx)
	// These errors would come again at every attempt, so they fail the load.
	if errors.Is(err, ErrDuplicate) || errors.Is(err, ErrOverdue) || errors.Is(err, flush.ErrConflict) || refusesNewRow(err) {
		l.Cancel(err)
	}
	return v, explainClosedPool(err)
}

// finish makes the load's files durable, and sets its result.
func (l *Load) finish(ctx context.Context) error {
	// A Prepare that failed may have rebased the load. Its files are then durable already, and
	// it may hide rows of segments that l.begun lacks.
	neverRebased := l.basis == l.begun
	// The vectors of a replace are known only once it is finished.
	if neverRebased && l.replacer == nil && l.tx.early == nil && l.table.versions.Seen().Format() == deltalog.Format2 {
		if err := l.writeEarlyVectors(ctx); err != nil {
			return err
		}
	}
	result, err := l.writer.Finish(ctx)
	if refusesNewRow(err) && l.Err() == nil {
		// A commit since the load began may have added the key, so the rebase decides.
		l.basis = nil
	} else if err != nil {
		return err
	}
	l.result = result
	l.finished = true
	return nil
}

func refusesNewRow(err error) bool {
	return errors.Is(err, flush.ErrNewKey) || errors.Is(err, flush.ErrIncomplete)
}

// plan fills in the load's commit on top of d.base.
func (l *Load) plan(ctx context.Context, d *draft) error {
	if err := l.table.checkDuplicate(ctx, d.base, l.opts, d.Timestamp); err != nil {
		return err
	}
	return l.planRows(ctx, d)
}

// planRows is plan for a load that is known to be no duplicate.
func (l *Load) planRows(ctx context.Context, d *draft) error {
	if err := l.tx.checkDue(d.base); err != nil {
		return err
	}
	if err := checkColumns(l.begun, d.base); err != nil {
		return err
	}
	if err := l.rebase(ctx, d.base); err != nil {
		return err
	}

	r := l.result
	d.identify(l.opts)
	d.Counts = deltalog.Counts{Rows: r.Rows, Inserted: r.Inserted, Updated: r.Updated, Deleted: r.Deleted, Stale: r.Stale, Unchanged: r.Unchanged}
	if l.replacer != nil {
		return l.planReplace(ctx, d)
	}
	return d.addResult(r, l.linked)
}

// identify gives the commit the label and the offset of opts.
func (d *draft) identify(opts LoadOptions) {
	d.Label = opts.Label
	d.Source = opts.Source
	d.Offset = opts.Offset
	if d.Source != "" {
		d.Txns = map[string]int64{deltalog.SourceTxn(d.Source): d.Offset}
	}
}

// addResult adds the files of r and hides its rows. linked says that its change files hold links.
func (d *draft) addResult(r flush.Result, linked bool) error {
	// Old segments get their new vectors, and the load's own segments follow all that are live.
	for _, name := range slices.Sorted(maps.Keys(r.Bitmaps)) {
		s := d.base.Segment(name)
		if s == nil {
			return fmt.Errorf("the load hides rows of %s, which version %d does not hold", name, d.base.Number())
		}
		if err := d.setHidden(s, r.Bitmaps[name]); err != nil {
			return err
		}
	}
	for i, s := range r.Segments {
		f := versions.FromFlush(s)
		f.Created = d.Timestamp
		f.Order = d.base.NextOrder() + int64(i)
		if err := d.setStatistics(&f, s.Statistics); err != nil {
			return err
		}
		if err := d.add(f, s.Deleted); err != nil {
			return err
		}
	}
	return d.addChanges(r.Changes, linked)
}

// rebase makes l.result one that can be committed on now.
func (l *Load) rebase(ctx context.Context, now *versions.Version) error {
	if l.basis != nil && l.basis.Number() == now.Number() {
		return nil
	}
	history, err := l.table.versions.History(ctx, now)
	if err != nil {
		return err
	}
	l.table.count(func(s *Stats) { s.Rebases++ })
	l.basis = nil
	l.result, err = l.writer.Rebase(ctx, history)
	if err != nil {
		return l.explainRead(ctx, err)
	}
	l.basis = now
	return nil
}
