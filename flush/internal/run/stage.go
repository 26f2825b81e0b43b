package run

import (
	"sync/atomic"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/internal/blocklist"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/memtable"
)

// The rows of one bucket lie thinly all over a memtable, so gathering them by themselves would
// miss the cache for every value. Instead the rows of many buckets are staged: gathered together,
// a column at a time, in one pass over that column. Each bucket then encodes a slice of that.

const (
	// batchesPerMemtable makes a batch a quarter of its memtable, which is what a flush is
	// charged for its columns.
	batchesPerMemtable = 4
	// leastStagedBytes is the size below which a memtable is in cache anyway.
	leastStagedBytes = 1 << 20
)

// A Divided is a memtable that is sorted into its buckets.
type Divided struct {
	Buckets    []Bucket
	Bytes      int64
	HasDeletes bool
}

// EachBucket calls write for each of the buckets of m, for several at once, with the bucket's place.
// Each task that does so needs taskBytes.
func (e *Env) EachBucket(t *sched.Task, room *sched.Room, m Divided, taskBytes int64,
	write func(t *sched.Task, room *sched.Room, i int, rows Rows) error,
) error {
	buckets := m.Buckets
	// The rows of a huge memtable might not fit the offsets of one column. A stage has one row for
	// each key, which will not do for partial rows.
	stages := m.Bytes >= leastStagedBytes && m.Bytes <= int64(limits.Offset()) && !e.Rules.PartialRows
	batchKeys := buckets[len(buckets)-1].to
	if stages {
		batchKeys = batchKeys/batchesPerMemtable + 1
	}
	for first := 0; first < len(buckets); {
		batch := firstBatch(buckets[first:], batchKeys)
		s := &stage{blocks: blocklist.New(e.Rules.Given)}
		var err error
		if stages && len(batch) > 1 {
			err = s.fill(t, room, e.Rules.Given, batch, m)
		}
		if err == nil {
			err = room.Each(t, len(batch), taskBytes, func(t *sched.Task, room *sched.Room, i int) error {
				return write(t, room, first+i, s.rowsOf(&batch[i]))
			})
		}
		s.blocks.Release()
		if err != nil {
			return err
		}
		first += len(batch)
	}
	return nil
}

// firstBatch returns the buckets up to the one with which they reach about so many keys. A
// bucket that has half of them is a batch by itself, so that all workers help with it.
func firstBatch(buckets []Bucket, keys int) []Bucket {
	sum := 0
	for i := range buckets {
		b := &buckets[i]
		large := 2*b.Len() > keys && keys > LookupKeys
		if large {
			return buckets[:max(i, 1)]
		}
		sum += b.Len()
		if sum >= keys {
			return buckets[:i+1]
		}
	}
	return buckets
}

// A stage is the rows of a batch of buckets, gathered into one block.
type stage struct {
	blocks blocklist.List
	from   int      // the batch's first key
	places []uint32 // for each key from there, its row in the block; nil if nothing is staged
}

// fill gathers the winning rows of batch. It stages nothing if they prove to be over half of m,
// as when its long rows lie in few buckets.
func (s *stage) fill(t *sched.Task, room *sched.Room, schema *block.Schema, batch []Bucket, m Divided) error {
	all := batch[0].all
	s.from = batch[0].from
	places := make([]uint32, batch[len(batch)-1].to-s.from)
	keys := bufpool.Get[uint32](len(places))[:0]
	defer bufpool.Put(keys)
	var steps []memtable.Step
	for i := range places {
		if m.HasDeletes {
			steps = all.AppendSteps(steps[:0], s.from+i)
			if steps[len(steps)-1].Delete {
				continue
			}
		}
		places[i] = uint32(len(keys))
		keys = append(keys, uint32(s.from+i))
	}
	if len(keys) == 0 {
		return nil
	}
	rows, err := all.Select(keys)
	if err != nil {
		return err
	}
	defer rows.Release()
	gathered, err := gatherColumns(t, room, schema, rows, m.Bytes/2)
	if gathered == nil {
		return err
	}
	defer gathered.Release()
	if _, err := s.blocks.Add(gathered.View()); err != nil {
		return err
	}
	s.blocks.Seal()
	s.places = places
	return nil
}

// gatherColumns is rows.Block on all the workers. It returns nil once it has passed maxBytes.
func gatherColumns(t *sched.Task, room *sched.Room, schema *block.Schema, rows Selection, maxBytes int64) (*block.Block, error) {
	const taskBytes = 1 << 10 // next to nothing, apart from the column
	cols := make([]*column.Column, schema.Len())
	var bytes atomic.Int64
	err := room.Each(t, len(cols), taskBytes, func(_ *sched.Task, _ *sched.Room, col int) error {
		if bytes.Load() > maxBytes {
			return nil
		}
		pieces, err := rows.Column(col)
		if err != nil {
			return err
		}
		defer releaseAll(pieces)
		cols[col], err = column.Concat(viewsOf(pieces)...)
		if err == nil {
			bytes.Add(cols[col].View().Size())
		}
		return err
	})
	if err != nil || bytes.Load() > maxBytes {
		releaseAll(cols)
		return nil, err
	}
	return block.Of(schema, cols...)
}

// rowsOf returns the rows of one of the batch's buckets, from the stage if they are there.
func (s *stage) rowsOf(b *Bucket) Rows {
	if s.places == nil {
		return b.rows()
	}
	return stagedRows{Bucket: b, blocks: &s.blocks, places: s.places[b.from-s.from:]}
}

type stagedRows struct {
	*Bucket
	blocks *blocklist.List
	places []uint32
}

func (s stagedRows) Select(keys []uint32) (Selection, error) {
	picks := bufpool.Get[column.Pick](len(keys))
	for i, key := range keys {
		picks[i] = column.Pick{Row: s.places[key]}
	}
	return s.blocks.Select(picks), nil
}
