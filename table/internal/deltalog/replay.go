package deltalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// endOfLog is how many missing versions in a row are taken for the end of the log.
// With one, a single lost commit would hide all those after it.
const endOfLog = 2

// Latest returns the newest state. Its cost does not depend on the length of
// the log: it reads the last checkpoint and asks by name for every commit up
// to the next regular version, which also shows a commit that is missing before others.
func (l *Log) Latest(ctx context.Context) (*State, error) {
	from, err := l.readPointer(ctx)
	if err != nil {
		return nil, err
	}
	read := l.latestFrom
	if from < 0 {
		// Only a short log lacks the pointer, unless it was lost.
		from, err = l.LastListed(ctx)
		if err != nil {
			return nil, err
		}
		read = l.At
	}
	var s *State
	err = l.fromOneStart(ctx, from, func(start int64) (err error) {
		if from < start {
			s, err = l.latestFrom(ctx, start)
		} else {
			s, err = read(ctx, from)
		}
		return err
	})
	if errors.Is(err, ErrCorrupt) {
		s, err = l.latestFromBase(ctx, err)
	}
	if err != nil {
		return nil, err
	}
	l.noteStart(s.LogStart())
	return s, nil
}

// latestFromBase is the last resort of Latest, for a trimmed log in which neither the pointer nor the
// file of the start leads anywhere. If the log is not such a one, it returns damage.
func (l *Log) latestFromBase(ctx context.Context, damage error) (*State, error) {
	base, err := l.lowestBase(ctx)
	if err != nil || base <= l.start.Load() {
		return nil, damage
	}
	s, err := l.latestFrom(ctx, base)
	if err != nil || s.LogStart() < base {
		return nil, damage
	}
	return s, nil
}

// latestFrom returns the newest state, given a version that should have a checkpoint.
func (l *Log) latestFrom(ctx context.Context, start int64) (*State, error) {
	s, err := l.At(ctx, start)
	if errors.Is(err, ErrCorrupt) {
		// If only the checkpoint's own commit is lost, the versions after it can be read.
		if next, nextErr := l.At(ctx, start+1); nextErr == nil {
			s = next
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	s, err = l.follow(ctx, s, CheckpointInterval-s.Head.Version%CheckpointInterval)
	if err != nil || s.Files.Len() <= maxSmallTable {
		return s, err
	}
	// The log of a large table can go on far past its checkpoint, so look well past its seeming end.
	return l.follow(ctx, s, CheckpointInterval)
}

// LastListed lists the whole log and returns the highest version in it, short of those
// that an unfinished backup has left.
func (l *Log) LastListed(ctx context.Context) (int64, error) {
	last := int64(-1)
	var commits int64
	for info, err := range l.store.List(ctx, logDir, "") {
		if err != nil {
			return 0, err
		}
		if v, ok := parseLogName(info.Name, commitSuffix); ok {
			last = max(last, v)
			commits++
		}
	}
	if last < 0 {
		return 0, ErrNoTable
	}
	if commits > last {
		return last, nil
	}
	hole, err := l.unfinishedAt(ctx)
	switch {
	case err != nil, hole < 0:
		return last, err
	case hole == 0:
		return 0, errUnfinished
	}
	return hole - 1, nil
}

// At returns the state at a version that is known to have existed. If vacuum has removed its
// commit, the error is ErrExpired.
func (l *Log) At(ctx context.Context, version int64) (*State, error) {
	for {
		start := l.start.Load()
		if version < start {
			return nil, Trimmed(version, start)
		}
		s, err := l.replayTo(ctx, start, version)
		if !MayBeTrimmed(err) {
			return s, err
		}
		// What is missing may lie before a start that the handle had not heard of.
		now, startErr := l.Start(ctx)
		if startErr != nil || now == start {
			return nil, cmp.Or(startErr, err)
		}
	}
}

func (l *Log) replayTo(ctx context.Context, start, version int64) (*State, error) {
	s, err := l.checkpointAtOrBefore(ctx, start, version)
	if err != nil {
		return nil, err
	}
	for c, err := range l.Commits(ctx, s.Head.Version+1, version) {
		if err != nil {
			return nil, err
		}
		s, err = s.Apply(c)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Refresh returns the newest state, given an earlier one: s itself if nothing
// was committed since. Beside the error for a damaged or missing commit, it
// returns the state before that commit.
func (l *Log) Refresh(ctx context.Context, s *State) (*State, error) {
	head := s.Head.Version
	// Reading the head again shows a table that was deleted, into whose empty
	// folder the next commit would otherwise go unnoticed.
	probes := fetch(ctx, head, 1+endOfLog, l.ReadInfo)
	var exists [1 + endOfLog]bool
	for i, p := range probes {
		exists[i] = !errors.Is(p.err, fs.ErrNotExist)
		// Damage after the head is left to follow, which applies the commits before it.
		damagedLater := i > 0 && errors.Is(p.err, ErrCorrupt)
		if exists[i] && p.err != nil && !damagedLater {
			return nil, p.err
		}
	}
	switch {
	case !exists[0]:
		return l.rejoin(ctx, s, fmt.Errorf("%w: %s is missing", ErrReplaced, CommitName(head)))
	case probes[0].value.ID != s.Head.ID:
		return l.rejoin(ctx, s, ErrReplaced)
	case !slices.Contains(exists[1:], true):
		return s, nil
	}
	next, err := l.follow(ctx, s, 1+endOfLog)
	sure, checkErr := l.stillHolds(ctx, head, s.Head.ID)
	switch {
	case checkErr != nil:
		return nil, checkErr
	case !sure:
		return l.rejoin(ctx, s, ErrReplaced)
	}
	return next, err
}

// rejoin is Refresh for a state whose commit has left the log. If that was not vacuum's doing, it
// returns replaced.
func (l *Log) rejoin(ctx context.Context, s *State, replaced error) (*State, error) {
	newest, err := l.Latest(ctx)
	switch {
	case errors.Is(err, ErrNoTable), errors.Is(err, ErrCorrupt) && l.start.Load() <= s.Head.Version:
		return nil, replaced
	case err != nil:
		return nil, err
	case newest.Metadata.ID != s.Metadata.ID || newest.LogStart() <= s.Head.Version:
		return nil, replaced
	}
	return newest, nil
}

// follow applies the commits after s, reading at least ahead versions at a
// time, until endOfLog in a row are missing and none that it read comes after them.
// With an error it returns how far it came.
func (l *Log) follow(ctx context.Context, s *State, ahead int64) (*State, error) {
	for ahead = max(ahead, endOfLog); ; ahead = min(2*ahead, CheckpointInterval) {
		first := s.Head.Version + 1
		batch := fetch(ctx, first, ahead, l.Read)
		found := len(batch)
		for found > 0 && errors.Is(batch[found-1].err, fs.ErrNotExist) {
			found--
		}
		for i, f := range batch[:found] {
			if errors.Is(f.err, fs.ErrNotExist) {
				// It may have been committed between the two reads.
				f.value, f.err = l.Read(ctx, first+int64(i))
				if errors.Is(f.err, fs.ErrNotExist) {
					return s, l.explainHole(ctx, first+int64(i), gapError(first+int64(i), batch[found-1].err))
				}
			}
			if f.err != nil {
				return s, f.err
			}
			next, err := s.Apply(f.value)
			// A repair may have rebuilt a commit that s was made from, so the log is read anew.
			if f.value.Operation == OperationRepair && f.value.Parent == s.Head.ID {
				next, err = l.At(ctx, f.value.Version)
			}
			if err != nil {
				return s, err
			}
			s = next
		}
		if len(batch)-found >= endOfLog {
			return s, nil
		}
	}
}

// gapError explains a missing version, given the outcome of reading a later
// one. A read that failed does not show that the later one exists.
func gapError(missing int64, later error) error {
	if later != nil && !errors.Is(later, ErrCorrupt) {
		return later
	}
	return errMissing(missing)
}
