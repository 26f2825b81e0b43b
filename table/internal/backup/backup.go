// Package backup brings a copy of a table up to one of its versions.
//
// The copy has the same files under the same names. A run adds the data files, then all the new
// commits in one step, and only then removes what the copy no longer needs. So wherever it
// stops, the copy is the earlier backup or the new one.
package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// ErrDiverged is table.ErrDiverged.
var ErrDiverged = errors.New("the backup has diverged from the table")

// A DestinationError is a fault of the copy, which says nothing of the table.
type DestinationError struct{ Err error }

func (e *DestinationError) Error() string { return "the earlier backup: " + e.Err.Error() }

func (e *DestinationError) Unwrap() error { return e.Err }

// Result has the fields of table.BackupResult, which documents them.
type Result struct {
	Version       int64
	OldestVersion int64
	Commits       int64
	Files         int
	Bytes         int64
	Removed       int
}

// A Backup is the runs of one call, each to a newer version than the last, which a vacuum overtook.
type Backup struct {
	source, dest       storage.Store
	sourceLog, destLog *deltalog.Log

	mu     sync.Mutex
	sound  map[string]bool // the files of the copy that this call has checked
	result Result
}

// New returns a backup of source in dest.
func New(source, dest storage.Store, logger *slog.Logger) *Backup {
	return &Backup{
		source: source, dest: dest, sound: map[string]bool{},
		sourceLog: deltalog.New(source, logger), destLog: deltalog.New(dest, logger),
	}
}

// Run brings the copy up to head. After an error it can be called again.
func (b *Backup) Run(ctx context.Context, head *deltalog.State) (Result, error) {
	earlier, err := b.readEarlier(ctx)
	if err != nil {
		return Result{}, &DestinationError{err}
	}
	if err := b.checkLeadsTo(ctx, earlier, head); err != nil {
		return Result{}, err
	}
	had, err := keptFiles(ctx, b.destLog, earlier)
	if err != nil {
		return Result{}, &DestinationError{err}
	}
	present, err := b.listCopy(ctx)
	if err != nil {
		return Result{}, err
	}

	// A prepared load may be settled at any moment, so its files go first.
	for _, p := range head.Pending {
		if err := b.copyPrepared(ctx, p); err != nil {
			return Result{}, err
		}
	}
	needed, err := keptFiles(ctx, b.sourceLog, head)
	if err != nil {
		return Result{}, err
	}
	if err := b.copyFiles(ctx, needed, had, present); err != nil {
		return Result{}, err
	}

	b.result.Version = head.Head.Version
	b.result.OldestVersion = head.OldestVersion()
	b.result.Commits = head.Head.Version - max(earlier.Head.Version, head.LogStart()-1)
	if b.result.Commits > 0 {
		err := b.extendLog(ctx, earlier, head)
		if errors.Is(err, deltalog.ErrConflict) {
			err = fmt.Errorf("%w: it was written to meanwhile", ErrDiverged)
		}
		if err != nil {
			return Result{}, err
		}
	}
	if err := b.trimLog(ctx, head.LogStart()); err != nil {
		return Result{}, err
	}
	if err := b.mirrorDerived(ctx, head.LogStart(), head.Head.Version); err != nil {
		return Result{}, err
	}

	// As in a vacuum, a file that no version has named must be older than the cut-off to go.
	for name := range present {
		start, _ := deltalog.StartTime(name)
		pending := slices.ContainsFunc(head.Pending, func(p deltalog.Prepared) bool { return p.Owns(name) })
		settled := slices.ContainsFunc(earlier.Pending, func(p deltalog.Prepared) bool { return p.Owns(name) })
		unused := had[name] != nil || settled || start < head.OrphanCutoff()
		// What a repair has given up may be sound here, so it stays as long as the versions that had it.
		lastCopy := head.Txns[deltalog.LostTxn(name)] > head.OldestVersion()
		if unused && needed[name] == nil && !pending && !lastCopy {
			if err := b.dest.Remove(ctx, name); err != nil {
				return Result{}, err
			}
			b.result.Removed++
		}
	}
	return b.result, nil
}

// readEarlier returns the newest state of the copy, which is empty before the first backup.
func (b *Backup) readEarlier(ctx context.Context) (*deltalog.State, error) {
	if _, err := b.destLog.DropUnfinished(ctx); err != nil {
		return nil, err
	}
	last, err := b.destLog.LastListed(ctx)
	if errors.Is(err, deltalog.ErrNoTable) {
		return deltalog.Empty(), nil
	} else if err != nil {
		return nil, err
	}
	return b.destLog.At(ctx, last)
}

// checkLeadsTo fails unless the source's later commits take the copy from earlier to head.
func (b *Backup) checkLeadsTo(ctx context.Context, earlier, head *deltalog.State) error {
	last := earlier.Head.Version
	if last >= 0 {
		if earlier.Metadata.ID != head.Metadata.ID {
			return fmt.Errorf("%w, and it is not a backup of this one", versions.ErrExists)
		}
		if last > head.Head.Version {
			return fmt.Errorf("%w: it is at version %d, and the table only at %d", ErrDiverged, last, head.Head.Version)
		}
		if err := b.checkIsVersionOf(ctx, earlier, head); err != nil {
			return err
		}
	}
	s := earlier
	if start := head.LogStart(); start > max(last, 0) {
		var err error
		s, err = b.sourceLog.At(ctx, start)
		if err != nil {
			return err
		}
	}
	for c, err := range b.sourceLog.Commits(ctx, s.Head.Version+1, head.Head.Version) {
		if err != nil {
			return err
		}
		s, err = s.Apply(c)
		if err != nil {
			return err
		}
	}
	if s.Head.ID != head.Head.ID {
		return deltalog.ErrReplaced
	}
	return nil
}

// mirrorDerived gives the copy the checkpoints and runs of labels that the source has. They are
// made from the copy's own commits, so damage in the source's cannot spread.
func (b *Backup) mirrorDerived(ctx context.Context, start, last int64) error {
	want, err := b.sourceLog.Derived(ctx, start, last)
	if err != nil {
		return err
	}
	have, err := b.destLog.Derived(ctx, start, last)
	if err != nil {
		return err
	}
	surplus := map[string]bool{}
	for _, name := range have {
		surplus[name] = true
	}
	for _, name := range want {
		if !surplus[name] {
			if err := b.destLog.Derive(ctx, name); err != nil {
				return err
			}
		}
		delete(surplus, name)
	}
	pointed, err := b.destLog.Pointed(ctx)
	if err != nil {
		return err
	}
	delete(surplus, pointed)
	for name := range surplus {
		if err := b.dest.Remove(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
