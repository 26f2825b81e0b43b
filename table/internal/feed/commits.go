package feed

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// commits yields the commits after the feed's position, up to last. Each is
// checked to be the child of the one before, so that a table which is replaced
// meanwhile cannot slip its own commits in.
func (f *Feed) commits(ctx context.Context, last int64) iter.Seq2[*deltalog.Commit, error] {
	return func(yield func(*deltalog.Commit, error) bool) {
		start := f.at
		parent := start
		if start.Partial() {
			parent = Since(start.since)
		}
		for c, err := range f.log.Commits(ctx, start.since+1, last) {
			version := parent.since + 1
			if err == nil && c.Counts.Changed() > 0 && len(c.Changes) == 0 && !c.Unlogged() {
				err = &deltalog.CorruptionError{File: deltalog.CommitName(version), Err: errors.New("it changes rows but names no change file")}
			}
			switch {
			// A netted range has no place to skip to, as any record may depend on the commit.
			case err != nil && f.stage(f.versions.Seen()) == inNet:
				err = faultIn(version, deltalog.CommitName(version), err, nil)
			case err != nil:
				err = faultIn(version, deltalog.CommitName(version), err, new(f.at.moved(atVersion, version, "")))
			// The position is inside this very commit.
			case version == start.reach() && start.anchor != 0:
				err = checkAnchor(start, c.ID)
			case parent.anchor != 0:
				err = checkAnchor(parent, c.Parent)
			// With no id to compare, a refresh shows whether the log is still this table's.
			default:
				_, err = f.refresh(ctx)
				if errors.Is(err, deltalog.ErrCorrupt) {
					err = nil // the damage is in a later commit, and will be met in its turn
				}
			}
			if err == nil {
				err = f.gapAt(c)
			}
			if !yield(c, err) || err != nil {
				return
			}
			parent = parent.moved(atVersion, version, c.ID)
		}
	}
}

// gapAt returns the fault of a commit that a repair has left with no records to read, or nil.
// If only some of its files were given up, the others can be read, but not netted.
func (f *Feed) gapAt(c *deltalog.Commit) error {
	newest := f.versions.Seen()
	if !c.Unlogged() && (f.stage(newest) != inNet || !newest.LostChanges(c)) {
		return nil
	}
	fault := &Fault{Version: c.Version, Err: versions.GivenUp("its changes were")}
	if c.Rebuilt == "" && c.Unlogged() {
		fault.Err = fmt.Errorf("rows were %w: a repair took away %d and brought back %d, with no records", deltalog.ErrLost, c.Counts.Deleted, c.Counts.Inserted)
	}
	// Inside a netted range, a skip would drop records of the versions before this one too.
	if f.at.stage != inNet {
		fault.Skip = new(f.at.moved(atVersion, c.Version, c.ID))
	}
	return fault
}

// fileFault is faultIn for a change file, which a repair may have given up. name is the file that
// was being read for it.
func (f *Feed) fileFault(version int64, file deltalog.ChangeFile, name string, err error, past *Position) *Fault {
	fault := faultIn(version, name, err, past)
	if versions.IsDamage(err) && f.versions.Seen().LostRecords(file) {
		fault.Err = versions.GivenUp("some of its changes were")
		fault.Skip = past
	}
	return fault
}

// changeFile describes one of a version's change files for package binlog. past is that of faultIn.
func (f *Feed) changeFile(ctx context.Context, version int64, file deltalog.ChangeFile, past *Position) (binlog.File, error) {
	described, err := versions.ChangeFile(f.retry.request(ctx), f.log, file, f.versions.Seen().Def.Binlog)
	if err != nil {
		return binlog.File{}, f.fileFault(version, file, file.Vector.File(), err, past)
	}
	return described, nil
}

// newSegmentOptions returns how to read the images that lie in segments, with no size known yet.
func (f *Feed) newSegmentOptions() binlog.SegmentOptions {
	return binlog.SegmentOptions{Cache: f.versions.Cache(), Sizes: map[string]int64{}}
}

// readCommits sends the records of each commit up to last, file after file.
func (f *Feed) readCommits(ctx context.Context, s stage, last int64) error {
	for c, err := range f.commits(ctx, last) {
		if err != nil {
			return err
		}
		if !f.at.Partial() {
			f.at = f.at.moved(s, f.at.since, c.ID)
		}
		if f.at.file > len(c.Changes) {
			return fmt.Errorf("%w: version %d has no change file %d", ErrPosition, c.Version, f.at.file)
		}
		segments := f.newSegmentOptions()
		c.SegmentSizes(segments.Sizes)
		// The commit's last batch moves the position out of the commit, and so ends this loop.
		hasWanted := f.opts.Mode != AppendOnly || c.Counts.Inserted > 0
		for hasWanted && f.at.Partial() && f.at.file < len(c.Changes) {
			if err := f.readChangeFile(ctx, c, segments); err != nil {
				return err
			}
		}
		if err := f.endCommit(ctx, records{commit: c.Info}); err != nil {
			return err
		}
	}
	return nil
}

// readChangeFile sends the rest of the file that the feed is in, and moves past it.
func (f *Feed) readChangeFile(ctx context.Context, c *deltalog.Commit, segments binlog.SegmentOptions) error {
	file := c.Changes[f.at.file]
	next := f.nextWanted(len(c.Changes), func(i int) flush.Tablet { return c.Changes[i].Tablet })
	if !f.wanted(file.Tablet) || file.Dropped && f.opts.Mode == AppendOnly {
		f.at = next
		return nil
	}
	described, err := f.changeFile(ctx, c.Version, file, &next)
	if err != nil {
		return err
	}
	ctx = f.retry.request(ctx)
	r, err := binlog.OpenWith(ctx, f.store, described, segments)
	if err != nil {
		return f.fileFault(c.Version, file, file.Path, err, &next)
	}
	defer r.Close()

	// A reader of inserts leaves the before images unread, and a file without
	// inserts altogether.
	info := r.Info()
	insertsOnly := f.at.stage == inInserts
	total := info.Records
	if insertsOnly {
		if info.Inserted == 0 {
			f.at = next
			return nil
		}
		total = info.Inserted + info.Updated
	}

	opts := binlog.ScanOptions{Schema: f.projection.images, From: f.at.place, AfterOnly: insertsOnly, BatchRows: f.opts.BatchRows, BatchBytes: f.batchBytes()}
	for b, err := range r.Scan(ctx, opts) {
		if err != nil {
			return f.fileFault(c.Version, file, file.Path, err, &next)
		}
		// The position after a file's last record is the start of what follows it, so
		// that the commit's last batch is known to end the commit.
		err := f.emit(ctx, records{Batch: b, commit: c.Info}, func(n int) Position {
			switch place := f.at.place.Advance(b.Ops[:n]); {
			case int64(place.After)+int64(place.Before) < total:
				return f.at.within(f.at.file, place)
			case next.file < len(c.Changes):
				return next
			}
			return f.at.moved(atVersion, c.Version, c.ID)
		})
		if err != nil {
			return err
		}
	}
	if f.at.Partial() {
		f.at = next
	}
	return nil
}
