package table

import (
	"context"
	"errors"
	"fmt"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// An alteration is one call of Alter.
//
// Its commit must replace every live segment that the new definition does not fit, and others keep
// adding such segments. So it copies them in rounds, with no lock held, each round taking what was
// committed during the last. Beside steady loads no round is ever the last. The little that is
// left is therefore copied by the commit's plan, for which the handle's other commits wait. Those of
// other handles do too, once this one has lost a few races and takes its turn.
type alteration struct {
	table  *Table
	opts   AlterOptions
	tx     *transaction
	copies *copies
	rounds int
}

const (
	// smallBacklog is the bytes of segments that are not worth another round.
	smallBacklog = 1 << 20
	// maxRounds ends the rounds if they do not gain on the loads.
	maxRounds = 8
)

// errBehind is how the plan asks for another round.
var errBehind = errors.New("there are segments left to rewrite")

func (a *alteration) commit(ctx context.Context) (*versions.Version, error) {
	for {
		// The first attempt writes no file. It finds what is wrong with the options, and commits an
		// alter that has nothing to rewrite.
		after, err := a.table.commit(ctx, a.tx)
		if !errors.Is(err, errBehind) {
			return after, err
		}
		if err := a.round(ctx); err != nil {
			return nil, err
		}
	}
}

// round copies the segments of the newest version that need it.
func (a *alteration) round(ctx context.Context) error {
	v := a.table.versions.PinSeen()
	defer a.table.versions.Unpin(v)
	def, err := a.opts.definitionAfter(v)
	if err != nil {
		return err
	}
	a.copies.aimAt(def)
	a.rounds++
	err = a.copies.catchUp(ctx, v)
	if errors.Is(err, ErrExpired) {
		return nil // another handle has merged a segment and vacuumed it, so go on with a later version
	}
	return err
}

// worthARound reports whether a backlog of so many bytes should be worked off with no lock held.
func (a *alteration) worthARound(backlog int64) bool {
	if a.rounds == 0 {
		return backlog > 0
	}
	return backlog > smallBacklog && a.rounds < maxRounds
}

// plan is that of the transaction.
func (a *alteration) plan(ctx context.Context, d *draft) error {
	def, err := a.opts.definitionAfter(d.base)
	if err != nil {
		return err
	}
	horizon, err := a.opts.horizonAfter(d, def)
	if err != nil {
		return err
	}
	if err := d.define(def, horizon); err != nil {
		return err
	}
	clash := clashOf(d.base.Def, def)
	if pending := d.base.PendingAt(d.Timestamp); clash != nil && len(pending) > 0 {
		return fmt.Errorf("load %d is prepared, and could not commit if %w: commit or abort it first", pending[0].ID, clash)
	}
	if clash == nil && !a.opts.addsIndexes() {
		return nil
	}

	if err := a.tx.checkDue(d.base); err != nil {
		return err
	}
	a.copies.aimAt(def)
	if a.worthARound(a.copies.backlog(d.base)) {
		return errBehind
	}
	if err := a.copies.catchUp(ctx, d.base); err != nil {
		return err
	}
	return a.copies.replaceIn(ctx, d)
}

// checkColumns fails unless segments that were written under the columns of then, or of any version
// since, can be added to now.
func checkColumns(then, now *versions.Version) error {
	if clash := now.Def.ClashSince(then.Number()); clash != nil {
		return fmt.Errorf("%w: since the load began, %w", flush.ErrConflict, clash)
	}
	return nil
}

// overtakenByAlter reports whether an alter has left no use for the outputs of a merge that read
// then: they have columns that now does not take, or lack one of its indexes.
func overtakenByAlter(then, now *versions.Version) bool {
	if then.Metadata == now.Metadata {
		return false
	}
	if checkColumns(then, now) != nil {
		return true
	}
	change := schemachange.Between(then.Def.Schema, now.Def.Schema)
	return len(now.Def.Indexes) > len(change.FollowNames(then.Def.Indexes)) || len(now.Def.Blooms) > len(change.FollowNames(then.Def.Blooms))
}
