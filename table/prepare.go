package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// PrepareOptions adjust [Load.Prepare]. The zero value works.
type PrepareOptions struct {
	// Timeout is how long the load stays prepared before it counts as aborted: a day if 0.
	Timeout time.Duration
}

const defaultPrepareTimeout = 24 * time.Hour

var errLoadPrepared = errors.New("the load was given to Prepare, so only Table.CommitPrepared can commit it")

// Prepare makes the load durable without publishing its rows. From then on any handle of the
// table can commit or abort it by its ID, after a restart too, and the Load only has to be
// closed. Until then, or until its deadline, it holds its label and vacuum spares its files.
// The table must be in format 2. It gets a version that changes no row.
//
// A prepared load can always be committed. So one that another commit could fail is refused
// with flush.ErrNotPreparable, and can still be committed as usual: one with a Source or
// UnchangedSince, one with writes that can only update, and one with a row that was stale behind
// a delete of its own which the horizon has passed since.
//
// After any error but ErrUnknownOutcome the load is not prepared. Prepare can then be called
// again, or Commit in its place, unless the error has failed the load (see Err).
func (l *Load) Prepare(ctx context.Context, opts PrepareOptions) (Prepared, error) {
	l.commitMu.Lock()
	defer l.commitMu.Unlock()
	switch {
	case l.prepared != nil:
		return *l.prepared, nil
	case opts.Timeout < 0:
		return Prepared{}, errors.New("the timeout of a prepared load cannot be negative")
	case l.opts.Source != "":
		return Prepared{}, fmt.Errorf("%w: a higher offset of its source could commit first", flush.ErrNotPreparable)
	case l.opts.UnchangedSince != nil:
		return Prepared{}, fmt.Errorf("%w: it has UnchangedSince, so a commit of one of its keys would fail it", flush.ErrNotPreparable)
	case l.tx.operation != OperationPrepare && (l.committed != nil || l.tx.unsettled != nil):
		return Prepared{}, errors.New("the load has committed, or may have, so it cannot be prepared")
	}
	ctx, stop, err := l.beginAttempt(ctx)
	if err != nil {
		return Prepared{}, err
	}
	defer stop()

	if l.tx.operation != OperationPrepare {
		if err := l.turnToPrepare(ctx, cmp.Or(opts.Timeout, defaultPrepareTimeout)); err != nil {
			return Prepared{}, l.explain(ctx, err)
		}
	}
	v, err := l.commitTransaction(ctx)
	if err != nil {
		if l.tx.unsettled == nil { // no version has the token, so this is an ordinary load again
			l.tx.operation = l.operation()
			l.tx.plan = l.plan
		}
		return Prepared{}, err
	}
	l.prepared = new(newPrepared(v.Head.Prepared, Pending))
	return *l.prepared, nil
}

// turnToPrepare writes the load's token, and makes its transaction one that records it.
func (l *Load) turnToPrepare(ctx context.Context, timeout time.Duration) error {
	v, err := l.table.versions.Refresh(ctx)
	if err != nil {
		return err
	}
	if err := v.RequireFormat2("a prepared load"); err != nil {
		return err
	}
	p := &preparation{load: l, timeout: timeout, horizonOf: l.begun}
	if err := p.writeToken(ctx); err != nil {
		return err
	}
	l.discardEarlyVectors(ctx) // of a Commit that failed
	l.tx.operation = OperationPrepare
	l.tx.plan = p.plan
	return nil
}

// A preparation is a load on its way to being recorded as prepared.
type preparation struct {
	load      *Load
	timeout   time.Duration
	token     string
	result    flush.Result
	horizonOf *versions.Version // the token was written against this version's horizon
}

func (p *preparation) writeToken(ctx context.Context) (err error) {
	p.token, err = p.load.writer.Prepare(ctx)
	if err != nil {
		return err
	}
	p.result, err = p.load.writer.Finish(ctx)
	return err
}

func (p *preparation) plan(ctx context.Context, d *draft) error {
	l := p.load
	if err := l.table.checkDuplicate(ctx, d.base, l.opts, d.Timestamp); err != nil {
		return err
	}
	if err := l.tx.checkDue(d.base); err != nil {
		return err
	}
	// From here on, an alter that would fail this check is refused.
	if err := checkColumns(l.begun, d.base); err != nil {
		return err
	}
	// A higher horizon is the one other change that can fail a load which has stale rows. Meet it now.
	// From here on, SetHorizon is refused.
	if p.result.Stale > 0 && !p.horizonOf.Horizon.Equal(d.base.Horizon) {
		if err := l.rebase(ctx, d.base); err != nil {
			return err
		}
		if err := p.writeToken(ctx); err != nil {
			return err
		}
		p.horizonOf = d.base
	}
	d.Prepared = deltalog.Prepared{
		ID:       deltalog.PreparedID(l.tx.id),
		Label:    l.opts.Label,
		Deadline: d.Timestamp + max(p.timeout.Milliseconds(), 1),
		Rows:     p.result.Rows,
		Stale:    p.result.Stale,
		Linked:   l.linked,
		Replace:  l.replacer != nil,
		Token:    p.token,
	}
	return nil
}

// checkStrandsNone refuses a higher horizon in d while a prepared load has stale rows. A
// memtable drops the rows that a delete of its own holds back, and above that delete they
// would have to apply.
func checkStrandsNone(d *draft) error {
	for _, p := range d.base.PendingAt(d.Timestamp) {
		if p.Stale > 0 {
			return fmt.Errorf("the horizon cannot be raised while load %d is prepared, since that has stale rows: commit or abort it first", p.ID)
		}
	}
	return nil
}
