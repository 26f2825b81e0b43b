package backup

import (
	"context"
	"fmt"

	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// checkIsVersionOf fails unless the table at head has been what the copy is.
func (b *Backup) checkIsVersionOf(ctx context.Context, earlier, head *deltalog.State) error {
	last := earlier.Head.Version
	var same bool
	if last < head.LogStart() {
		id, err := b.sourceLog.RemovedID(ctx, head.LogStart(), last)
		if err != nil {
			return err
		}
		if id == "" {
			return fmt.Errorf("%w, for all that can be told: it is at version %d, and vacuum has kept the table's commits only from version %d on; back up to a new place",
				ErrDiverged, last, head.LogStart())
		}
		same = id == earlier.Head.ID
	} else {
		original, err := b.sourceLog.At(ctx, last)
		if err != nil {
			return err
		}
		// A repair may have rebuilt a commit, and so changed what follows it.
		same = original.Equal(earlier)
	}
	if !same {
		return fmt.Errorf("%w: its version %d is not the table's; back up to a new place", ErrDiverged, last)
	}
	return nil
}

// extendLog takes the copy's log from earlier to head, in one step.
func (b *Backup) extendLog(ctx context.Context, earlier, head *deltalog.State) error {
	next := earlier.Head.Version + 1
	start := head.LogStart()
	if start > earlier.LogStart() {
		if err := b.destLog.CopyBase(ctx, b.sourceLog, start); err != nil {
			return err
		}
	}
	if start > next {
		return b.destLog.ExtendPastGap(ctx, b.sourceLog, next, start, head.Head.Version)
	}
	return b.destLog.Extend(ctx, b.sourceLog, next, head.Head.Version)
}

// trimLog removes from the copy the commits that vacuum has removed from the table.
func (b *Backup) trimLog(ctx context.Context, start int64) error {
	if start == 0 {
		return nil
	}
	if err := b.destLog.Announce(ctx, start); err != nil {
		return err
	}
	files, err := b.destLog.BeforeStart(ctx, start)
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := b.dest.Remove(ctx, f.Name); err != nil {
			return err
		}
	}
	return nil
}
