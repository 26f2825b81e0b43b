package repair

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/filestats"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// unplaced is the Order of a segment for which the sequel gives none.
const unplaced = -1

// rebuildFiles works out the live segments after the commit, and gives it the actions that lead there.
func (in *standIn) rebuildFiles(ctx context.Context) error {
	in.files = map[string]*deltalog.File{}
	in.known = map[string]bool{}
	for f := range in.before.Files.All() {
		in.files[f.Path] = f
	}
	for _, name := range in.own {
		if strings.HasPrefix(name, deltalog.DataDir) {
			if err := in.adopt(ctx, name); err != nil {
				return err
			}
		}
	}
	if err := in.replaceSources(ctx); err != nil {
		return err
	}
	merged, err := in.wasCompaction(ctx)
	if err != nil {
		return err
	}
	if merged && in.Operation != deltalog.OperationAlter {
		in.Operation = deltalog.OperationCompact
	}
	addedLater, sizeless := in.followSequel()

	if in.end != nil {
		// What the sequel left alone was then as it is in the checkpoint.
		maps.DeleteFunc(in.files, func(path string, _ *deltalog.File) bool { return !in.known[path] })
		for f := range in.end.Files.All() {
			if !in.known[f.Path] && addedLater[f.Path] == nil {
				in.files[f.Path] = f
			}
		}
	} else if err := in.rebuildRows(ctx, addedLater); err != nil {
		return err
	}
	in.place()
	in.inferRows(sizeless)
	in.takeDifference()
	return nil
}

// adopt adds one of the commit's own segments, as its footer describes it.
func (in *standIn) adopt(ctx context.Context, name string) error {
	err := in.withReader(ctx, name, func(r *segment.Reader) (err error) {
		f := versions.FromInfo(name, r.Info())
		f.Created = in.Timestamp
		f.Order = unplaced
		f.Tablet, err = in.def.TabletOf(ctx, r)
		if err == nil && in.format != deltalog.Format1 && f.Rows > 0 {
			f.Statistics, err = filestats.Encode(in.def.Schema, r.Statistics(in.def.SegmentOptions().Statistics...))
		}
		if err == nil {
			in.files[name] = &f
		}
		return err
	})
	if versions.IsDamage(err) {
		in.noteDamage(name, err, "it was given up, with rows that nothing records")
		return nil
	}
	return err
}

// followSequel gives each segment that a later commit names the vector that it had until then.
// It returns the segments that later commits added, each as it was last added, and those of
// which the log has only a removal and the store nothing.
func (in *standIn) followSequel() (addedLater map[string]*deltalog.File, sizeless map[string]bool) {
	addedLater = map[string]*deltalog.File{}
	sizeless = map[string]bool{}
	for _, c := range in.later {
		added := map[string]*deltalog.File{}
		for _, f := range c.Added {
			added[f.Path] = f
		}
		for _, r := range c.Removed {
			if in.known[r.Path] || addedLater[r.Path] != nil {
				continue
			}
			f := deltalog.File{Path: r.Path, Size: r.Size, Created: in.Timestamp, Order: unplaced}
			switch live := in.files[r.Path]; {
			case added[r.Path] != nil && (live == nil || live.Order == unplaced):
				f = *added[r.Path]
			case live != nil:
				f = *live
			default:
				sizeless[r.Path] = true
			}
			f.Vector = r.Vector
			in.settle(f)
		}
		for _, f := range c.Added {
			// An upgrade adds a live segment again with no removal.
			upgraded := c.Protocol != nil && c.Protocol.Format() != in.format
			if upgraded && !in.known[f.Path] && addedLater[f.Path] == nil {
				in.settle(*f)
			}
			addedLater[f.Path] = f
		}
	}
	return addedLater, sizeless
}

// settle records a segment as the sequel says that it was.
func (in *standIn) settle(f deltalog.File) {
	if in.format == deltalog.Format1 {
		f.Statistics = ""
	}
	in.files[f.Path] = &f
	in.known[f.Path] = true
}

// place gives an Order to the segments that lack one: the first that is free, as a load would.
func (in *standIn) place() {
	// A later commit may take the place of a segment that has left by then. Both maps hold
	// positions in in.later, and a place that is taken already has -1.
	takenAt := map[int64]int{}
	leavesAt := map[string]int{}
	for i, c := range slices.Backward(in.later) {
		for _, f := range c.Added {
			takenAt[f.Order] = i
		}
		for _, r := range c.Removed {
			leavesAt[r.Path] = i
		}
	}
	for _, f := range in.files {
		takenAt[f.Order] = -1
	}
	isFree := func(order int64, path string) bool {
		taken, isTaken := takenAt[order]
		leaves, isLeaving := leavesAt[path]
		return !isTaken || isLeaving && leaves <= taken
	}

	next := in.before.NextOrder()
	for _, path := range slices.Sorted(maps.Keys(in.files)) {
		if f := in.files[path]; f.Order == unplaced {
			for !isFree(next, path) {
				next++
			}
			f.Order = next
			next++
		}
	}
}

// inferRows gives rows to the segments that were vacuumed and that no sound commit describes, so
// that the counts of the commits which remove them add up.
func (in *standIn) inferRows(sizeless map[string]bool) {
	for path := range sizeless {
		in.files[path].Rows = in.files[path].Hidden()
	}
	live := maps.Clone(in.files)
	for _, c := range in.later {
		unexplained := c.Counts.Deleted - c.Counts.Inserted
		var unknown *deltalog.File
		for _, r := range c.Removed {
			unexplained -= live[r.Path].LiveRows()
			if sizeless[r.Path] {
				unknown = live[r.Path]
			}
		}
		for _, f := range c.Added {
			unexplained += f.LiveRows()
			live[f.Path] = f
		}
		if unknown != nil {
			unknown.Rows += max(0, unexplained)
		}
	}
}

// takeDifference gives the commit the actions and the counts that lead from before to in.files.
func (in *standIn) takeDifference() {
	var gained, lost int64
	for old := range in.before.Files.All() {
		f := in.files[old.Path]
		if f != nil && f.Vector.Equal(old.Vector) {
			// An upgrade gives a segment statistics, and nothing else.
			if f.Statistics != old.Statistics {
				in.Added = append(in.Added, f)
			}
			continue
		}
		in.Removed = append(in.Removed, old.Removal())
		lost += old.LiveRows()
		if f != nil {
			in.Added = append(in.Added, f)
			lost -= f.LiveRows()
		}
	}
	for _, path := range slices.Sorted(maps.Keys(in.files)) {
		if in.before.Files.Find(path) == nil {
			in.Added = append(in.Added, in.files[path])
			gained += in.files[path].LiveRows()
		}
	}
	onlyMoves := in.Operation == deltalog.OperationCompact || in.Operation == deltalog.OperationAlter
	if !onlyMoves || gained != lost {
		in.Counts = deltalog.Counts{Inserted: gained + max(0, -lost), Deleted: max(0, lost)}
	}
}

// isMissing reports whether the store lacks a file.
func (e *examiner) isMissing(ctx context.Context, name string) (bool, error) {
	f, err := e.store.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, f.Close()
}
