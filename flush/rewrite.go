package flush

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// RewriteOptions say where [Pool.Rewrite] reads and writes. Cache, Store, Name and Schema are required.
type RewriteOptions struct {
	// Cache opens the segments, and must read from Store.
	Cache *segment.Cache
	Store storage.Files
	// Name returns the name of the rewrite's nth file. It is called by one goroutine at a time, and no
	// name may ever have been used before.
	Name func(n int) string
	// Schema is the one to write: that of the segments, or any later version of it.
	Schema *block.Schema
	// Segment says which indexes and statistics the new segments have, and how to encode the
	// columns that cannot be copied.
	Segment segment.Options
	// DropTombstones leaves out every tombstone.
	DropTombstones bool
}

// Rewritten is a rewrite that is written and has yet to be committed. It is safe for concurrent use.
type Rewritten struct {
	// Segments are durable. There is one for each input, in their order, with its tablet and hidden
	// rows. One that had only tombstones is empty after DropTombstones. The caller removes their files
	// if it does not commit them.
	Segments []Segment

	inputs  []string
	outputs []Segment
}

// Rewrite writes each of some segments again, in a later schema or with other indexes, as
// [segment.Rewrite] does. They may be of any tablets. Rows keep their numbers, so loads may commit
// meanwhile, and [Rewritten.Apply] carries their deletes over. Rewrite borrows segments, and is safe
// for concurrent use. After an error it has removed its files, or says which it could not.
//
// It takes one segment at a time, and uses the pool's workers and budget as [Pool.Merge] does.
func (p *Pool) Rewrite(ctx context.Context, segments []Segment, o RewriteOptions) (*Rewritten, error) {
	if o.Cache == nil || o.Store == nil || o.Name == nil || o.Schema == nil {
		return nil, errors.New("a rewrite needs the options Cache, Store, Name and Schema")
	}
	if err := p.checkOpen(); err != nil {
		return nil, err
	}
	m := p.newMerge(MergeOptions{Cache: o.Cache, Store: o.Store, Name: o.Name, Schema: o.Schema, Segment: o.Segment})
	defer m.account.Close()

	done := new(Rewritten)
	err := sched.Guard(func() error {
		for _, s := range segments {
			output, err := m.rewrite(ctx, s, o.DropTombstones)
			if err != nil {
				return fmt.Errorf("rewriting %s: %w", s.Name, err)
			}
			done.inputs = append(done.inputs, s.Name)
			done.outputs = append(done.outputs, output)
		}
		return m.removeAllBut(ctx, done.outputs)
	})
	if err != nil {
		return nil, errors.Join(err, m.removeAllBut(ctx, nil))
	}
	done.Segments = slices.Clone(done.outputs) // the caller may change them
	return done, nil
}

// rewrite makes the durable successor of one segment.
func (m *merge) rewrite(ctx context.Context, s Segment, dropTombstones bool) (output Segment, _ error) {
	r, err := m.Cache.Open(ctx, s.Name)
	if err != nil {
		return Segment{}, err
	}
	defer r.Close()
	err = m.withinBudget(func(memory int64) error {
		out := &mergeOutputs{merge: m, tablet: s.Tablet, keepsEmpty: true}
		defer out.abort()
		w, err := out.next(ctx)
		if err != nil {
			return err
		}
		opts := segment.RewriteOptions{DropTombstones: dropTombstones, Memory: memory, Reserve: m.reserve, Compute: m.compute}
		if err := segment.Rewrite(ctx, w, r, opts); err != nil {
			return err
		}
		if err := out.finish(); err != nil {
			return err
		}
		output = out.finished[0]
		return nil
	})
	output.Deleted = s.Deleted
	return output, err
}

// Apply returns the segments of the table once the rewrite is committed. segments are those of the
// newest version, or any part of them. Apply borrows them and leaves them unchanged. Each input among
// them gives its place and its hidden rows to its new segment.
//
// stale lists the others: those that loads and merges have added since the rewrite began. They are
// in next as they were, and the caller may rewrite them in turn. The new segment of an input that has
// gone is not in next, and its file is the caller's to remove. Apply does no I/O, and may be called
// again for a later version.
func (r *Rewritten) Apply(segments []Segment) (next, stale []Segment) {
	outputOf := make(map[string]Segment, len(r.inputs))
	for i, name := range r.inputs {
		outputOf[name] = r.outputs[i]
	}
	next = slices.Clone(segments)
	for i, s := range segments {
		output, isInput := outputOf[s.Name]
		if !isInput {
			stale = append(stale, s)
			continue
		}
		output.Deleted = s.Deleted
		next[i] = output
	}
	return next, stale
}
