package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Errors to test for with errors.Is.
var (
	// ErrNotFound means that the store holds no table.
	ErrNotFound = deltalog.ErrNoTable
	// ErrExists means that the store already holds a table.
	ErrExists = versions.ErrExists
	// ErrReplaced means that the table was deleted, and perhaps made anew, while it was open.
	ErrReplaced = deltalog.ErrReplaced
	// ErrClosed means that the table or its flush pool, or the load, snapshot or
	// scanner in use, was closed.
	ErrClosed = errors.New("closed")
	// ErrExpired means that vacuum has dropped the version.
	ErrExpired = versions.ErrExpired
	// ErrFutureVersion means that the table has not reached the version.
	ErrFutureVersion = versions.ErrFuture
	// ErrNeedsUpgrade means that a table in format 1 was asked for something that
	// only format 2 can store. See [Table.Upgrade].
	ErrNeedsUpgrade = versions.ErrNeedsUpgrade
	// ErrDuplicate matches every *DuplicateError.
	ErrDuplicate = errors.New("duplicate load")
	// ErrOverdue means that a load or compaction began before vacuum's cut-off
	// for orphans. Its files may be gone, so it cannot commit.
	ErrOverdue = errors.New("begun before vacuum's cut-off for unfinished work")
	// ErrUnknownOutcome means that the store did not say whether it took a
	// commit, or that vacuum has since removed the commits that would tell. The
	// commit's files are kept in case it did.
	ErrUnknownOutcome = deltalog.ErrUnknownOutcome
	// ErrCorruptLog means that a file of the log or a deletion vector is
	// missing, damaged or at odds with the data. The message names the file.
	// Damage inside a segment or change file is segment.ErrCorrupt.
	ErrCorruptLog = deltalog.ErrCorrupt
	// ErrLost means that a [Repair] has given up the version, or changes, that were asked for.
	ErrLost = deltalog.ErrLost
)

// DuplicateError says that a load was not applied because its label, or an
// offset of its source at least as high, had committed before.
type DuplicateError struct {
	Label  string // empty if the offset was the duplicate
	Source string // empty if the label was the duplicate
	Offset int64  // the source's stored offset
	// Version is the one that committed Label. For an offset it is the newest version.
	Version int64
}

func (e *DuplicateError) Error() string {
	if e.Label != "" {
		return fmt.Sprintf("%v: label %q was committed as version %d", ErrDuplicate, e.Label, e.Version)
	}
	return fmt.Sprintf("%v: source %q is already at offset %d", ErrDuplicate, e.Source, e.Offset)
}

// Unwrap returns ErrDuplicate.
func (e *DuplicateError) Unwrap() error { return ErrDuplicate }

// creationError says that the store did not answer for version 0. The outcome of the work that
// was to follow it is known, since that was never sent. So it matches all but ErrUnknownOutcome.
type creationError struct{ cause error }

func (e creationError) Error() string {
	return fmt.Sprintf("nothing was committed, though an empty table may have been made: %v", e.cause)
}

func (e creationError) Is(target error) bool {
	return !errors.Is(target, ErrUnknownOutcome) && errors.Is(e.cause, target)
}

func (e creationError) As(target any) bool { return errors.As(e.cause, target) }

var (
	errTableClosed    = fmt.Errorf("the table is %w", ErrClosed)
	errLoadClosed     = fmt.Errorf("the load is %w", ErrClosed)
	errSnapshotClosed = fmt.Errorf("the snapshot is %w", ErrClosed)
)

// explain adds the likely reason to an error met while reading v's files:
// another handle's vacuum does not know of our pins.
func (t *Table) explain(ctx context.Context, v *versions.Version, err error) error {
	t.forgetDamaged(err)
	if errors.Is(err, fs.ErrNotExist) {
		if now, _ := t.versions.Refresh(ctx); now != nil && v.Number() < now.OldestVersion() {
			return fmt.Errorf("%w: %w", versions.Expired(v.Number(), now.OldestVersion()), err)
		}
	}
	if versions.IsDamage(err) && t.versions.Seen().LostVersion(v.State) {
		return fmt.Errorf("%w: %w", versions.GivenUp(fmt.Sprintf("rows of version %d were", v.Number())), err)
	}
	return adviseRepair(withCause(ctx, err))
}

// forgetDamaged drops what is cached of a segment that err finds corrupt, so that
// the file is read anew once somebody has restored it.
func (t *Table) forgetDamaged(err error) {
	if damage, ok := errors.AsType[*segment.CorruptionError](err); ok {
		t.cache.Forget(damage.File)
	}
}

// explainClosedPool makes the error of a load whose flush pool was closed match ErrClosed.
func explainClosedPool(err error) error {
	if errors.Is(err, flush.ErrClosed) && !errors.Is(err, ErrClosed) {
		return fmt.Errorf("the table's flush pool is %w: %w", ErrClosed, err)
	}
	return err
}

// withCause replaces the bare error of an ended context by the reason that it ended.
func withCause(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) && !errors.Is(err, ErrUnknownOutcome) {
		return context.Cause(ctx)
	}
	return err
}
