package table

import (
	"context"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A replacer completes a commit that says what the whole table is: a replace or a restore. It deletes
// the rows that are not kept, and takes away the old tombstones. No vector can hide one of those, so
// their segment leaves the table, and the rows that are kept of it are copied.
//
// Like its deleter, it is planned on one version after another and keeps the files that are still
// right. It is for one goroutine at a time, and ends with removeUnused.
type replacer struct {
	table   *Table
	deleter *deleter
	// keepsTombstones, unless nil, says which segments keep their tombstones.
	keepsTombstones func(*versions.Segment) bool

	copies map[string]keptCopy // of the latest replacement, by the paths of their sources
	unused []string            // earlier copies
}

// A keptCopy is a new segment with the kept rows of one that has tombstones.
type keptCopy struct {
	flush.Segment
	rows   segment.RowSet // of the source
	schema *block.Schema
}

// A replacement is what a replace or a restore must commit on one version.
type replacement struct {
	flush.Result
	leaving []*versions.Segment // with their tombstones
	copies  map[string]keptCopy // of those that have kept rows
}

// firstReplacerFile is a number that the files of no load reach. A replacer's files have the id of the
// load's, since that is how a repair finds all those of a lost commit.
const firstReplacerFile = 1_000_000_000

func (t *Table) newReplacer(tx *transaction) *replacer {
	r := &replacer{table: t, deleter: t.newDeleter(tx.id, 0)}
	r.deleter.named.Store(firstReplacerFile)
	return r
}

// replacementOn returns the commit after which the table has only the rows that load writes and those
// in its Kept. The load is rebased on v.
func (r *replacer) replacementOn(ctx context.Context, v *versions.Version, load flush.Result) (replacement, error) {
	var leaving, copied []*versions.Segment
	for s := range v.Segments() {
		if s.Tombstones == 0 || r.keepsTombstones != nil && r.keepsTombstones(s) {
			continue
		}
		leaving = append(leaving, s)
		if load.Kept[s.Path].Len() > 0 {
			copied = append(copied, s)
		}
	}
	if err := r.copyKept(ctx, v, copied, load.Kept); err != nil {
		return replacement{}, err
	}

	// A commit that drops a segment unread has no cdc actions. Other engines would then take an update,
	// or a copied row, for a delete and an insert, and some cannot read it at all. With a key and a full
	// binlog, that must not depend on where the rows happen to lie.
	rowsAfter := load.Inserted + load.Updated
	for _, rows := range load.Kept {
		rowsAfter += int64(rows.Len())
	}
	mayDrop := v.Def.Binlog != binlog.Full || !v.Keyed() || rowsAfter == 0
	var deletions []deletion
	for s := range v.Segments() {
		kept := load.Kept[s.Path]
		if int64(kept.Len()) < s.LiveRows() {
			others := segment.FirstRows(uint32(s.Rows)).Without(kept)
			deletions = append(deletions, deletion{segment: s, rows: others, whole: mayDrop && kept.Len() == 0})
		}
	}
	result, err := r.deleter.resultOn(ctx, v, load, deletions)
	return replacement{Result: result, leaving: leaving, copies: r.copies}, err
}

// copiesAtOnce is as many merges as fit the budget.
const copiesAtOnce = 4

// copyKept makes r.copies those of these segments of v. After an error it has only some of them.
func (r *replacer) copyKept(ctx context.Context, v *versions.Version, sources []*versions.Segment, kept map[string]segment.RowSet) error {
	copies := make([]keptCopy, len(sources))
	for i, s := range sources {
		if earlier, ok := r.copies[s.Path]; ok && earlier.rows.Equal(kept[s.Path]) && earlier.schema.Identical(v.Def.Schema) {
			copies[i] = earlier
			delete(r.copies, s.Path)
		}
	}
	r.giveUpCopies()
	err := parallel.Each(ctx, len(sources), copiesAtOnce, func(ctx context.Context, i int) (err error) {
		if copies[i].Name == "" {
			copies[i], err = r.writeCopy(ctx, v, sources[i], kept[sources[i].Path])
		}
		return err
	})
	r.copies = map[string]keptCopy{}
	for i, c := range copies {
		if c.Name != "" {
			r.copies[sources[i].Path] = c
		}
	}
	return err
}

// writeCopy writes some live rows of s, which are one at least, as a new segment. An error leaves no file.
func (r *replacer) writeCopy(ctx context.Context, v *versions.Version, s *versions.Segment, rows segment.RowSet) (keptCopy, error) {
	t := r.table
	reader, _, err := t.versions.OpenSegment(ctx, s) // which sees that the file is the one in the log
	if err != nil {
		return keptCopy{}, err
	}
	defer reader.Close()
	others := segment.FirstRows(uint32(s.Rows)).Without(rows)
	merged, err := t.opts.Pool.Merge(ctx, []flush.Segment{s.ToFlush(others)}, flush.MergeOptions{
		Cache: t.cache, Store: t.store, Schema: v.Def.Schema, Segment: v.Def.SegmentOptions(), DropTombstones: true,
		Name: func(int) string {
			return deltalog.FileName(deltalog.DataDir, r.deleter.id, int(r.deleter.named.Add(1)-1))
		},
	})
	if err != nil {
		return keptCopy{}, err
	}
	return keptCopy{Segment: merged.Segments[0], rows: rows, schema: v.Def.Schema}, nil
}

// giveUpCopies notes all the copies as unused.
func (r *replacer) giveUpCopies() {
	for _, c := range r.copies {
		r.unused = append(r.unused, c.Name)
	}
	r.copies = nil
}

// removeUnused removes the replacer's files, but not those of its latest replacement if the log names
// them or may name them. Any that it cannot remove are left for vacuum.
func (r *replacer) removeUnused(ctx context.Context, mayBeCommitted bool) {
	if !mayBeCommitted {
		r.giveUpCopies()
	}
	r.deleter.unused = slices.Concat(r.deleter.unused, r.unused)
	r.unused = nil
	r.deleter.removeUnused(ctx, mayBeCommitted)
}

// addReplacement is addResult for a replacement.
func (d *draft) addReplacement(r replacement, linked bool) error {
	for _, s := range r.leaving {
		d.remove(s)
		delete(r.Bitmaps, s.Path) // or addResult would keep it for its tombstones
		c, ok := r.copies[s.Path]
		if !ok {
			continue
		}
		f := versions.FromFlush(c.Segment)
		f.Created = d.Timestamp
		f.Order = s.Order
		if err := d.setStatistics(&f, c.Statistics); err != nil {
			return err
		}
		if err := d.add(f, segment.RowSet{}); err != nil {
			return err
		}
	}
	// The deletes are logged in the table's present mode, which may not be the load's.
	return d.addResult(r.Result, linked || d.base.Def.Binlog == binlog.Linked)
}
