package deltalog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// The base of a trimmed log takes the place of the commits up to its start. It is two files: a
// copy of the start's checkpoint, and the past, which is what no checkpoint holds. They have a folder
// of their own, where a vacuum that began earlier does not take them for old checkpoints.
const baseDir = "_cowseg/base/"

// idsKept is how many commits a writer can stall across and still learn its outcome from their ids.
const idsKept = 4096

func baseName(version int64, suffix string) string {
	return fmt.Sprintf("%s%0*d%s", baseDir, versionDigits, version, suffix)
}

// past is what is remembered of the commits up to the log's start.
type past struct {
	Checksum string   `json:"checksum"`
	Head     Info     `json:"head"`     // the commit at the start
	IDs      []string `json:"txnIds"`   // of the last commits before it, in order; "" for one that was lost
	Labels   []Label  `json:"labels"`   // that had not expired, oldest first
	Prepared []Info   `json:"prepared"` // the commits of those labels that name a prepared load
}

// idOf returns the id of a commit before the start, or "" if it is forgotten.
func (p *past) idOf(version int64) string {
	at := int64(len(p.IDs)) - (p.Head.Version - version)
	if at < 0 || at >= int64(len(p.IDs)) {
		return ""
	}
	return p.IDs[at]
}

func (l *Log) readPast(ctx context.Context, start int64) (*past, error) {
	name := baseName(start, commitSuffix)
	p, err := load(ctx, l.store, name, decodeSealed[past])
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, Corruption(name, "the file is missing")
	case err != nil:
		return nil, err
	case p.Head.Version != start:
		return nil, Corruption(name, "it holds version %d", p.Head.Version)
	}
	return &p, nil
}

// readBase returns the state at the log's start, from either copy of its checkpoint.
func (l *Log) readBase(ctx context.Context, start int64) (*State, error) {
	head, err := l.ReadInfo(ctx, start)
	if IsLost(err) {
		if p, pastErr := l.readPast(ctx, start); pastErr == nil {
			head = p.Head
			err = nil
		}
	}
	if err != nil {
		return nil, mustExist(start, err)
	}
	for _, name := range []string{baseName(start, checkpointSuffix), checkpointName(start)} {
		s, err := l.readCheckpointIn(ctx, name, head)
		if s != nil {
			return s, s.Protocol.check()
		}
		if err != nil && !l.dispensable(ctx, err) {
			return nil, err
		}
	}
	return nil, Corruption(baseName(start, checkpointSuffix), "the log starts at this checkpoint, and both its copies are missing or damaged")
}

// WriteBase writes what the log needs to start at a version after its present start, from. It
// leaves out the labels that have expired. Nothing reads these files until a commit has that mark.
func (l *Log) WriteBase(ctx context.Context, from, version int64, e Expiry) error {
	s, err := l.At(ctx, version)
	if err != nil {
		return err
	}
	p := past{Checksum: blankChecksum, Head: s.Head}
	earlier := &past{}
	if from > 0 {
		earlier, err = l.readPast(ctx, from)
		if errors.Is(err, ErrCorrupt) {
			earlier = &past{} // if its labels still count, reading them fails below
		} else if err != nil {
			return err
		}
	}

	firstID := max(0, version-idsKept)
	for v := firstID; v < from; v++ {
		p.IDs = append(p.IDs, earlier.idOf(v))
	}
	for c, err := range l.Survivors(ctx, max(firstID, from), version-1) {
		if err != nil {
			return err
		}
		p.IDs = append(p.IDs, c.ID)
	}

	p.Labels, err = l.Labels(ctx, 0, version, e)
	if err != nil {
		return err
	}
	for _, label := range p.Labels {
		if label.Prepared == 0 {
			continue
		}
		info, ok := earlier.preparedIn(label.Version)
		if !ok {
			info, err = l.PreparedInfo(ctx, label.Version)
			if err != nil {
				return err
			}
		}
		p.Prepared = append(p.Prepared, info)
	}
	return l.putBase(ctx, s, &p)
}

func (l *Log) putBase(ctx context.Context, s *State, p *past) error {
	if _, err := l.putCheckpoint(ctx, baseName(s.Head.Version, checkpointSuffix), s); err != nil {
		return err
	}
	p.Checksum = blankChecksum
	return putSealed(ctx, l.store, baseName(s.Head.Version, commitSuffix), *p)
}

// CopyBase gives l the base that source has for a start.
func (l *Log) CopyBase(ctx context.Context, source *Log, start int64) error {
	s, err := source.readBase(ctx, start)
	if err != nil {
		return err
	}
	p, err := source.readPast(ctx, start)
	if err != nil {
		return err
	}
	return l.putBase(ctx, s, p)
}

// RemovedID returns the id of a commit before the log's start, or "" if it is forgotten.
func (l *Log) RemovedID(ctx context.Context, start, version int64) (string, error) {
	p, err := l.readPast(ctx, start)
	if err != nil {
		return "", err
	}
	return p.idOf(version), nil
}

func (p *past) preparedIn(version int64) (Info, bool) {
	at, ok := slices.BinarySearchFunc(p.Prepared, version, func(i Info, version int64) int { return int(i.Version - version) })
	if !ok {
		return Info{}, false
	}
	return p.Prepared[at], true
}

// PreparedInfo is KnownInfo for a commit that names a prepared load, and may have been removed.
// The error is ErrExpired if its label had expired by then.
func (l *Log) PreparedInfo(ctx context.Context, version int64) (info Info, err error) {
	err = l.fromOneStart(ctx, version, func(start int64) error {
		if version >= start {
			info, err = l.KnownInfo(ctx, version)
			return err
		}
		p, err := l.readPast(ctx, start)
		if err != nil {
			return err
		}
		var ok bool
		info, ok = p.preparedIn(version)
		if !ok {
			return Trimmed(version, start)
		}
		return nil
	})
	return info, err
}

// fromOneStart calls read with the log's start, and again if the start has meanwhile moved past
// first, the lowest version that read looks at. It returns the error of the last call.
func (l *Log) fromOneStart(ctx context.Context, first int64, read func(start int64) error) error {
	for start := l.start.Load(); ; {
		err := read(start)
		if err != nil && !MayBeTrimmed(err) {
			return err
		}
		now, startErr := l.Start(ctx)
		if startErr != nil {
			return startErr
		}
		if now == start || now <= first {
			return err
		}
		start = now
	}
}
