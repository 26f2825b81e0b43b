package table

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// fileSet is a set of the names of segments, vector files and change files.
type fileSet map[string]bool

func (s fileSet) addSegment(path string, vector *deltalog.Vector) {
	s[path] = true
	if name := vector.File(); name != "" {
		s[name] = true
	}
}

func (s fileSet) addVersion(v *versions.Version) {
	for f := range v.Files.All() {
		s.addSegment(f.Path, f.Vector)
	}
}

func (s fileSet) addCommit(c *deltalog.Commit) {
	for _, f := range c.Added {
		s.addSegment(f.Path, f.Vector)
	}
	for _, r := range c.Removed {
		s.addSegment(r.Path, r.Vector)
	}
	for _, f := range c.Changes {
		s[f.Path] = true
	}
}

// keptFiles gathers the files of the versions from some oldest one on, and of the changes between
// them. A file of such a version is still live or was removed since, so the newest version and
// the commits after the oldest name them all. No earlier commit is needed.
type keptFiles struct {
	names fileSet
	upTo  int64 // the last commit that was read
}

func newKeptFiles(oldest int64) *keptFiles { return &keptFiles{names: fileSet{}, upTo: oldest} }

func (k *keptFiles) clone() *keptFiles { return &keptFiles{names: maps.Clone(k.names), upTo: k.upTo} }

// extend reads the commits up to v.
func (k *keptFiles) extend(ctx context.Context, log *deltalog.Log, v *versions.Version) error {
	for c, err := range log.Commits(ctx, k.upTo+1, v.Number()) {
		if err != nil {
			return err
		}
		k.names.addCommit(c)
		k.upTo = c.Version
	}
	return nil
}

// unusedFiles returns the files that no version from m.oldest to v needs, and that no later commit
// can name once m is committed. It adds to kept, which began at m.oldest or before.
func (t *Table) unusedFiles(ctx context.Context, v *versions.Version, m marks, kept *keptFiles) ([]storage.Info, error) {
	if err := kept.extend(ctx, t.log, v); err != nil {
		return nil, err
	}
	needed := kept.names
	needed.addVersion(v)
	for _, pinned := range t.versions.Pinned() {
		needed.addVersion(pinned)
	}

	var unused []storage.Info
	var young []storage.Info // either a running load's, or a dropped version's
	firstStart := v.Head.Timestamp
	for f, err := range t.store.List(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		start, ours := deltalog.StartTime(f.Name)
		switch {
		// A put that was cut short left this in one of the log's folders.
		case storage.IsTemp(f.Name) && strings.HasPrefix(f.Name, "_") && f.ModTime.UnixMilli() < m.cutoff:
			unused = append(unused, f)
		case !ours || needed[f.Name]:
		case slices.ContainsFunc(v.Pending, func(p deltalog.Prepared) bool { return p.Owns(f.Name) }):
		case start < m.cutoff:
			unused = append(unused, f)
		default:
			young = append(young, f)
			firstStart = min(firstStart, start)
		}
	}
	if len(young) > 0 {
		dropped, err := t.droppedFiles(ctx, firstStart, v.LogStart(), m.oldest)
		if err != nil {
			return nil, err
		}
		unused = append(unused, slices.DeleteFunc(young, func(f storage.Info) bool { return !dropped[f.Name] })...)
	}

	lastExpired, err := t.log.LastOld(ctx, v.LogStart(), v.Number(), t.labelExpiry(v))
	if err != nil {
		return nil, err
	}
	obsolete, err := t.log.Obsolete(ctx, v.LogStart(), m.oldest, lastExpired+1)
	return append(unused, obsolete...), err
}

// droppedFiles returns the files that the commits up to version oldest name. It may leave out those
// that were begun before firstStart. A file that only a lost or removed commit named waits for the orphan age.
func (t *Table) droppedFiles(ctx context.Context, firstStart, logStart, oldest int64) (fileSet, error) {
	// No commit's timestamp is below the start of its files, whichever clocks were wrong. So
	// here every timestamp is believed, and that bounds how far back to look.
	before, err := t.log.LastOld(ctx, logStart, oldest, deltalog.Expiry{Now: math.MaxInt64, Since: firstStart})
	if err != nil {
		return nil, err
	}
	dropped := fileSet{}
	for c, err := range t.log.Survivors(ctx, before+1, oldest) {
		if err != nil {
			return nil, err
		}
		dropped.addCommit(c)
	}
	return dropped, nil
}
