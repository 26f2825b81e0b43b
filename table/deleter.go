package table

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A deletion is the rows that one segment is to lose. Those that are hidden already do not count.
type deletion struct {
	segment *versions.Segment
	rows    segment.RowSet
	// whole stands for all rows. The segment is then not read, and the commit alone is its change
	// file. Other engines get no cdc action of such a commit: see draft.addChanges.
	whole bool
}

// A deleter hides rows by their numbers, and logs their deletes, for one transaction. That may be
// planned on one version after another, so the deleter keeps each change file for as long as its
// segment is to lose the same rows. It is for one goroutine at a time, and ends with removeUnused.
type deleter struct {
	table  *Table
	id     uuid.UUID // in the names of its files
	memory int64     // that of flush.DeleteOptions
	named  atomic.Int64

	// The change files of the latest result by their segments, and what they were written for.
	logged map[string]loggedRows
	schema *block.Schema
	mode   binlog.Mode

	unused []string // change files of earlier results
}

type loggedRows struct {
	rows   segment.RowSet
	change flush.Change
}

// newDeleter returns a deleter whose files carry id, which has its transaction's start time. Beside a
// load, which numbers its own files, that is a new one: deltalog.NewID(tx.start).
func (t *Table) newDeleter(id uuid.UUID, memory int64) *deleter {
	return &deleter{table: t, id: id, memory: memory}
}

// resultOn returns what a commit on v must record to make these deletions from v's segments, together
// with load. That is zero, or the result of a load that is rebased on v. A row that the load hides is
// the load's to log. draft.addResult takes it from there.
func (x *deleter) resultOn(ctx context.Context, v *versions.Version, load flush.Result, deletions []deletion) (flush.Result, error) {
	if err := v.RequireFormat2("deleting rows other than by their keys"); err != nil {
		return flush.Result{}, err
	}
	wanted, err := x.describe(ctx, load, deletions)
	if err != nil {
		return flush.Result{}, err
	}

	// Take over the change files that are still right.
	canReuse := x.schema != nil && x.schema.Identical(v.Def.Schema) && x.mode == v.Def.Binlog
	logged := map[string]loggedRows{}
	changes := map[string]flush.Change{} // by segment
	reused := flush.Result{Bitmaps: map[string]segment.RowSet{}}
	var fresh []flush.Deletion
	for _, d := range wanted {
		name := d.Segment.Name
		earlier, found := x.logged[name]
		if !canReuse || !found || d.Whole || !earlier.rows.Equal(d.Rows) {
			fresh = append(fresh, d)
			continue
		}
		logged[name] = earlier
		changes[name] = earlier.change
		reused.Bitmaps[name] = d.Segment.Deleted.Union(d.Rows)
		reused.Deleted += int64(d.Rows.Len())
	}

	t := x.table
	written, err := t.opts.Pool.Delete(ctx, fresh, flush.DeleteOptions{
		Cache: t.cache, Store: t.store, Schema: v.Def.Schema, Binlog: v.Def.Binlog, Memory: x.memory,
		Change: segment.Options{Codec: v.Def.Codec},
		Name:   func(int) string { return deltalog.FileName(deltalog.ChangeDir, x.id, int(x.named.Add(1)-1)) },
	})
	if err != nil {
		return flush.Result{}, err
	}
	for i, change := range written.Changes { // each of fresh has one, unless the binlog is off
		changes[fresh[i].Segment.Name] = change
		if change.Dropped == nil {
			logged[fresh[i].Segment.Name] = loggedRows{rows: fresh[i].Rows, change: change}
		}
	}
	x.keepOnly(logged)
	x.schema = v.Def.Schema
	x.mode = v.Def.Binlog

	// The changes are in the order of the deletions, whichever call wrote them.
	deleted := written.With(reused)
	deleted.Changes = nil
	for _, d := range wanted {
		if change, ok := changes[d.Segment.Name]; ok {
			deleted.Changes = append(deleted.Changes, change)
		}
	}
	return load.With(deleted), nil
}

// describe returns those deletions that hide a row, with their segments as the load leaves them.
func (x *deleter) describe(ctx context.Context, load flush.Result, deletions []deletion) ([]flush.Deletion, error) {
	described := make([]flush.Deletion, len(deletions))
	err := parallel.Each(ctx, len(deletions), versions.StoreParallelism, func(ctx context.Context, i int) (err error) {
		d := deletions[i]
		if d.whole {
			d.rows = segment.FirstRows(uint32(d.segment.Rows))
		}
		hidden, loadHides := load.Bitmaps[d.segment.Path]
		if !loadHides {
			hidden, err = d.segment.HiddenRows(ctx, x.table.log)
		}
		// The log can drop only all the rows that the version before had live.
		described[i] = flush.Deletion{Segment: d.segment.ToFlush(hidden), Rows: d.rows.Without(hidden), Whole: d.whole && !loadHides}
		return err
	})
	return slices.DeleteFunc(described, func(d flush.Deletion) bool { return d.Rows.Len() == 0 }), err
}

// keepOnly makes logged the deleter's change files, and notes the others as unused.
func (x *deleter) keepOnly(logged map[string]loggedRows) {
	for name, earlier := range x.logged {
		if logged[name].change.Name != earlier.change.Name {
			x.unused = append(x.unused, earlier.change.Name)
		}
	}
	x.logged = logged
}

// removeUnused removes the deleter's files, but not those of its latest result if the log names
// them or may name them. Any that it cannot remove are left for vacuum.
func (x *deleter) removeUnused(ctx context.Context, mayBeCommitted bool) {
	if !mayBeCommitted {
		x.keepOnly(nil)
	}
	ctx, cancel := housekeeping(ctx)
	defer cancel()
	errs := make([]error, len(x.unused))
	_ = parallel.Each(ctx, len(x.unused), versions.StoreParallelism, func(ctx context.Context, i int) error {
		errs[i] = x.table.store.Remove(ctx, x.unused[i])
		return nil // one that stays must not stop the rest
	})
	x.unused = nil
	if err := errors.Join(errs...); err != nil {
		x.table.opts.Logger.WarnContext(ctx, "a delete left files for vacuum to remove", "error", err)
	}
}
