package settle

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
)

// skipSame takes the update out of each verdict that would write just what is stored.
func (r *repair) skipSame(verdicts []verdict) error {
	var unknown []*verdict
	for i := range verdicts {
		v := &verdicts[i]
		if !v.intent.MayBeSame {
			continue
		}
		// If the flush compared the very same two rows, its answer stands. Partial rows may be put
		// together otherwise, once the horizon has risen, and a dropped column no longer counts.
		comparesAlike := !r.Env.Rules.PartialRows && !r.Env.Rules.GivesDropped
		if flushed := &v.entries[0].intent; len(v.entries) == 1 && flushed.Old == v.intent.Old && comparesAlike {
			if flushed.Same {
				v.intent.Skip()
			}
			continue
		}
		unknown = append(unknown, v)
	}
	if len(unknown) == 0 {
		return nil
	}

	if err := r.sizeRows(unknown); err != nil {
		return err
	}
	updates := make([]run.Update, len(unknown))
	for i, v := range unknown {
		// The load's row is held as fetched, and as put in key order.
		updates[i] = run.Update{Key: v.key, Intent: v.intent, Stored: v.stored, RowBytes: 2 * v.rowSize}
	}
	same, err := r.Env.FindSame(r.Task, r.Room, updates, func(from, to int) (*block.Block, error) {
		var winners []resolve.RowID
		for _, v := range unknown[from:to] {
			winners = r.appendWinners(winners, v)
		}
		return r.fetchOwn(winners, r.Env.Rules.Given)
	})
	for i, isSame := range same {
		if isSame {
			unknown[i].intent.Skip()
		}
	}
	return err
}
