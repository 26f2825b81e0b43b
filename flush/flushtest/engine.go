package flushtest

import (
	"context"
	"testing"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
)

// Engine is one table of the engine under test. [TestEngine] calls it and its loads from
// one goroutine, and may keep and change the slices that they return.
type Engine interface {
	// Begin opens a load on the newest version. Up to three are open at once.
	Begin(ctx context.Context, o LoadOptions) (Load, error)
	// Rows returns the live rows of the newest version. With a key they may be in any
	// order. Without one, they are in the order in which they were committed.
	Rows(ctx context.Context) ([][]column.Value, error)
	// Records returns the change records of the load that committed last, as the engine's
	// own reader gives them, however they are stored. Keys may come in any order, but a
	// before image is just ahead of its after image. It is not called if the binlog is off.
	Records(ctx context.Context) ([]Record, error)
	// AddColumn commits one more nullable column, perhaps while loads are open. An engine
	// that cannot do so returns [errors.ErrUnsupported].
	AddColumn(ctx context.Context, f block.Field) error
	// SetHorizon commits a higher horizon for tombstones, perhaps while loads are open. An
	// engine that cannot do so returns [errors.ErrUnsupported].
	SetHorizon(ctx context.Context, v column.Value) error
	// Maintain does anything that must change no row, such as a compaction, or nothing. If
	// idle is true then no load is open, and it may also close the table and open it again.
	Maintain(ctx context.Context, idle bool) error
}

// LoadOptions holds what the test chooses of a load's [flush.Options].
type LoadOptions struct {
	Columns      []string
	UpdateOnly   bool
	MemtableSize int64

	SkipUnchanged bool
	Replace       bool // only for a [RewritingEngine]
}

// Load is an open load of an [Engine].
type Load interface {
	// Apply is [flush.Writer.Apply]. It borrows rows.
	Apply(ctx context.Context, rows block.View, deletes []bool) error
	// Commit applies the load to the newest version. If flush refuses the load, the error
	// must wrap that of flush.
	Commit(ctx context.Context) (Counts, error)
	// Close is called once for each load. It abandons one that has not committed.
	Close() error
}

// Counts is what a commit reports. Its fields are those of [flush.Result].
type Counts struct{ Rows, Inserted, Updated, Deleted, Stale, Unchanged int64 }

// Record is one record of a binlog. Its Row has all of the table's columns.
type Record struct {
	Op  binlog.Op
	Row []column.Value
}

// engineSteps is enough for some forty commits, with a few changes of schema and horizon.
const engineSteps = 150

// TestEngine takes one table through random loads that overlap, are abandoned, and meet
// maintenance and new columns. After each commit it compares the counts, the change
// records and the rows with those of a plain map that applies one row at a time.
//
// create returns an empty table of the schema, whose binlog has the given mode. The seed
// decides whether that schema has a key and a sequence column, so run a dozen seeds or
// more. Every load is closed when TestEngine returns; the engine is the caller's to close.
func TestEngine(t testing.TB, seed uint64, mode binlog.Mode, create func(*block.Schema) (Engine, error)) {
	t.Helper()
	r := seeded(t, seed)
	schema, err := modelSchema(r)
	must(t, "making a schema", err)
	t.Logf("flushtest: %v, key %v, sequence %d, binlog %v", schema, schema.KeyNames(), schema.Sequence(), mode)
	engine, err := create(schema)
	must(t, "creating the table", err)

	// There are few keys, so that loads keep meeting on them.
	d := &driver{t: t, r: r, model: newModel(schema, mode), engine: engine, keys: 2 + r.IntN(14)}
	defer d.closeAll()
	for range engineSteps {
		d.step()
	}
}
