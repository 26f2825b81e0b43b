package table

import (
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/backup"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// ErrDiverged means that a backup is no earlier version of its table: one of the two has a
// commit that the other never had.
var ErrDiverged = backup.ErrDiverged

// BackupResult says what a backup holds, and what one call did to it.
type BackupResult struct {
	Version       int64 `json:"version"`
	OldestVersion int64 `json:"oldest_version"`
	Commits       int64 `json:"commits"` // that were copied
	Files         int   `json:"files"`   // that were copied, the log aside
	Bytes         int64 `json:"bytes"`   // of those files
	Removed       int   `json:"removed"` // files that the table no longer keeps
}

// Backup makes dest a copy of the table at its newest version, with all the versions, changes,
// labels, offsets and prepared loads that it keeps. The copy is a table itself. Loads,
// compactions and vacuums may run meanwhile, in any process, but only one backup into dest may.
//
// If dest holds an earlier backup, only what is new is copied, and what vacuum has removed since
// is removed there too. The error is ErrExists if dest holds another table, and ErrDiverged if
// the backup was written to, or is so far behind the oldest commit kept that this cannot be ruled
// out. Each file is checked once it is copied, and damage is an error.
//
// After an error dest holds the earlier backup or the new one, and the next call goes on from
// the files that were copied.
func (t *Table) Backup(ctx context.Context, dest storage.Store) (BackupResult, error) {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return BackupResult{}, err
	}
	defer leave()
	b := backup.New(t.store, dest, t.opts.Logger)
	for {
		v, err := t.pinListed(ctx)
		if err != nil {
			return BackupResult{}, adviseRepair(withCause(ctx, err))
		}
		result, err := b.Run(ctx, v.State)
		t.versions.Unpin(v)
		if errors.As(err, new(*backup.DestinationError)) {
			return BackupResult{}, withCause(ctx, err)
		}
		if t.trimmedSince(ctx, v, err) {
			continue
		}
		if !versions.IsDamage(err) || !t.overtaken(ctx, v) {
			return BackupResult(result), adviseRepair(withCause(ctx, err))
		}
	}
}

// overtaken reports whether a commit after v has allowed the removal of files that v keeps.
func (t *Table) overtaken(ctx context.Context, v *versions.Version) bool {
	now, err := t.versions.Refresh(ctx)
	if err != nil {
		return false
	}
	settled := func(p deltalog.Prepared) bool { return !slices.Contains(now.Pending, p) }
	return now.OldestVersion() > v.OldestVersion() || slices.ContainsFunc(v.Pending, settled)
}
