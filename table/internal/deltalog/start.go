package deltalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/cowseg/cowseg/internal/parallel"
)

// Vacuum can trim the log: remove the commits before some version, the log's start. That frees
// their names, so a writer that has stalled since it read its parent can still win one. Its file
// is then a stray: it looks like a commit, but the table went on from another.
//
// No file at or above the start was ever removed, so none of them is a stray. Hence whoever has
// put or read a commit asks afterwards whether the log still reaches back to it. Two things tell:
//
//   - Commits are removed lowest first, so one whose parent is still there is no stray.
//   - The start is written to a file before any commit is removed.
//
// Each covers for the other. A parent can come back, when a crash undoes its removal or its writer
// repeats a put that had no answer. The file can fall behind, when a vacuum stalls across another.
// Both only raise the doubt. What settles it is the mark TxnLogStart in the newest version.

// startName is the file that says where the log starts. A log that was never trimmed has none.
const startName = "_cowseg/log-start.json"

type startFile struct {
	Checksum string `json:"checksum"`
	Version  int64  `json:"version"`
}

// LogStart returns the version of the first commit that vacuum has kept. It is never above OldestVersion.
func (s *State) LogStart() int64 { return s.Txns[TxnLogStart] }

// Trimmed returns the ErrExpired of a commit that lies before the log's start.
func Trimmed(version, start int64) error {
	return fmt.Errorf("version %d has %w: vacuum has kept the commits from version %d on", version, ErrExpired, start)
}

// MayBeTrimmed reports whether err is what a reader gets when vacuum removes commits from under it.
func MayBeTrimmed(err error) bool { return IsLost(err) || errors.Is(err, ErrExpired) }

// Start returns a version below which commit files are not to be trusted, or 0. It trails the
// LogStart of the newest version only while no commit between the two has been removed.
func (l *Log) Start(ctx context.Context) (int64, error) {
	written, err := l.readStart(ctx)
	if err != nil {
		return 0, err
	}
	return l.noteStart(written), nil
}

func (l *Log) readStart(ctx context.Context) (int64, error) {
	f, err := load(ctx, l.store, startName, decodeSealed[startFile])
	if l.dispensable(ctx, err) {
		return 0, nil
	}
	return f.Version, err
}

func (l *Log) writeStart(ctx context.Context, version int64) error {
	return putSealed(ctx, l.store, startName, startFile{Checksum: blankChecksum, Version: version})
}

// noteStart remembers a start, and returns the highest that the handle has met.
func (l *Log) noteStart(start int64) int64 {
	for {
		known := l.start.Load()
		if start <= known || l.start.CompareAndSwap(known, start) {
			return max(start, known)
		}
	}
}

// checkKept returns an ErrExpired if the log has been trimmed past a version.
func (l *Log) checkKept(ctx context.Context, version int64) error {
	start, err := l.Start(ctx)
	if err == nil && version < start {
		return Trimmed(version, start)
	}
	return err
}

// stillHolds reports whether the log reaches back to the commit of this version and id. If it does,
// no later commit that was put or read before the call is a stray. Version -1 asks for a whole log.
func (l *Log) stillHolds(ctx context.Context, version int64, id string) (bool, error) {
	var start int64
	there := true
	reads := []func(context.Context) error{
		func(ctx context.Context) (err error) {
			start, err = l.Start(ctx)
			return err
		},
		func(ctx context.Context) error {
			if version < 0 {
				return nil
			}
			info, err := l.ReadInfo(ctx, version)
			if errors.Is(err, ErrCorrupt) {
				return nil // damage is not vacuum's doing
			}
			there = err == nil && info.ID == id
			if IsLost(err) {
				return nil
			}
			return err
		},
	}
	err := parallel.Each(ctx, len(reads), len(reads), func(ctx context.Context, i int) error { return reads[i](ctx) })
	return there && start <= max(version, 0), err
}
