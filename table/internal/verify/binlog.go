package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// replayedColumns returns the columns that the binlog says enough about to replay. Every version
// is read in the newest schema, so that a row hashes alike on both sides of a change of columns.
func (c *verifier) replayedColumns() []string {
	schema := c.newest.Def.Schema
	if c.newest.Def.Binlog == binlog.After && c.newest.Keyed() {
		return schema.KeyNames()
	}
	return schema.Names()
}

func columnViews(b block.View, n int) []column.View {
	views := make([]column.View, n)
	for i := range views {
		views[i] = b.Column(i)
	}
	return views
}

// checkChanges checks a commit's change files against its counts, and replays them.
func (c *verifier) checkChanges(ctx context.Context, commit *deltalog.Commit) error {
	got := map[binlog.Op]int64{}
	segments := binlog.SegmentOptions{Cache: c.cache, Sizes: map[string]int64{}}
	commit.SegmentSizes(segments.Sizes)
	var errs []error
	for _, f := range commit.Changes {
		if c.newest.LostRecords(f) {
			continue
		}
		c.result.ChangeFiles++
		errs = append(errs, c.replayChangeFile(ctx, f, segments, got))
	}
	if errors.Join(errs...) != nil {
		return errors.Join(slices.DeleteFunc(errs, c.isReported)...)
	}
	if c.newest.LostChanges(commit) {
		return nil
	}
	want := map[binlog.Op]int64{binlog.Insert: 0, binlog.UpdateBefore: 0, binlog.UpdateAfter: 0, binlog.Delete: 0}
	if c.newest.Def.Binlog != binlog.Off {
		want[binlog.Insert] = commit.Counts.Inserted
		want[binlog.UpdateAfter] = commit.Counts.Updated
		want[binlog.Delete] = commit.Counts.Deleted
	}
	if c.newest.Def.Binlog.HasBeforeImages() {
		want[binlog.UpdateBefore] = commit.Counts.Updated
	}
	for op, n := range want {
		if got[op] != n {
			return deltalog.Corruption(deltalog.CommitName(commit.Version), "its change files hold %d %s records, but its counts make it %d", got[op], op, n)
		}
	}
	return nil
}

// isReported reports whether err is that of a segment whose own check has failed already.
func (c *verifier) isReported(err error) bool {
	inFile, ok := errors.AsType[*binlog.FileError](err)
	return ok && c.checked[inFile.Name] != nil
}

// replayChangeFile adds the records of f to c.changed, and to counts by their kind.
func (c *verifier) replayChangeFile(ctx context.Context, f deltalog.ChangeFile, segments binlog.SegmentOptions, counts map[binlog.Op]int64) error {
	if _, isSegment := c.checked[f.Path]; !isSegment {
		file, err := c.openChecked(ctx, f.Path)
		if err != nil {
			return err
		}
		_ = file.Close() // it was only read
	}
	described, err := versions.ChangeFile(ctx, c.log, f, c.newest.Def.Binlog)
	if err != nil {
		return err
	}
	r, err := binlog.OpenWith(ctx, c.store, binlog.File{Name: f.Path, Dropped: described.Dropped}, segments)
	if err != nil {
		return err
	}
	defer r.Close()
	if got := r.Info(); got.Size != f.Size || got.Records != f.Records {
		return deltalog.Corruption(f.Path, "it has %d bytes and %d records, but the log says %d and %d", got.Size, got.Records, f.Size, f.Records)
	}
	for _, name := range r.Segments() {
		if _, ok := segments.Sizes[name]; !ok {
			return deltalog.Corruption(f.Path, "it depends on %s, which its commit neither adds nor removes", name)
		}
	}
	replayed, err := binlog.FileSchema(c.newest.Def.Schema, r.Mode()).Project(c.replayedColumns()...)
	if err != nil {
		return err
	}
	for b, err := range r.Scan(ctx, binlog.ScanOptions{Schema: replayed}) {
		if err != nil {
			return err
		}
		if err := c.checkRowsLieIn(f.Tablet, f.Path, b.Block.View()); err != nil {
			b.Block.Release()
			return err
		}
		for row, h := range hashRows(columnViews(b.Block.View(), replayed.Len()), b.Block.Len()) {
			op := b.Ops[row]
			counts[op]++
			// Without before images only keys are replayed, and an update changes no key.
			switch {
			case op.IsBefore():
				c.changed -= h
			case op == binlog.Insert, r.Mode().HasBeforeImages():
				c.changed += h
			}
		}
		b.Block.Release()
	}
	return nil
}

func (c *verifier) checkBinlogLeadsToNewest(ctx context.Context) error {
	if c.newest.Def.Binlog == binlog.Off {
		return nil
	}
	for _, s := range c.stretches.all {
		if s.from == s.to {
			continue
		}
		from, err := c.digestOf(ctx, s.from)
		if err != nil {
			return err
		}
		to, err := c.digestOf(ctx, s.to)
		if err != nil {
			return err
		}
		if to-from != s.ended-s.began {
			return deltalog.Corruption(deltalog.ChangeDir, "replaying the binlog on version %d does not give the rows of version %d", s.from.Head.Version, s.to.Head.Version)
		}
	}
	return nil
}

// digestOf returns the digest of a version's rows, in the columns that are replayed.
func (c *verifier) digestOf(ctx context.Context, state *deltalog.State) (sum digest, err error) {
	v, err := versions.Decode(state, c.newest)
	if err != nil {
		return 0, err
	}
	names := c.replayedColumns()
	for s := range v.Segments() {
		for b, err := range c.versions.ScanSegment(ctx, c.newest, s, segment.ScanOptions{Columns: names}) {
			if err != nil {
				return 0, err
			}
			for _, h := range hashRows(columnViews(b.View(), len(names)), b.Len()) {
				sum += h
			}
			b.Release()
		}
	}
	return sum, nil
}
