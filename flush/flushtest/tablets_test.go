package flushtest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/internal/invariants"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// A tabletEngine is a smallEngine with a layout, which takes each way through flush at random.
type tabletEngine struct {
	*smallEngine
	r       *rand.Rand
	layout  flush.Layout
	mode    binlog.Mode
	horizon column.Value
}

func (e *tabletEngine) Layout() flush.Layout { return e.layout }

// history returns one that knows tablets, or only segments, or neither.
func (e *tabletEngine) history() flush.History {
	h := flush.NewHistory(e.cache, e.schema, slices.Clone(e.segments), e.horizon)
	switch e.r.IntN(6) {
	case 0:
		return struct{ flush.History }{h}
	case 1:
		return struct{ flush.SegmentHistory }{h.(flush.SegmentHistory)}
	}
	return h
}

func (e *tabletEngine) Begin(_ context.Context, o flushtest.LoadOptions) (flushtest.Load, error) {
	return e.begin(o, false)
}

func (e *tabletEngine) BeginPartialRows(_ context.Context, o flushtest.LoadOptions) (flushtest.PartialRowsLoad, error) {
	return e.begin(o, true)
}

func (e *tabletEngine) begin(o flushtest.LoadOptions, partialRows bool) (*tabletLoad, error) {
	w, err := e.pool.NewWriter(flush.Options{
		Schema: e.schema, Store: e.store, History: e.history(), Layout: e.layout,
		Binlog: e.mode, WriteOnce: e.r.IntN(2) == 0,
		Columns: o.Columns, UpdateOnly: o.UpdateOnly, MemtableSize: o.MemtableSize,
		SkipUnchanged: o.SkipUnchanged, PartialRows: partialRows,
	})
	return &tabletLoad{Writer: w, engine: e}, err
}

func (e *tabletEngine) AddColumn(_ context.Context, f block.Field) (err error) {
	e.schema, err = e.schema.Add(f)
	return err
}

func (e *tabletEngine) SetHorizon(_ context.Context, v column.Value) error {
	e.horizon = v
	return nil
}

// Maintain has the open loads flush and spill all that they hold.
func (e *tabletEngine) Maintain(context.Context, bool) error {
	e.pool.Reclaim(1 << 40)
	return nil
}

type tabletLoad struct {
	*flush.Writer
	engine *tabletEngine
}

func (l *tabletLoad) Apply(ctx context.Context, rows block.View, deletes []bool) error {
	if l.engine.r.IntN(2) == 0 {
		return l.Writer.Apply(ctx, rows, deletes)
	}
	for {
		ready, err := l.TryApply(rows, deletes)
		if ready == nil {
			return err
		}
		<-ready
	}
}

// prepareAndResume goes on with another Writer, unless the load cannot be prepared.
func (l *tabletLoad) prepareAndResume(ctx context.Context) error {
	token, err := l.Prepare(ctx)
	if err != nil {
		return l.Err()
	}
	l.Keep()
	resumed, err := l.engine.pool.Resume(ctx, token, flush.Options{Store: l.engine.store})
	if err != nil {
		return err
	}
	prepared := l.Writer
	l.Writer = resumed
	return prepared.Close()
}

func (l *tabletLoad) Commit(ctx context.Context) (flushtest.Counts, error) {
	e := l.engine
	var err error
	switch e.r.IntN(3) {
	case 0:
		err = l.prepareAndResume(ctx)
	case 1:
		_, err = l.Seal(ctx)
	}
	if err != nil {
		return flushtest.Counts{}, err
	}
	_, _ = l.Finish(ctx) // Rebase has the last word on a refusal, and repeats any other error
	res, err := l.Rebase(ctx, e.history())
	if err != nil {
		return flushtest.Counts{}, err
	}
	l.Keep()
	l.DropToken()
	return e.publish(res), e.checkFiles(ctx, res)
}

// checkFiles requires each row and record of a Result to be of its file's tablet.
func (e *tabletEngine) checkFiles(ctx context.Context, res flush.Result) error {
	check := func(name string, want flush.Tablet, rows []testkit.Row) error {
		b, err := block.FromRows(binlog.FileSchema(e.schema, e.mode), rows...)
		if err != nil {
			return err
		}
		defer b.Release()
		tablets, err := e.layout.Tablets(e.schema, b.View())
		if slices.ContainsFunc(tablets, func(got flush.Tablet) bool { return got != want }) {
			return fmt.Errorf("%s is of tablet %v, but has rows of %v", name, want, tablets)
		}
		return err
	}
	alone := *e.smallEngine
	for _, s := range res.Segments {
		alone.segments = []flush.Segment{s}
		rows, err := alone.Rows(ctx)
		if err := errors.Join(err, check(s.Name, s.Tablet, rows)); err != nil {
			return err
		}
	}
	for _, c := range res.Changes {
		alone.changes = []flush.Change{c}
		records, err := alone.Records(ctx)
		var rows []testkit.Row
		for _, record := range records {
			rows = append(rows, record.Row)
		}
		if err := errors.Join(err, check(c.Name, c.Tablet, rows)); err != nil {
			return err
		}
	}
	return nil
}

func TestTabletsChangeNoRowAndNoRecord(t *testing.T) {
	testkit.NoLeaks(t)
	modes := []binlog.Mode{binlog.Linked, binlog.Full, binlog.After, binlog.Off}
	first := testkit.Seed(t)
	rounds := len(modes)
	if invariants.Enabled {
		rounds = 1 // these builds are slow, so the seed chooses one mode
	}
	for i := range uint64(testkit.Rounds(rounds)) {
		seed := first + i
		mode := modes[seed%uint64(len(modes))]
		small := &smallEngine{store: storage.NewMemory(), pool: flush.NewPool(flush.PoolOptions{Workers: 2})}
		small.cache = segment.NewCache(small.store, 1<<12)
		flushtest.TestEngine(t, seed, mode, func(s *block.Schema) (flushtest.Engine, error) {
			small.schema = s
			layout := flushtest.RandomLayout(seed, s)
			t.Logf("layout %+v", layout)
			return &tabletEngine{smallEngine: small, r: rand.New(rand.NewPCG(seed, 2)), layout: layout, mode: mode}, nil
		})
		require.NoError(t, errors.Join(small.pool.Close(), small.cache.Close()))
		require.Zero(t, small.pool.Stats().Memory)
	}
}
