package flush

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// MergeOptions say where [Pool.Merge] reads and writes. Cache, Store, Name and Schema are required.
type MergeOptions struct {
	// Cache opens the segments, and must read from Store.
	Cache *segment.Cache
	Store storage.Files
	// Name returns the name of the merge's nth file. No name may ever have been used before.
	Name func(n int) string
	// Schema and Horizon are the table's. Tombstones below the horizon are dropped.
	Schema  *block.Schema
	Horizon column.Value
	// Superseding, unless nil, is the version that the segments are of. A tombstone is then dropped
	// if its key has a live row anywhere in it, and not only among the segments. See [Uncovers].
	Superseding History
	// DropTombstones leaves out every tombstone, as the commit of a load with [Options.Replace] must.
	DropTombstones bool
	// Segment says how to write the new segments.
	Segment segment.Options
	// A new segment ends at MaxRows, or with the row group that takes it to MaxSize bytes.
	// 0 is no limit. A segment's delete bitmap can grow to one bit for each of its rows.
	MaxRows, MaxSize int64
}

// Merged is a merge that is written and has yet to be committed. It is safe for concurrent use.
type Merged struct {
	// Segments are durable, and take the place of the inputs. There is none if no row and no
	// tombstone was left. The caller removes their files if it does not commit them.
	Segments []Segment

	inputs []Segment
	passes []mergePass // in the order in which they ran
}

// A mergePass is one call of segment.MergeInto.
type mergePass struct {
	inputs, outputs []Segment
	moved           *segment.RowMap
}

const (
	// maxFanIn bounds the files that a merge has open, and the batches of keys that it holds.
	maxFanIn = 32
	// A merge works in a quarter of the budget, so that loads can go on beside a few of them.
	// More than maxMergeMemory would not make it faster.
	mergeBudgetDivisor = 4
	maxMergeMemory     = 256 << 20
	// minMergeMemory is where a merge stops asking for less, from a budget of unknown size.
	minMergeMemory = 16 << 10
)

// Merge writes the live rows and tombstones of some segments of one tablet as new segments: in key
// order, or end to end if the table has no key. Loads may commit meanwhile, and [Merged.Apply]
// carries their deletes over. Merge borrows segments, which may be empty, and is safe for concurrent
// use. After an error it has removed its files, or says which it could not.
//
// It encodes on the pool's workers. For one row group at a time it reserves up to a quarter of the
// budget, and at most 256 MiB. It waits for that in turn with the loads, and holds no reservation
// while it waits. More than 32 segments are merged in several passes, through files that Merge
// removes again. To stop a merge, cancel ctx: closing the pool does not end one that has begun.
func (p *Pool) Merge(ctx context.Context, segments []Segment, o MergeOptions) (_ *Merged, err error) {
	if err := p.checkMerge(segments, o); err != nil {
		return nil, err
	}
	m := p.newMerge(o)
	defer m.account.Close()

	merged := &Merged{inputs: slices.Clone(segments)}
	err = sched.Guard(func() (err error) {
		merged.Segments, err = m.run(ctx, merged.inputs)
		return err
	})
	if err == nil {
		err = m.removeAllBut(ctx, merged.Segments)
	}
	if err != nil {
		return nil, errors.Join(err, m.removeAllBut(ctx, nil))
	}
	merged.Segments = slices.Clone(merged.Segments) // the caller may change them
	merged.passes = m.passes
	return merged, nil
}

func (p *Pool) checkMerge(segments []Segment, o MergeOptions) error {
	if o.Cache == nil || o.Store == nil || o.Name == nil || o.Schema == nil {
		return errors.New("a merge needs the options Cache, Store, Name and Schema")
	}
	seen := make(map[string]bool, len(segments))
	for _, s := range segments {
		if s.Tablet != segments[0].Tablet {
			return fmt.Errorf("a merge stays within one tablet, but %s is of %v and %s of %v", segments[0].Name, segments[0].Tablet, s.Name, s.Tablet)
		}
		if seen[s.Name] {
			return fmt.Errorf("a merge was given %s twice", s.Name)
		}
		seen[s.Name] = true
	}
	return p.checkOpen()
}

func (p *Pool) checkOpen() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return errors.Join(errors.New("the pool is closed"), ErrClosed)
	}
	return nil
}

// A merge is one call of Pool.Merge or Pool.Rewrite.
type merge struct {
	MergeOptions
	pool    *Pool
	lane    *sched.Lane
	account *sched.Account
	memory  int64

	named  int
	made   []string // the files that are, or may be, in the store
	passes []mergePass
}

// newMerge returns a merge whose account the caller closes.
func (p *Pool) newMerge(o MergeOptions) *merge {
	return &merge{
		MergeOptions: o, pool: p, lane: p.workers.NewLane(),
		account: p.memory.Open(p.meter.Child(), func() int64 { return 0 }), // it has no idle memory to shed
		memory:  max(min(p.memory.Size()/mergeBudgetDivisor, maxMergeMemory), 1),
	}
}

func (m *merge) run(ctx context.Context, inputs []Segment) ([]Segment, error) {
	// Neighbours are merged first, so that a table without a key keeps its order.
	for len(inputs) > maxFanIn {
		var fewer []Segment
		for some := range slices.Chunk(inputs, maxFanIn) {
			outputs, err := m.pass(ctx, some, segment.MergeOptions{})
			if err != nil {
				return nil, err
			}
			fewer = append(fewer, outputs...)
		}
		if err := m.removeAllBut(ctx, fewer); err != nil {
			return nil, err
		}
		inputs = fewer
	}
	if len(inputs) == 0 {
		return nil, nil
	}
	return m.pass(ctx, inputs, segment.MergeOptions{MaxRows: m.MaxRows, MaxSize: m.MaxSize})
}

// pass merges up to maxFanIn segments into outputs of the limits in opts.
func (m *merge) pass(ctx context.Context, inputs []Segment, opts segment.MergeOptions) ([]Segment, error) {
	opened := make([]segment.MergeInput, len(inputs))
	for i, s := range inputs {
		r, err := m.Cache.Open(ctx, s.Name)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		superseded, err := m.supersededOf(ctx, s)
		if err != nil {
			return nil, err
		}
		opened[i] = segment.MergeInput{Reader: r, Deleted: s.Deleted, DeletedTombstones: superseded}
	}
	opts.Horizon = m.Horizon
	opts.Workers = m.pool.workers.Count()
	opts.Reserve = m.reserve
	opts.Compute = m.compute
	var done mergePass
	err := m.withinBudget(func(memory int64) (err error) {
		opts.Memory = memory
		done, err = m.write(ctx, inputs[0].Tablet, opened, opts)
		return err
	})
	if err != nil {
		return nil, err
	}
	done.inputs = inputs
	m.passes = append(m.passes, done)
	return done.outputs, nil
}

// withinBudget calls work with the memory that it may use. A budget that does not tell its size
// shows it only by refusing, and work is then called again with less.
func (m *merge) withinBudget(work func(memory int64) error) error {
	for {
		err := work(m.memory)
		if !errors.Is(err, errRefused) || m.pool.memory.Size() != math.MaxInt64 || m.memory <= minMergeMemory {
			return err
		}
		m.memory /= 2
	}
}

// compute is that of segment.MergeOptions.
func (m *merge) compute(ctx context.Context, encode func() error) error {
	return m.lane.Run(ctx, 0, func(*sched.Task) error { return encode() })
}

var errRefused = errors.New("the budget refused memory for a merge")

// reserve is that of segment.MergeOptions. The merge holds no other memory and no worker while it
// waits, and waits for no memory until it has released this.
func (m *merge) reserve(ctx context.Context, bytes int64) (release func(), _ error) {
	err := m.account.Reserve(ctx, bytes)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", errRefused, err)
	}
	if err != nil {
		return nil, err
	}
	return m.account.NewRoom(sched.RoomSize{Held: bytes, Fixed: bytes}).Close, nil
}
