package deltalog

import (
	"context"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/storage"
)

// Obsolete returns the checkpoints that no version from oldest on starts
// from, and the runs of labels that a longer run covers or that end before
// version firstLabel. The checkpoint at the log's start is not among them.
func (l *Log) Obsolete(ctx context.Context, start, oldest, firstLabel int64) ([]storage.Info, error) {
	checkpoints, err := l.listVersions(ctx, logDir, checkpointSuffix)
	if err != nil {
		return nil, err
	}
	runs, err := l.listVersions(ctx, labelDir, commitSuffix)
	if err != nil {
		return nil, err
	}
	pointed, err := l.readPointer(ctx)
	if err != nil {
		return nil, err
	}

	// A reader of the oldest version starts at the last regular checkpoint up to it.
	var base int64
	for v := range checkpoints {
		if v <= oldest && v%CheckpointInterval == 0 {
			base = max(base, v)
		}
	}
	var out []storage.Info
	for v, info := range checkpoints {
		if v < oldest && v != base && v != pointed && v != start {
			out = append(out, info)
		}
	}
	for v, info := range runs {
		covered := slices.ContainsFunc(labelSpans[:], func(span int64) bool {
			end := (v + span - 1) / span * span // of the run of this span that has v
			_, exists := runs[end]
			return exists && end != v
		})
		if covered || v < firstLabel {
			out = append(out, info)
		}
	}
	return out, nil
}

// listVersions returns the files in dir that are named for a version and have this suffix.
func (l *Log) listVersions(ctx context.Context, dir, suffix string) (map[int64]storage.Info, error) {
	out := map[int64]storage.Info{}
	for info, err := range l.store.List(ctx, dir, "") {
		if err != nil {
			return nil, err
		}
		if v, ok := parseLogName(strings.TrimPrefix(info.Name, dir), suffix); ok {
			out[v] = info
		}
	}
	return out, nil
}
