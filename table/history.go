package table

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Operation is the kind of a commit.
type Operation string

// The kinds of commit. Only a load, a delete, a replace, a restore or a repair changes rows.
const (
	OperationCreate  Operation = "create"
	OperationLoad    Operation = "load"
	OperationDelete  Operation = deltalog.OperationDelete
	OperationReplace Operation = "replace"
	OperationRestore Operation = "restore"
	OperationAlter   Operation = deltalog.OperationAlter
	OperationCompact Operation = deltalog.OperationCompact
	OperationVacuum  Operation = "vacuum"
	OperationUpgrade Operation = "upgrade"
	OperationRepair  Operation = deltalog.OperationRepair
	OperationPrepare Operation = deltalog.OperationPrepare
	OperationAbort   Operation = deltalog.OperationAbort
)

// Commit describes one version of a table.
type Commit struct {
	Version   int64     `json:"version"`
	Time      time.Time `json:"time"` // to the millisecond; never before the last version's, unless that is over an hour ahead
	Operation Operation `json:"operation"`
	Label     string    `json:"label,omitempty"`
	Source    string    `json:"source,omitempty"`
	Offset    int64     `json:"offset"` // of Source
	// Prepared is the ID of the prepared load that this version prepares, commits or aborts.
	Prepared int64 `json:"prepared,omitempty"`
	// Restored is the version whose rows a restore has brought back.
	Restored int64 `json:"restored,omitempty"`

	Rows     int64 `json:"rows"` // given to the load
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	Stale    int64 `json:"stale"` // rows that lost to a higher sequence value
	// Unchanged counts the keys that were left alone, since their rows had the same values already.
	Unchanged int64 `json:"unchanged"`
}

func newCommit(i deltalog.Info) Commit {
	return Commit{
		Version: i.Version, Time: i.Time(), Operation: Operation(i.Operation),
		Label: i.Label, Source: i.Source, Offset: i.Offset, Prepared: i.Prepared.ID, Restored: i.Restored,
		Rows: i.Counts.Rows, Inserted: i.Counts.Inserted, Updated: i.Counts.Updated, Deleted: i.Counts.Deleted, Stale: i.Counts.Stale,
		Unchanged: i.Counts.Unchanged,
	}
}

// History yields the commits of the versions (since, until], oldest first.
// A since of -1 begins at the oldest commit kept, and until may be Latest. That commit is version 0,
// unless a vacuum had a LogRetain, and a range that begins or ends before it gets ErrExpired.
// An error is the last thing yielded.
func (t *Table) History(ctx context.Context, since, until int64) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		v, err := t.versions.Refresh(ctx)
		last := until
		if err == nil && last == Latest {
			last = v.Number()
		}
		switch {
		case err != nil:
		case max(since, last) > v.Number():
			err = versions.InFuture(max(since, last), v.Number())
		case since < -1 || last < since:
			err = fmt.Errorf("(%d, %d] is not a range of versions", since, last)
		case last < v.LogStart() && since < last:
			err = deltalog.Trimmed(last, v.LogStart())
		case since >= 0 && since+1 < v.LogStart() && since < last:
			err = deltalog.Trimmed(since+1, v.LogStart())
		case since == -1 && v.Number() == 0:
			yield(newCommit(v.Head), nil) // version 0 of an unborn table is not in the log
			return
		}
		if err != nil {
			yield(Commit{}, err)
			return
		}
		for info, err := range t.log.Infos(ctx, max(since+1, v.LogStart()), last) {
			if err != nil {
				yield(Commit{}, err)
				return
			}
			if !yield(newCommit(info), nil) {
				return
			}
		}
	}
}
