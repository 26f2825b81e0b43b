package deltalog

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
)

// A Mended is a file of the log's base that a repair has written anew.
type Mended struct {
	Name    string
	Problem error
	Outcome string
}

// FindStart returns the start of a log that may be damaged anywhere.
func (l *Log) FindStart(ctx context.Context) (int64, error) {
	// If the newest version can be read, the handle learns its mark.
	_, err := l.Latest(ctx)
	if err != nil && !IsLost(err) && !errors.Is(err, ErrNoTable) {
		return 0, err
	}
	start, startErr := l.Start(ctx)
	if err == nil || startErr != nil {
		return start, startErr
	}
	// Otherwise a base shows the start. But a vacuum may have written one and never used it.
	if _, err := l.ReadInfo(ctx, start); !errors.Is(err, fs.ErrNotExist) {
		return start, nil
	}
	lowest, err := l.lowestBase(ctx)
	return l.noteStart(lowest), err
}

// lowestBase returns the lowest version that has a base, or 0.
func (l *Log) lowestBase(ctx context.Context) (int64, error) {
	bases, err := l.listVersions(ctx, baseDir, checkpointSuffix)
	if len(bases) == 0 {
		return 0, err
	}
	return slices.Min(slices.Collect(maps.Keys(bases))), nil
}

// MendBase returns the state at the start of a trimmed log. It writes anew, from the others,
// the files of the start that are missing or damaged.
func (l *Log) MendBase(ctx context.Context, start int64) (*State, []Mended, error) {
	s, err := l.readBase(ctx, start)
	if err != nil {
		return nil, nil, err
	}
	var mended []Mended
	mend := func(name string, problem error, outcome string, write func() error) error {
		if !IsLost(problem) {
			return problem
		}
		mended = append(mended, Mended{Name: name, Problem: problem, Outcome: outcome})
		return write()
	}

	// Nobody applies the commit at the start, so it can do without its actions.
	_, problem := l.Read(ctx, start)
	err = mend(CommitName(start), problem, "its rows were rebuilt exactly, from a checkpoint", func() error {
		return l.Replace(ctx, &Commit{Info: s.Head}, s.Format())
	})
	if err != nil {
		return nil, nil, err
	}
	_, problem = l.readPast(ctx, start)
	name := baseName(start, commitSuffix)
	err = mend(name, problem, "the labels and prepared loads of the removed commits are forgotten: a resend would be applied twice", func() error {
		return putSealed(ctx, l.store, name, past{Checksum: blankChecksum, Head: s.Head})
	})
	if err != nil {
		return nil, nil, err
	}

	// A vacuum that has removed no commit yet may not have come to announce the start.
	_, err = l.ReadInfo(ctx, start-1)
	if err != nil && !IsLost(err) {
		return nil, nil, err
	}
	announced := err != nil
	copies := []string{baseName(start, checkpointSuffix)}
	if announced {
		copies = append(copies, checkpointName(start))
	}
	for _, name := range copies {
		_, problem := l.readCheckpointIn(ctx, name, s.Head)
		err := mend(name, problem, "it was rebuilt from its other copy", func() error {
			_, err := l.putCheckpoint(ctx, name, s)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	_, problem = load(ctx, l.store, startName, decodeSealed[startFile])
	if announced || !errors.Is(problem, fs.ErrNotExist) {
		err = mend(startName, problem, "it was written anew", func() error { return l.writeStart(ctx, start) })
	}
	return s, mended, err
}

// auditBase returns what is wrong with the files of the base, whose state is s.
func (l *Log) auditBase(ctx context.Context, s *State) (problems []error, err error) {
	start := s.Head.Version
	name := baseName(start, checkpointSuffix)
	_, copyErr := l.readCheckpointIn(ctx, name, s.Head)
	if errors.Is(copyErr, fs.ErrNotExist) {
		copyErr = Corruption(name, "the file is missing")
	}
	_, pastErr := l.readPast(ctx, start)
	_, startErr := load(ctx, l.store, startName, decodeSealed[startFile])
	for _, err := range []error{copyErr, pastErr, startErr} {
		if errors.Is(err, ErrCorrupt) {
			problems = append(problems, err)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return problems, nil
}
