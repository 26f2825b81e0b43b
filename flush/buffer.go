package flush

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/memtable"
)

// A buffer holds the rows of a partition until they are flushed. It is a memtable, unless the
// load is sorted, its rows are not partial and its table is one tablet. It is for one goroutine at a time.
type buffer interface {
	// add borrows a portion that was accepted.
	add(p portion) error
	Len() int
	Size() int64
	// inBuckets ends the adding of rows, and returns those of each bucket in key order. They
	// are valid until Release.
	inBuckets(t *sched.Task, horizon column.Value) []run.Bucket
	Release()
}

// unsorted is the buffer of a load whose rows come in any order.
type unsorted struct {
	*memtable.Memtable
	buckets []uint16 // of each row, or none if all are in bucket 0
	sorted  *memtable.Sorted
}

func newUnsorted(s *block.Schema) *unsorted { return &unsorted{Memtable: memtable.New(s)} }

func (u *unsorted) add(p portion) error {
	u.buckets = append(u.buckets, p.buckets...)
	if p.columns != nil {
		return u.ApplyPartial(p.rows, p.deletes, p.columns)
	}
	return u.Apply(p.rows, p.deletes)
}

func (u *unsorted) inBuckets(t *sched.Task, horizon column.Value) []run.Bucket {
	var keys []int
	u.sorted, keys = u.SortWith(memtable.SortOptions{Horizon: horizon, Groups: u.buckets, Each: t.Share})
	return run.SplitBuckets(sortedRows{u.sorted}, keys)
}

func (u *unsorted) Release() {
	u.Memtable.Release()
	if u.sorted != nil {
		u.sorted.Release()
	}
}

// sortedRows is a sorted memtable as run.Rows.
type sortedRows struct{ *memtable.Sorted }

func (s sortedRows) Select(keys []uint32) (run.Selection, error) { return s.Sorted.Select(keys) }

func (s sortedRows) SelectRows(rows []uint32) (run.Selection, error) {
	return s.Sorted.SelectRows(rows)
}
