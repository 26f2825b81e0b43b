package deltalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// Derived returns the names of the checkpoints and the runs of labels that a log with this start
// needs up to a version, each kind oldest first. The checkpoint at the start is left to Announce.
func (l *Log) Derived(ctx context.Context, start, last int64) ([]string, error) {
	var names []string
	for _, kind := range [][2]string{{logDir, checkpointSuffix}, {labelDir, commitSuffix}} {
		files, err := l.listVersions(ctx, kind[0], kind[1])
		if err != nil {
			return nil, err
		}
		for _, version := range slices.Sorted(maps.Keys(files)) {
			if version > start && version <= last {
				names = append(names, files[version].Name)
			}
		}
	}
	return names, nil
}

// Derive writes a checkpoint or a run of labels that the log lacks, given its name.
func (l *Log) Derive(ctx context.Context, name string) error {
	if version, ok := parseLogName(name, checkpointSuffix); ok {
		s, err := l.At(ctx, version)
		if err != nil {
			return err
		}
		return l.Checkpoint(ctx, s)
	}
	version, ok := parseLogName(strings.TrimPrefix(name, labelDir), commitSuffix)
	if !ok {
		return fmt.Errorf("%s cannot be derived from the commits", name)
	}
	head, err := l.KnownInfo(ctx, version)
	if err != nil {
		return err
	}
	return l.IndexLabels(ctx, head, Expiry{Now: head.Timestamp})
}

// MissingRuns returns the names of the runs that a search for the unexpired labels would look for in vain.
func (l *Log) MissingRuns(ctx context.Context, start, last int64, e Expiry) ([]string, error) {
	runs, err := l.listVersions(ctx, labelDir, commitSuffix)
	if err != nil {
		return nil, err
	}
	var missing []string
	for end := regularBefore(last + 1); end > start; end -= runSpan(end) {
		info, err := l.KnownInfo(ctx, end)
		if err != nil || e.Covers(info) {
			return missing, err
		}
		if _, ok := runs[end]; !ok {
			missing = append(missing, runName(end))
		}
	}
	return missing, nil
}

// MendPointer makes _last_checkpoint name a checkpoint that exists, and returns the name of the
// file that was at fault, or "". Other engines do not get past a pointer that leads nowhere.
func (l *Log) MendPointer(ctx context.Context, head *State) (string, error) {
	checkpoints, err := l.listVersions(ctx, logDir, checkpointSuffix)
	if err != nil {
		return "", err
	}
	p, err := load(ctx, l.store, pointerName, decodePointer)
	absent := errors.Is(err, fs.ErrNotExist)
	if err != nil && !absent && !errors.Is(err, ErrCorrupt) {
		return "", err
	}
	checkpoint, exists := checkpoints[p.Version]
	switch {
	case absent && len(checkpoints) == 0, err == nil && exists && checkpoint.Size == int64(p.SizeInBytes):
		return "", nil
	case err == nil && !exists && p.Version > head.LogStart() && p.Version <= head.Head.Version:
		return checkpointName(p.Version), l.Derive(ctx, checkpointName(p.Version))
	}
	return pointerName, l.Checkpoint(ctx, head)
}

// Pointed returns the name of the checkpoint that _last_checkpoint names, or "".
func (l *Log) Pointed(ctx context.Context) (string, error) {
	version, err := l.readPointer(ctx)
	if err != nil || version < 0 {
		return "", err
	}
	return checkpointName(version), nil
}
