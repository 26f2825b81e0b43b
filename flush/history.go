package flush

import (
	"context"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
)

// History is one unchanging version of a table, as a load needs to see it.
// [NewHistory] returns the usual one; an engine with its own index may bring
// another. Its methods are called concurrently, with batches of bounded size, and
// must not keep their arguments. Package flushtest checks an implementation.
type History interface {
	// Schema returns the table's schema at this version.
	Schema() *block.Schema
	// Horizon returns the sequence value below which tombstones are ignored, or NULL.
	Horizon() column.Value
	// Lookup finds keys, which are encoded, ascending and distinct. It returns, in
	// that order, the live row of each key that has one, and else its greatest
	// tombstone, if any.
	Lookup(ctx context.Context, keys [][]byte) ([]Stored, error)
	// Fetch returns rows that Lookup found, which are in key order, as a block of
	// the schema columns that the caller releases. Columns match as [block.Schema.Locate]
	// says; one that was added after a row was written is NULL there. A row that has another key than
	// the one it was found by fails the load.
	Fetch(ctx context.Context, rows []RowID, columns *block.Schema) (*block.Block, error)
	// Deleted returns the hidden rows of a segment in which Lookup found a row.
	Deleted(ctx context.Context, segment string) (segment.RowSet, error)
}

// SegmentHistory is a History that lists its segments, as that of [NewHistory] does. It lets
// [Writer.Rebase] skip its lookups when nothing has changed among the load's keys, and see
// that a load is already committed. A wrapper, such as one for metrics, should pass it on.
type SegmentHistory interface {
	History
	// Segments returns every segment of this version, in an order that later versions keep.
	// With the horizon they determine all that Lookup finds. The caller does not change them.
	Segments() []Segment
}

// TabletHistory is a History that can hand over one tablet at a time, as that of [NewHistory]
// can. A load with a [Layout] then asks only for the tablets that it touches, and does no
// work for any other. Without it, such a load asks the whole History for all its keys.
type TabletHistory interface {
	History
	// Tablet returns the History of one tablet, which may be empty but is never nil. It has the
	// same schema and horizon. It should be a [SegmentHistory] of that tablet's segments alone,
	// so that Rebase can pass over a tablet that has not changed. Tablet is called concurrently
	// and perhaps often, and must not wait for I/O.
	Tablet(t Tablet) History
}

// RowID names a stored row. One RowID never names two different rows, in any
// version.
type RowID struct {
	Segment string
	Row     uint32
}

// Stored is what a [History] holds for one key.
type Stored struct {
	Key       int // its position among the keys that were looked up
	Tombstone bool
	RowID     RowID        // of a live row
	Sequence  column.Value // NULL if the table has no sequence column
	// Size estimates the bytes of this very row in memory, so that fetches fit the budget.
	// [segment.Reader.RowSizes] gives it. An average lets a fetch of long rows pass the budget.
	Size int

	widestBand int // the most that any bandColumns neighbours take of Size; 0 unless the table is wide
}
