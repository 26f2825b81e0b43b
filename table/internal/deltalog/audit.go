package deltalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
)

// Audit replays every commit from the log's start to last, trusting no checkpoint
// but the base, and calls visit with each and the state after it. It returns what is wrong
// with the checkpoints and runs of labels on the way, and the error that
// stopped it.
func (l *Log) Audit(ctx context.Context, start, last int64, visit func(*Commit, *State) error) (problems []error, err error) {
	checkpoints, err := l.listVersions(ctx, logDir, checkpointSuffix)
	if err != nil {
		return nil, err
	}
	s := Empty()
	if start > 0 {
		s, err = l.readBase(ctx, start)
		if err != nil {
			return nil, err
		}
		problems, err = l.auditBase(ctx, s)
		if err != nil {
			return nil, err
		}
	}
	var labels []Label // since the end of the last run of the longest span
	for c, err := range l.Commits(ctx, start, last) {
		if err != nil {
			return problems, err
		}
		inBase := c.Version == s.Head.Version
		if !inBase {
			s, err = s.Apply(c)
			if err != nil {
				return problems, err
			}
		}
		if label, ok := c.Indexed(); ok && !inBase {
			labels = append(labels, label)
		}
		var found []error
		if _, ok := checkpoints[c.Version]; ok {
			found = append(found, l.auditCheckpoint(ctx, s))
		}
		if span := runSpan(c.Version); span > 0 && !inBase {
			found = append(found, l.auditRun(ctx, start, c.Version, labels))
			if span == labelSpans[0] {
				labels = nil
			}
		}
		// A derived file may be absent, and a damaged one does not stop the audit.
		for _, err := range found {
			if errors.Is(err, ErrCorrupt) {
				problems = append(problems, fmt.Errorf("%w (the file can be removed without loss)", err))
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return problems, err
			}
		}
		if err := visit(c, s); err != nil {
			return problems, err
		}
	}
	return problems, nil
}

var errDiffers = errors.New("it differs from the commits")

func (l *Log) auditCheckpoint(ctx context.Context, want *State) error {
	got, err := l.readCheckpoint(ctx, want.Head)
	if got != nil && !got.Equal(want) {
		return &CorruptionError{File: checkpointName(want.Head.Version), Err: errDiffers}
	}
	return err
}

// Equal reports whether two states are the same in all that the log stores.
func (s *State) Equal(t *State) bool {
	return s.Head == t.Head && reflect.DeepEqual(s.Protocol, t.Protocol) && maps.Equal(s.Txns, t.Txns) &&
		slices.Equal(s.Pending, t.Pending) &&
		s.Metadata.ID == t.Metadata.ID && s.Metadata.SchemaString == t.Metadata.SchemaString &&
		maps.Equal(s.Metadata.Configuration, t.Metadata.Configuration) &&
		slices.EqualFunc(slices.Collect(s.Files.All()), slices.Collect(t.Files.All()), func(a, b *File) bool { return reflect.DeepEqual(a, b) })
}

// auditRun checks that a run holds the newest of labels: older ones may have expired, and
// those up to the log's start have no commit to be compared with.
func (l *Log) auditRun(ctx context.Context, start, last int64, labels []Label) error {
	run, err := l.readRun(ctx, last)
	if err != nil {
		return err
	}
	run.Labels = slices.DeleteFunc(run.Labels, func(l Label) bool { return l.Version <= start })
	same := func(indexed, committed Label) bool {
		// The first release copies no Clock into a run, which only makes a label last longer.
		indexed.Clock = cmp.Or(indexed.Clock, committed.Clock)
		return indexed == committed
	}
	if len(run.Labels) > len(labels) || !slices.EqualFunc(run.Labels, labels[len(labels)-len(run.Labels):], same) {
		return &CorruptionError{File: runName(last), Err: errDiffers}
	}
	return nil
}
