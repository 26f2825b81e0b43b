package table

import (
	"context"
	"fmt"
	"time"

	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// SnapshotAsOf returns the table as it was at a moment: the last version that was committed at
// or before it, to the millisecond. The caller closes it. The error is ErrExpired if vacuum has
// dropped that version, or if the table did not exist yet.
func (t *Table) SnapshotAsOf(ctx context.Context, moment time.Time) (*Snapshot, error) {
	newest, err := t.versions.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	oldest := newest.OldestVersion()
	upToMoment := deltalog.Expiry{Now: t.nowMilli(), Since: moment.UnixMilli() + 1}
	if upToMoment.Covers(newest.Head) {
		return t.SnapshotAt(ctx, newest.Number())
	}
	version, err := t.log.LastOld(ctx, oldest, newest.Number(), upToMoment)
	if err != nil {
		return nil, err
	}
	if version < oldest {
		return nil, beforeOldestError{moment: moment, oldest: oldest}
	}
	// The search passes over a commit that is lost, though the moment may belong to it.
	if version < newest.Number() {
		_, err := t.log.ReadInfo(ctx, version+1)
		if t.trimmedSince(ctx, newest, err) {
			return t.SnapshotAsOf(ctx, moment)
		}
		if err != nil {
			return nil, adviseRepair(err)
		}
	}
	return t.SnapshotAt(ctx, version)
}

type beforeOldestError struct {
	moment time.Time
	oldest int64
}

func (e beforeOldestError) Error() string {
	moment := e.moment.UTC().Format(time.RFC3339Nano)
	if e.oldest == 0 {
		return fmt.Sprintf("the table did not exist yet at %s", moment)
	}
	return fmt.Sprintf("%s is before version %d, the oldest that vacuum has kept", moment, e.oldest)
}

func (beforeOldestError) Unwrap() error { return ErrExpired }
