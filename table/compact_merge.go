package table

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// errInputsGone means that another handle has merged one of the same segments, or an alter
// has rewritten them.
var errInputsGone = errors.New("another compaction came first")

// A compaction is some merges that go into one commit.
type compaction struct {
	table  *Table
	base   *versions.Version // that the merges read
	tx     *transaction
	merges []merge
	named  atomic.Int64 // files so far

	superseding flush.History // that of flush.MergeOptions
}

// A merge is that of one group of segments.
type merge struct {
	inputs []*versions.Segment
	done   *flush.Merged // nil until it is written
}

// mergeGroups merges each group of v's segments, so many at a time, and commits them all but those
// that another compaction has overtaken. It returns the bytes that the commit added.
func (t *Table) mergeGroups(ctx context.Context, v *versions.Version, groups [][]*versions.Segment, atOnce int) (written int64, err error) {
	return t.newCompaction(v, groups).run(ctx, atOnce, t.commit)
}

func (t *Table) newCompaction(v *versions.Version, groups [][]*versions.Segment) *compaction {
	c := &compaction{table: t, base: v, tx: t.begin(OperationCompact, v), merges: make([]merge, len(groups))}
	for i, group := range groups {
		c.merges[i].inputs = group
	}
	c.tx.plan = c.plan
	return c
}

// run does the work of mergeGroups.
func (c *compaction) run(ctx context.Context, atOnce int, commit commitFunc) (written int64, err error) {
	t := c.table
	err = parallel.Each(ctx, len(c.merges), atOnce, func(ctx context.Context, i int) error { return c.write(ctx, &c.merges[i]) })
	var after *versions.Version
	if err == nil {
		after, err = commit(ctx, c.tx)
	}
	if err != nil {
		if c.tx.unsettled == nil {
			err = errors.Join(err, c.removeOutputs(ctx, c.base))
		}
		return 0, err
	}

	if err := c.removeOutputs(ctx, after); err != nil {
		t.opts.Logger.WarnContext(ctx, "a compaction left files for vacuum to remove", "error", err)
	}
	for _, m := range c.merges {
		for _, s := range m.done.Segments {
			if after.Segment(s.Name) != nil {
				written += s.Size
			}
		}
	}
	t.count(func(s *Stats) {
		s.Compactions++
		s.CompactedBytes += written
	})
	return written, nil
}

// write makes the durable outputs of m. An error leaves no file.
func (c *compaction) write(ctx context.Context, m *merge) error {
	t := c.table
	opts := flush.MergeOptions{
		Cache: t.cache, Store: t.store, Schema: c.base.Def.Schema, Horizon: c.base.Horizon, Segment: c.base.Def.SegmentOptions(),
		Name:        func(int) string { return deltalog.FileName(deltalog.DataDir, c.tx.id, int(c.named.Add(1)-1)) },
		Superseding: c.superseding,
	}
	// Without a key, outputs must stand where their inputs stood, and there may be room for only
	// one. The plan has kept such a group within the limits, unless it is one segment.
	if c.base.Keyed() {
		opts.MaxRows = maxSegmentRows
		opts.MaxSize = t.opts.SegmentSize
	}
	inputs, err := c.checkedInputs(ctx, m)
	if err == nil {
		m.done, err = t.opts.Pool.Merge(ctx, inputs, opts)
	}
	if err == nil {
		return nil
	}
	err = t.explain(ctx, c.base, err)
	if errors.Is(err, ErrExpired) {
		return errInputsGone // another handle has merged an input, and vacuumed it too
	}
	return err
}

// checkedInputs describes the inputs of m, once it has seen that each file is the one in the log.
func (c *compaction) checkedInputs(ctx context.Context, m *merge) ([]flush.Segment, error) {
	inputs := make([]flush.Segment, len(m.inputs))
	for i, s := range m.inputs {
		r, hidden, err := c.table.versions.OpenSegment(ctx, s)
		if err != nil {
			return nil, err
		}
		_ = r.Close() // it was only read, and the cache keeps it for the merge
		inputs[i] = s.ToFlush(hidden)
	}
	return inputs, nil
}

// plan is that of the transaction.
func (c *compaction) plan(ctx context.Context, d *draft) error {
	if err := c.tx.checkDue(d.base); err != nil {
		return err
	}
	if overtakenByAlter(c.base, d.base) {
		return errInputsGone
	}
	nextOrder := d.base.NextOrder()
	for i := range c.merges {
		m := &c.merges[i]
		outputs, err := c.outputsOn(ctx, d.base, m)
		if errors.Is(err, flush.ErrConflict) {
			continue
		}
		if err != nil {
			return err
		}
		var places []int64
		for _, then := range m.inputs {
			if now := d.base.Segment(then.Path); now != nil {
				d.remove(now)
				places = append(places, now.Order)
			}
		}

		// The outputs take the places of the inputs. Any more go after all other segments.
		for i, s := range outputs {
			f := versions.FromFlush(s)
			if f.EmptiedBy(s.Deleted) {
				continue
			}
			f.Created = d.Timestamp
			if i < len(places) {
				f.Order = places[i]
			} else {
				f.Order = nextOrder
				nextOrder++
			}
			if err := d.setStatistics(&f, s.Statistics); err != nil {
				return err
			}
			if err := d.add(f, s.Deleted); err != nil {
				return err
			}
		}
	}
	if len(d.Removed) == 0 {
		return errInputsGone
	}
	return nil
}

// outputsOn returns the outputs of m, with the rows hidden that v hides in its inputs. The error is
// flush.ErrConflict if too much of those has left the table.
//
// An input leaves when a load hides its last row, and the merge must survive that, or steady
// updates could starve it. All that input's rows are then hidden in the outputs. This is right even
// if it was another merge that took the input, since a table with a key has no order to keep.
func (c *compaction) outputsOn(ctx context.Context, v *versions.Version, m *merge) ([]flush.Segment, error) {
	var inputs []flush.Segment
	var staying, gone int64 // entries
	restored := v.Txns[deltalog.TxnLastRestore] > c.base.Number()
	for _, then := range m.inputs {
		// The merge has dropped the tombstones of keys that had rows. A restore may have taken such a
		// row away, and count on its tombstone.
		if restored && then.Tombstones > 0 {
			return nil, flush.ErrConflict
		}
		now := v.Segment(then.Path)
		if now == nil {
			// Another merge may have taken it, and then its tombstones or its place would be there twice.
			if then.Tombstones > 0 || !v.Keyed() {
				return nil, flush.ErrConflict
			}
			gone += then.Entries()
			continue
		}
		staying += then.Entries()
		hidden, err := now.HiddenRows(ctx, c.table.log)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, now.ToFlush(hidden))
	}
	// Outputs that are mostly hidden would only have to be written again.
	if gone > staying || len(inputs) == 0 {
		return nil, flush.ErrConflict
	}
	for _, then := range m.inputs {
		if v.Segment(then.Path) == nil {
			inputs = append(inputs, then.ToFlush(segment.FirstRows(uint32(then.Rows))))
		}
	}
	return m.done.Apply(inputs)
}

// removeOutputs removes the files of the merges that v does not hold.
func (c *compaction) removeOutputs(ctx context.Context, v *versions.Version) error {
	ctx, cancel := housekeeping(ctx)
	defer cancel()
	var errs []error
	for _, m := range c.merges {
		if m.done == nil {
			continue
		}
		for _, s := range m.done.Segments {
			if v.Segment(s.Name) == nil {
				errs = append(errs, c.table.store.Remove(ctx, s.Name))
			}
		}
	}
	return errors.Join(errs...)
}
