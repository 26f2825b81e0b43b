package deltalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/internal/parallel"
)

// A backup extends its copy of a log by many commits at once. The versions on the way may lack
// files that the source has vacuumed, so none may be seen until all are there. Hence the first
// new commit is written last. Until then the others lie behind a hole, and a marker says that
// this hole is the log's end and no damage. Only a reader that meets a hole looks for the marker.
const markerName = "_cowseg/backup.json"

type marker struct {
	Hole int64  `json:"version"`
	ID   string `json:"txnId"` // of the commit that will fill the hole
	// Start is set, in the place of ID, if vacuum has removed that commit from the source. The hole
	// then stays, and the new commits appear when the log is announced to start with the first of them.
	Start int64 `json:"start,omitempty"`
}

// copiesAtOnce bounds the commits that are on their way to a backup.
const copiesAtOnce = 16

var errUnfinished = errors.New("a backup into this table is unfinished: run `cowseg backup` again")

// Extend copies the commits from first to last out of source. Readers of l see all of them or
// none. It needs a log that ends just before first, and for which DropUnfinished was called.
func (l *Log) Extend(ctx context.Context, source *Log, first, last int64) error {
	if first == last {
		return l.copyCommit(ctx, source, first)
	}
	info, err := source.KnownInfo(ctx, first)
	if err != nil {
		return err
	}
	data, _ := json.Marshal(marker{Hole: first, ID: info.ID}) // a number and a string cannot fail
	if err := l.store.Put(ctx, markerName, data); err != nil {
		return err
	}
	// The commit next to the hole leads, since that is where a writer would notice them.
	if err := l.copyCommit(ctx, source, first+1); err != nil {
		return err
	}
	err = parallel.Each(ctx, int(last-first-1), copiesAtOnce, func(ctx context.Context, i int) error {
		return l.copyCommit(ctx, source, first+2+int64(i))
	})
	if err != nil {
		return err
	}
	if err := l.copyCommit(ctx, source, first); err != nil {
		return err
	}
	return l.store.Remove(ctx, markerName)
}

// ExtendPastGap is Extend for a log that ends before hole, if the source's starts only after that.
// l must have the base for that start.
func (l *Log) ExtendPastGap(ctx context.Context, source *Log, hole, start, last int64) error {
	data, _ := json.Marshal(marker{Hole: hole, Start: start}) // numbers cannot fail
	if err := l.store.Put(ctx, markerName, data); err != nil {
		return err
	}
	// The file next to the hole leads here too. If that version is in the gap, an empty one does as well.
	if hole > 0 && start > hole+1 {
		if err := l.store.Put(ctx, CommitName(hole+1), nil); err != nil {
			return err
		}
	}
	if err := l.copyCommit(ctx, source, start); err != nil {
		return err
	}
	err := parallel.Each(ctx, int(last-start), copiesAtOnce, func(ctx context.Context, i int) error {
		return l.copyCommit(ctx, source, start+1+int64(i))
	})
	if err != nil {
		return err
	}
	// No put of ours races for the hole, so look whether a writer of the copy has filled it.
	if _, err := l.ReadInfo(ctx, hole); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or(err, ErrConflict)
	}
	if err := l.writeStart(ctx, start); err != nil {
		return err
	}
	return l.store.Remove(ctx, markerName)
}

func (l *Log) copyCommit(ctx context.Context, source *Log, version int64) error {
	var id string
	data, err := load(ctx, source.store, CommitName(version), func(data []byte) ([]byte, error) {
		info, _, err := decodeInfo(data, version)
		id = info.ID
		return data, err
	})
	if err := cmp.Or(source.checkKept(ctx, version), mustExist(version, err)); err != nil {
		return err
	}
	return l.Put(ctx, version, id, data)
}

// unfinishedAt returns the version of the hole that an unfinished Extend has left, or -1.
func (l *Log) unfinishedAt(ctx context.Context) (int64, error) {
	m, err := load(ctx, l.store, markerName, func(data []byte) (m marker, err error) {
		err = json.Unmarshal(data, &m)
		return m, err
	})
	if l.dispensable(ctx, err) {
		return -1, nil
	} else if err != nil {
		return 0, err
	}

	// A marker may have outlived its Extend, so the log must bear it out.
	around := fetch(ctx, m.Hole, 2, l.ReadInfo)
	for _, f := range around {
		if f.err != nil && !errors.Is(f.err, fs.ErrNotExist) && !errors.Is(f.err, ErrCorrupt) {
			return 0, f.err
		}
	}
	isHole := errors.Is(around[0].err, fs.ErrNotExist)
	isFollowed := around[1].err == nil && around[1].value.Parent == m.ID
	if m.Start > 0 {
		written, err := l.readStart(ctx)
		if err != nil {
			return 0, err
		}
		isFollowed = written < m.Start
	}
	if !isHole || !isFollowed {
		return -1, nil
	}
	return m.Hole, nil
}

// explainHole returns nil if a missing version that has later ones is the log's end, and else damage.
func (l *Log) explainHole(ctx context.Context, version int64, damage error) error {
	hole, err := l.unfinishedAt(ctx)
	if err != nil {
		return err
	}
	if hole != version {
		return damage
	}
	l.sawUnfinished.Store(true)
	return nil
}

// CheckFinished refuses a log whose end, when it was last read, was the hole of a backup. A
// commit in that hole would make a part of the log of those behind it.
func (l *Log) CheckFinished(ctx context.Context) error {
	if !l.sawUnfinished.Load() {
		return nil
	}
	hole, err := l.unfinishedAt(ctx)
	if err != nil {
		return err
	}
	if hole >= 0 {
		return fmt.Errorf("%w, or `cowseg repair` to go on from version %d", errUnfinished, hole-1)
	}
	l.sawUnfinished.Store(false)
	return nil
}

// DropUnfinished removes what an unfinished Extend has left, and reports whether there was any.
func (l *Log) DropUnfinished(ctx context.Context) (bool, error) {
	hole, err := l.unfinishedAt(ctx)
	if err != nil || hole < 0 {
		return false, err
	}
	commits, err := l.listVersions(ctx, logDir, commitSuffix)
	if err != nil {
		return false, err
	}
	// The commit next to the hole goes last, since it bears the marker out.
	for _, version := range slices.Backward(slices.Sorted(maps.Keys(commits))) {
		if version < hole {
			break
		}
		if err := l.store.Remove(ctx, CommitName(version)); err != nil {
			return false, err
		}
	}
	return true, l.store.Remove(ctx, markerName)
}
