package deltalog

import (
	"context"
	"fmt"
	"slices"
)

// Labels stay out of checkpoints, where each would be written again every
// CheckpointInterval commits for days. They are indexed in runs instead: the
// run that ends at a version covers the largest of these spans that divides
// it. So a label is written once a span, however long the log grows.
var labelSpans = [...]int64{
	CheckpointInterval * CheckpointInterval * CheckpointInterval,
	CheckpointInterval * CheckpointInterval,
	CheckpointInterval,
}

// Label is what is indexed of one commit: its label, the prepared load that it names, or both.
type Label struct {
	Name      string `json:"label"`
	Version   int64  `json:"version"`
	Timestamp int64  `json:"timestamp"`
	Clock     int64  `json:"clock,omitempty"`
	Prepared  int64  `json:"prepared,omitempty"`
	// Uncommitted means that the commit prepares or aborts that load. Name is then the load's
	// label, if it has one, and makes no later load a duplicate.
	Uncommitted bool `json:"uncommitted,omitempty"`
}

// Indexed returns the Label of a commit, and false if it has none.
func (i Info) Indexed() (Label, bool) {
	l := Label{Name: i.Label, Version: i.Version, Timestamp: i.Timestamp, Clock: i.Clock, Prepared: i.Prepared.ID}
	if i.Operation == OperationPrepare || i.Operation == OperationAbort {
		l.Name = i.Prepared.Label
		l.Uncommitted = true
	}
	return l, l.Name != "" || l.Prepared != 0
}

// labelRun holds the labels of the versions (Last-Span, Last].
type labelRun struct {
	Checksum  string  `json:"checksum"`
	Last      int64   `json:"last"`
	Span      int64   `json:"span"`
	Timestamp int64   `json:"timestamp"`       // of version Last
	Clock     int64   `json:"clock,omitempty"` // of version Last
	Labels    []Label `json:"labels"`
}

func runName(last int64) string { return fmt.Sprintf("%s%0*d.json", labelDir, versionDigits, last) }

// runSpan returns the span of the run that ends at version, or 0.
func runSpan(version int64) int64 {
	for _, span := range labelSpans {
		if version%span == 0 {
			return span
		}
	}
	return 0
}

// Labels returns, oldest first, the labels of the versions (after, last] that have not expired.
func (l *Log) Labels(ctx context.Context, after, last int64, e Expiry) (labels []Label, err error) {
	if last <= after {
		return nil, nil
	}
	err = l.fromOneStart(ctx, after, func(start int64) error {
		labels, err = l.labelsFrom(ctx, start, after, last, e)
		return err
	})
	return labels, err
}

// labelsFrom is Labels in a log with this start.
func (l *Log) labelsFrom(ctx context.Context, start, after, last int64, e Expiry) ([]Label, error) {
	var parts [][]Label
	// Go back from last, a run at a time, until an old commit is met.
	metOld := false
	for last > max(after, start) && !metOld {
		run, err := l.usableRun(ctx, last, after, e)
		if err != nil {
			return nil, err
		}
		var labels []Label
		if run != nil {
			labels, metOld = run.unexpired(e)
			last -= run.Span
		} else {
			// Read the commits back to where the next run should end.
			end := max(after, start, regularBefore(last))
			labels, metOld, err = l.labelsOfCommits(ctx, end, last, e)
			if err != nil {
				return nil, err
			}
			last = end
		}
		parts = append(parts, labels)
	}
	if last > after && !metOld {
		labels, err := l.labelsOfBase(ctx, start, after, last, e)
		if err != nil {
			return nil, err
		}
		parts = append(parts, labels)
	}
	slices.Reverse(parts)
	return slices.Concat(parts...), nil
}

// labelsOfBase returns the unexpired labels of the versions (after, last], which are at or before the start.
func (l *Log) labelsOfBase(ctx context.Context, start, after, last int64, e Expiry) ([]Label, error) {
	if head, err := l.ReadInfo(ctx, start); err == nil && e.Covers(head) {
		return nil, nil
	} else if err != nil && !IsLost(err) {
		return nil, err
	}
	p, err := l.readPast(ctx, start)
	if err != nil {
		return nil, err
	}
	unexpired := p.Labels[e.CountOld(p.Labels):]
	return slices.DeleteFunc(unexpired, func(l Label) bool { return l.Version <= after || l.Version > last }), nil
}

func (r *labelRun) unexpired(e Expiry) (labels []Label, metOld bool) {
	if old, _ := e.judge(r.Timestamp, r.Clock); old {
		return nil, true
	}
	old := e.CountOld(r.Labels)
	return r.Labels[old:], old > 0
}

// labelsOfCommits returns the unexpired labels of the versions (after, last]. It needs no
// commit that comes before an old one.
func (l *Log) labelsOfCommits(ctx context.Context, after, last int64, e Expiry) (labels []Label, metOld bool, err error) {
	infos := fetch(ctx, after+1, last-after, l.ReadInfo)
	for version := last; version > after; version-- {
		f := infos[version-after-1]
		if IsLost(f.err) {
			next, err := l.ReadInfo(ctx, version+1)
			metOld = err == nil && e.Covers(next)
		} else if f.err == nil {
			metOld = e.Covers(f.value)
		}
		if metOld {
			break
		}
		if f.err != nil {
			return nil, false, mustExist(version, f.err)
		}
		if label, ok := f.value.Indexed(); ok {
			labels = append(labels, label)
		}
	}
	slices.Reverse(labels)
	return labels, metOld, nil
}

// usableRun returns the run that ends at last, or nil if there is no sound one
// that starts at after or later.
func (l *Log) usableRun(ctx context.Context, last, after int64, e Expiry) (*labelRun, error) {
	if span := runSpan(last); span == 0 || last-span < after {
		return nil, nil
	}
	run, err := l.readRun(ctx, last)
	if l.dispensable(ctx, err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// A writer whose clock was far ahead has left out labels that have not expired.
	if _, dated := e.judge(run.Timestamp, run.Clock); !dated {
		return nil, nil
	}
	return run, nil
}

func (l *Log) readRun(ctx context.Context, last int64) (*labelRun, error) {
	return load(ctx, l.store, runName(last), func(data []byte) (*labelRun, error) { return decodeRun(data, last) })
}

func decodeRun(data []byte, last int64) (*labelRun, error) {
	run, err := decodeSealed[labelRun](data)
	if err != nil {
		return nil, err
	}
	if run.Last != last || run.Span != runSpan(last) {
		return nil, fmt.Errorf("it holds the %d versions up to %d", run.Span, run.Last)
	}
	return &run, nil
}

// IndexLabels writes the run that ends at head, whose version must be a
// positive multiple of CheckpointInterval. It leaves out labels that have
// expired. An error leaves the table whole, only its labels slower to read.
func (l *Log) IndexLabels(ctx context.Context, head Info, e Expiry) error {
	run := labelRun{Checksum: blankChecksum, Last: head.Version, Span: runSpan(head.Version), Timestamp: head.Timestamp, Clock: head.Clock}
	var err error
	run.Labels, err = l.Labels(ctx, run.Last-run.Span, run.Last, e)
	if err != nil {
		return err
	}
	return putSealed(ctx, l.store, runName(run.Last), run)
}
