package settle

import (
	"fmt"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/internal/rowfetch"
)

// skipSame takes the update out of each verdict that would write just what is stored.
func (r *repair) skipSame(verdicts []verdict) error {
	var unknown []*verdict
	var winners []resolve.RowID
	for i := range verdicts {
		v := &verdicts[i]
		if !v.intent.MayBeSame {
			continue
		}
		// If the flush compared the very same two rows, its answer stands.
		if flushed := &v.entries[0].intent; len(v.entries) == 1 && flushed.Old == v.intent.Old {
			if flushed.Same {
				v.intent.Skip()
			}
			continue
		}
		unknown = append(unknown, v)
		winners = append(winners, r.winningRow(v))
	}
	if len(unknown) == 0 {
		return nil
	}

	columns := r.Env.Rules.Given
	var sizes []int64
	err := r.Task.Wait(func() (err error) {
		sizes, err = rowfetch.Sizes(r.Task.Context(), r.Own, winners, columns)
		return err
	})
	if err != nil {
		return fmt.Errorf("sizing rows: %w", err)
	}
	updates := make([]run.Update, len(unknown))
	for i, v := range unknown {
		// The load's row is held as fetched, and as put in key order.
		updates[i] = run.Update{Key: v.key, Intent: v.intent, Stored: v.stored, RowBytes: 2 * sizes[i]}
	}
	same, err := r.Env.FindSame(r.Task, r.Room, updates, func(from, to int) (*block.Block, error) {
		return r.fetchOwn(winners[from:to], columns)
	})
	for i, isSame := range same {
		if isSame {
			unknown[i].intent.Skip()
		}
	}
	return err
}
