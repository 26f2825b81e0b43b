package table

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// CommitPrepared rebases a prepared load on the newest version, and commits it. If it was
// committed or aborted before, or its deadline has passed, the error is a *SettledError. Of
// all the calls that commit or abort one load, from any handle, exactly one succeeds.
//
// After any other error but ErrUnknownOutcome the load is still prepared. Calling again is
// safe in either case.
func (t *Table) CommitPrepared(ctx context.Context, id int64) (Commit, error) {
	for {
		c, err := t.tryCommitPrepared(ctx, id)
		switch {
		case errors.Is(err, ErrOverdue):
			// A vacuum has cut off the files of this attempt's repair. The load's own are spared.
		case errors.Is(err, errPastDeadline):
			// Make that final. The next attempt then reports it.
			if err := t.AbortPrepared(ctx, id); err != nil {
				return Commit{}, err
			}
		default:
			return c, err
		}
	}
}

var errPastDeadline = errors.New("the deadline of the prepared load has passed")

func (t *Table) tryCommitPrepared(ctx context.Context, id int64) (Commit, error) {
	l, err := t.open(ctx, func(ctx context.Context, l *Load) (*flush.Writer, error) { return l.resume(ctx, id) })
	if err != nil {
		return Commit{}, err
	}
	c, err := l.Commit(ctx)
	if closeErr := l.Close(); closeErr != nil {
		t.opts.Logger.WarnContext(ctx, "an unused file was left for vacuum", "error", closeErr)
	}
	return c, err
}

// resume makes l the commit of a prepared load, and returns its writer. The files that a
// repair writes are l's own, with its id and its start.
func (l *Load) resume(ctx context.Context, id int64) (*flush.Writer, error) {
	t := l.table
	p, err := t.pendingAt(ctx, l.begun, id)
	if err != nil {
		return nil, err
	}
	if p.Replace {
		if err := l.turnToReplace(); err != nil {
			return nil, err
		}
	}
	def := l.begun.Def
	w, err := t.opts.Pool.Resume(ctx, p.Token, flush.Options{Schema: def.Schema, Store: t.store, Segment: def.SegmentOptions(), Name: l.tx.fileName})
	if errors.Is(err, fs.ErrNotExist) {
		// Whoever settles the load removes its token.
		if now, _ := t.versions.Refresh(ctx); now != nil {
			if _, settled := t.pendingAt(ctx, now, id); settled != nil {
				return nil, settled
			}
		}
	}
	if err != nil {
		return nil, err
	}
	l.opts.Label = p.Label
	l.linked = p.Linked
	l.finished = true
	l.basis = nil
	l.tx.plan = func(ctx context.Context, d *draft) error {
		if _, err := t.pendingAt(ctx, d.base, id); err != nil {
			return err
		}
		if d.Timestamp >= p.Deadline {
			return errPastDeadline
		}
		// The load has held its label, so it is no duplicate.
		d.Prepared = p
		return l.planRows(ctx, d)
	}
	return w, nil
}

// pendingAt returns the load with this id if it is pending in v. Otherwise the error says
// what has become of it.
func (t *Table) pendingAt(ctx context.Context, v *versions.Version, id int64) (deltalog.Prepared, error) {
	q := preparedQuery{id: id}
	if at := slices.IndexFunc(v.Pending, q.matches); at >= 0 {
		return v.Pending[at], nil
	}
	found, err := t.preparedAt(ctx, v, q)
	if err == nil && found.State == Pending {
		err = ErrNotPrepared // only in a later version, so after the call began
	} else if err == nil {
		err = &SettledError{found}
	}
	return deltalog.Prepared{}, err
}

// AbortPrepared gives up a prepared load, frees its label and removes its files. Its errors
// are those of [Table.CommitPrepared].
func (t *Table) AbortPrepared(ctx context.Context, id int64) error {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	v, err := t.commitPlan(ctx, OperationAbort, func(ctx context.Context, d *draft) (err error) {
		d.Prepared, err = t.pendingAt(ctx, d.base, id)
		return err
	})
	if err != nil {
		return err
	}

	ctx, cancel := housekeeping(ctx)
	defer cancel()
	w, err := t.opts.Pool.Resume(ctx, v.Head.Prepared.Token, flush.Options{Store: t.store})
	if err == nil {
		w.DropToken()
		err = w.Close()
	}
	if err != nil {
		t.opts.Logger.WarnContext(ctx, "the files of an aborted load were left for vacuum", "error", err)
	}
	return nil
}
