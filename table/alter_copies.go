package table

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// copies are the segments that an alter has written again under its new definition. A copy has the
// rows of its source under the same numbers, so it takes whatever deletion vector that has by then.
type copies struct {
	table *Table
	id    uuid.UUID // of the transaction
	named atomic.Int64

	def versions.Definition
	// bySource has each segment that was looked at under def. It is nil for one that fits as it is.
	bySource map[string]*flush.Segment
	written  []string // every file, also those of an earlier def
}

// aimAt sets the definition. It differs from the last only if another alter has committed, and the
// copies so far are then of no use.
func (c *copies) aimAt(def versions.Definition) {
	same := c.bySource != nil && def.Schema.Identical(c.def.Schema) &&
		slices.Equal(def.Indexes, c.def.Indexes) && slices.Equal(def.Blooms, c.def.Blooms)
	if !same {
		c.def = def
		c.bySource = map[string]*flush.Segment{}
	}
}

// unseen returns the segments of v that have yet to be looked at.
func (c *copies) unseen(v *versions.Version) (segments []*versions.Segment) {
	for s := range v.Segments() {
		if _, seen := c.bySource[s.Path]; !seen {
			segments = append(segments, s)
		}
	}
	return segments
}

// backlog measures, in bytes, the work that catchUp would have with v.
func (c *copies) backlog(v *versions.Version) (bytes int64) {
	const costOfAFile = 64 << 10 // to open it, and to sync its copy
	for _, s := range c.unseen(v) {
		bytes += costOfAFile + s.Size
	}
	return bytes
}

// catchUp copies those of v's segments that need it and have no copy yet. After an error it keeps
// the copies that it has finished.
func (c *copies) catchUp(ctx context.Context, v *versions.Version) error {
	sources := c.unseen(v)
	made := make([]*flush.Segment, len(sources))
	done := make([]bool, len(sources))
	// Copying is mostly waiting for the store, and the pool bounds the encoding and its memory.
	atOnce := min(4*runtime.GOMAXPROCS(0), versions.StoreParallelism)
	err := parallel.Each(ctx, len(sources), atOnce, func(ctx context.Context, i int) (err error) {
		made[i], err = c.copyIfUnfit(ctx, sources[i])
		done[i] = err == nil
		return err
	})
	for i, s := range sources {
		if done[i] {
			c.bySource[s.Path] = made[i]
		}
		if made[i] != nil {
			c.written = append(c.written, made[i].Name)
		}
	}
	if err != nil {
		return explainClosedPool(c.table.explain(ctx, v, err))
	}
	return nil
}

// copyIfUnfit returns a durable copy of s, or nil if s can stay.
func (c *copies) copyIfUnfit(ctx context.Context, s *versions.Segment) (*flush.Segment, error) {
	t := c.table
	// This also reads the deletion vector, which the commit would otherwise have to under its lock.
	r, hidden, err := t.versions.OpenSegment(ctx, s)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if schemachange.Between(r.Schema(), c.def.Schema).Clash() == nil && !c.def.LacksIndex(r) {
		return nil, nil
	}
	rewritten, err := t.opts.Pool.Rewrite(ctx, []flush.Segment{s.ToFlush(hidden)}, flush.RewriteOptions{
		Cache: t.cache, Store: t.store, Schema: c.def.Schema, Segment: c.def.CopyOptions(s.Path),
		Name: func(int) string { return deltalog.FileName(deltalog.DataDir, c.id, int(c.named.Add(1)-1)) },
	})
	if err != nil {
		return nil, err
	}
	return &rewritten.Segments[0], nil
}

// replaceIn makes d put each copy in the place of its source. catchUp has succeeded for d.base.
func (c *copies) replaceIn(ctx context.Context, d *draft) error {
	for s := range d.base.Segments() {
		made := c.bySource[s.Path]
		if made == nil {
			continue
		}
		hidden, err := s.HiddenRows(ctx, c.table.log)
		if err != nil {
			return err
		}
		f := versions.FromFlush(*made)
		f.Created = d.Timestamp
		f.Order = s.Order
		if err := d.setStatistics(&f, made.Statistics); err != nil {
			return err
		}
		d.remove(s)
		if err := d.add(f, hidden); err != nil {
			return err
		}
	}
	return nil
}

// removeUnused removes the copies that v does not hold.
func (c *copies) removeUnused(ctx context.Context, v *versions.Version) error {
	ctx, cancel := housekeeping(ctx)
	defer cancel()
	var errs []error
	for _, name := range c.written {
		if v.Segment(name) == nil {
			errs = append(errs, c.table.store.Remove(ctx, name))
		}
	}
	return errors.Join(errs...)
}
