package deltalog

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/storage"
)

// Announce tells all readers, other engines too, that the log starts at a version. A commit must
// have that mark. Once Announce has succeeded, the files of BeforeStart can be removed.
func (l *Log) Announce(ctx context.Context, start int64) error {
	// Other engines need a checkpoint in the log's own folder, and a pointer that does not lead before it.
	pointed, err := l.readPointer(ctx)
	if err != nil {
		return err
	}
	f, err := l.store.Open(ctx, checkpointName(start))
	if err == nil {
		err = f.Close()
	}
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	if missing || pointed < start {
		s, err := l.readBase(ctx, start)
		if err != nil {
			return err
		}
		p, err := l.putCheckpoint(ctx, checkpointName(start), s)
		if err == nil && pointed <= start {
			err = l.point(ctx, p)
		}
		if err != nil {
			return err
		}
	}

	written, err := l.readStart(ctx)
	if err != nil || written >= start {
		return err
	}
	return l.writeStart(ctx, start)
}

// BeforeStart returns the files that a log which starts at a version has no use for, lowest
// version first. They must be removed in that order, one at a time: see start.go.
func (l *Log) BeforeStart(ctx context.Context, start int64) ([]storage.Info, error) {
	type versioned struct {
		storage.Info
		version int64
	}
	var found []versioned
	for _, folder := range []struct {
		dir  string
		last int64
	}{{logDir, start - 1}, {baseDir, start - 1}, {labelDir, start}, {damagedDir, start}} {
		for f, err := range l.store.List(ctx, folder.dir, "") {
			if err != nil {
				return nil, err
			}
			name := strings.TrimPrefix(f.Name, folder.dir)
			version, ok := parseLogName(name, commitSuffix)
			if !ok {
				version, ok = parseLogName(name, checkpointSuffix)
			}
			if !ok {
				continue
			}
			if version > folder.last {
				break // the names sort as their versions do
			}
			found = append(found, versioned{f, version})
		}
	}
	slices.SortStableFunc(found, func(a, b versioned) int { return cmp.Compare(a.version, b.version) })
	files := make([]storage.Info, len(found))
	for i, f := range found {
		files[i] = f.Info
	}
	return files, nil
}
