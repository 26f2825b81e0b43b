package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/google/uuid"

	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// housekeepingTimeout bounds the work that goes on after its caller's context
// has ended: checkpoints, and removing the files of a failed commit.
const housekeepingTimeout = 2 * time.Minute

// housekeeping returns a context that outlives ctx, for a bounded time.
func housekeeping(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), housekeepingTimeout)
}

// transaction is one piece of work on its way to a commit. Only one goroutine
// at a time commits it.
type transaction struct {
	id        uuid.UUID
	operation Operation
	start     int64 // Unix milliseconds; the names of its files carry it
	// plan fills in a draft, once for each version that the commit tries for.
	plan func(context.Context, *draft) error
	// sending, if set, is called with true just before the put, which it can
	// veto, and with false once the put is known to have lost.
	sending func(bool) error
	// early, if set, has deletion vectors that were written before any draft.
	early *earlyVectors
	// unsettled is a draft that was put without an answer.
	unsettled *draft
}

func newTransaction(op Operation, start int64) *transaction {
	return &transaction{id: deltalog.NewID(start), operation: op, start: start}
}

// begin starts a transaction that writes files, on v. Its start is never before
// vacuum's cut-off, or a clock that is behind vacuum's would make it overdue at once.
func (t *Table) begin(op Operation, v *versions.Version) *transaction {
	return newTransaction(op, max(t.nowMilli(), v.OrphanCutoff()))
}

// checkDue fails if vacuum may have removed the transaction's files as orphans.
func (tx *transaction) checkDue(v *versions.Version) error {
	if cutoff := v.OrphanCutoff(); tx.start < cutoff {
		format := func(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }
		return fmt.Errorf("%s %w (%s, cut-off %s): start it again, or give vacuum a longer orphan age",
			tx.operation, ErrOverdue, format(tx.start), format(cutoff))
	}
	return nil
}

// commit commits tx after whatever others have committed, and returns the new
// version. After an error it can be called again. Unless tx.unsettled is then
// set, the log does not name the transaction's files and never will.
func (t *Table) commit(ctx context.Context, tx *transaction) (*versions.Version, error) {
	v, err := t.commitLocked(ctx, tx)
	if err != nil {
		return nil, adviseRepair(withCause(ctx, err))
	}
	if v.Number()%deltalog.CheckpointInterval == 0 {
		t.keepHouse(ctx, v)
	}
	return v, nil
}

// commitLocked plans tx on the newest version and puts it, until it wins a version.
func (t *Table) commitLocked(ctx context.Context, tx *transaction) (*versions.Version, error) {
	if err := t.committing.Acquire(ctx, 1); err != nil {
		if tx.unsettled != nil {
			err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		return nil, err
	}
	defer t.committing.Release(1)
	turn := turnTaker{table: t, id: tx.id.String()}
	defer turn.end(ctx)
	return t.putUntilWon(ctx, tx, &turn)
}

// A commitFunc is Table.commit, or its like for a caller that holds the commit lock.
type commitFunc func(context.Context, *transaction) (*versions.Version, error)

// blockedError is how a plan says that other work must be committed first. The plan is tried again
// after makeWay, and the handle commits nothing in between that could undo it.
type blockedError struct {
	makeWay func(context.Context, commitFunc) error
}

func (*blockedError) Error() string { return "another commit must come first" }

// putUntilWon is commitLocked once it has the lock.
func (t *Table) putUntilWon(ctx context.Context, tx *transaction, turn *turnTaker) (*versions.Version, error) {
	commitFirst := func(ctx context.Context, first *transaction) (*versions.Version, error) {
		v, err := t.putUntilWon(ctx, first, turn)
		if err == nil && v.Number()%deltalog.CheckpointInterval == 0 {
			t.keepHouse(ctx, v)
		}
		return v, err
	}
	for {
		// A draft that got no answer is put again as it is: only that shows whether it won.
		sentBefore := tx.unsettled != nil
		if !sentBefore {
			if err := turn.beforeAttempt(ctx); err != nil {
				return nil, err
			}
			d, err := t.prepare(ctx, tx)
			if blocked, ok := errors.AsType[*blockedError](err); ok {
				err = blocked.makeWay(ctx, commitFirst)
				if err == nil {
					continue
				}
			}
			if err != nil {
				return nil, err
			}
			tx.unsettled = d
		}
		d := tx.unsettled
		err := t.log.Append(ctx, d.result.Metadata.ID, d.Info, d.encoded)
		lostRace := errors.Is(err, deltalog.ErrConflict)
		switch {
		case err == nil:
			tx.unsettled = nil
			t.publish(d)
			return d.result, nil
		case errors.Is(err, ErrUnknownOutcome):
			return nil, err
		case sentBefore && !lostRace:
			return nil, fmt.Errorf("%w, as it could not be sent again: %w", ErrUnknownOutcome, err)
		}

		// Another handle has taken the version, or the store has written nothing. Either way
		// this draft can never be committed.
		tx.unsettled = nil
		t.discard(ctx, d.vectors)
		if lostRace {
			t.count(func(s *Stats) { s.Conflicts++ })
		}
		if tx.sending != nil {
			if err := tx.sending(false); err != nil {
				return nil, err
			}
		}
		if !lostRace {
			return nil, err
		}
	}
}

// publish tells the handle of a draft that has been committed.
func (t *Table) publish(d *draft) {
	t.versions.Publish(d.result)
	t.labels.observe(d.Info)
	t.count(func(s *Stats) { s.Commits++ })
	for _, r := range d.Removed {
		if d.result.Files.Find(r.Path) == nil {
			t.cache.Forget(r.Path)
		}
	}
}

// prepare returns a draft on top of the newest version, with its files durable.
func (t *Table) prepare(ctx context.Context, tx *transaction) (*draft, error) {
	d, err := t.planOnNewest(ctx, tx)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(t.log.CheckFinished(ctx), d.finish()); err != nil {
		return nil, err
	}
	// The plan has succeeded, so it is time for an unborn table to be written.
	if d.base.Number() == 0 {
		err := t.writeVersionZero(ctx)
		if errors.Is(err, deltalog.ErrConflict) {
			return t.prepare(ctx, tx) // on the table that another handle has created
		}
		if errors.Is(err, ErrUnknownOutcome) {
			return nil, creationError{err}
		}
		if err != nil {
			return nil, fmt.Errorf("creating the table: %w", err)
		}
		if t.versions.Seen().Metadata.ID != d.base.Metadata.ID {
			return t.prepare(ctx, tx) // a refresh has just adopted somebody else's version 0
		}
	}
	if err := t.log.WriteVectors(ctx, d.vectors); err != nil {
		return nil, err
	}
	// This is the last moment at which the commit can be called off.
	err = ctx.Err()
	if err == nil && tx.sending != nil {
		err = tx.sending(true)
	}
	if err != nil {
		t.discard(ctx, d.vectors)
		return nil, err
	}
	return d, nil
}

// planOnNewest returns the draft that tx plans on the newest version.
func (t *Table) planOnNewest(ctx context.Context, tx *transaction) (*draft, error) {
	base, err := t.versions.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	for {
		// The format is the table's at the moment of the commit, not when the work began.
		format := base.Format()
		if tx.operation == OperationUpgrade {
			format = deltalog.Format2
		}
		d := newDraft(base, format, tx, t.nowMilli())
		err := tx.plan(ctx, d)
		if !errors.Is(err, fs.ErrNotExist) {
			return d, err
		}
		// Another process may have compacted and vacuumed while we read.
		now, _ := t.versions.Refresh(ctx)
		if now == nil || now.Number() == base.Number() {
			return nil, err
		}
		base = now
	}
}

// discard removes the file of deletion vectors that will not be committed. If that
// fails, the file is an orphan for vacuum.
func (t *Table) discard(ctx context.Context, vectors *deltalog.VectorSet) {
	ctx, cancel := housekeeping(ctx)
	defer cancel()
	if err := t.log.RemoveVectors(ctx, vectors); err != nil {
		t.opts.Logger.WarnContext(ctx, "an unused file was left for vacuum", "error", err)
	}
}

// errNothingToCommit is how a plan says that the table is already as it wants.
var errNothingToCommit = errors.New("nothing to commit")

// commitPlan commits a change that has no files of its own. If the plan has
// nothing to commit, it returns the version that the plan saw.
func (t *Table) commitPlan(ctx context.Context, op Operation, plan func(context.Context, *draft) error) (*versions.Version, error) {
	var base *versions.Version
	tx := newTransaction(op, t.nowMilli())
	tx.plan = func(ctx context.Context, d *draft) error {
		base = d.base
		return plan(ctx, d)
	}
	v, err := t.commit(ctx, tx)
	if errors.Is(err, errNothingToCommit) {
		return base, nil
	}
	return v, err
}
