package flushtest_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

type engineFlaw string

const (
	skipsRebase     engineFlaw = "it commits without a rebase"
	dropsBitmaps    engineFlaw = "it does not hide replaced rows"
	dropsDeletes    engineFlaw = "it drops deletes"
	ignoresOptions  engineFlaw = "it ignores UpdateOnly"
	miscounts       engineFlaw = "it swaps two counts"
	losesBefore     engineFlaw = "it loses before images"
	partsImages     engineFlaw = "it gives all before images first"
	losesInMaintain engineFlaw = "its maintenance loses segments"
	narrowRows      engineFlaw = "its rows lack a column"
)

// A smallEngine is the least that passes the model test, unless it has a flaw. It can
// neither add a column nor set a horizon.
type smallEngine struct {
	flaw     engineFlaw
	schema   *block.Schema
	store    storage.Store
	pool     *flush.Pool
	cache    *segment.Cache
	segments []flush.Segment
	changes  []flush.Change
}

func (e *smallEngine) history() flush.History {
	return flush.NewHistory(e.cache, e.schema, slices.Clone(e.segments), column.Value{})
}

func (e *smallEngine) Begin(_ context.Context, o flushtest.LoadOptions) (flushtest.Load, error) {
	w, err := e.pool.NewWriter(flush.Options{Schema: e.schema, Store: e.store, History: e.history(),
		Columns: o.Columns, UpdateOnly: o.UpdateOnly && e.flaw != ignoresOptions, SkipUnchanged: o.SkipUnchanged})
	return smallLoad{w, e}, err
}

type smallLoad struct {
	*flush.Writer
	engine *smallEngine
}

func (l smallLoad) Apply(ctx context.Context, rows block.View, deletes []bool) error {
	if l.engine.flaw == dropsDeletes {
		kept := make([]bool, len(deletes))
		for i := range kept {
			kept[i] = !deletes[i]
		}
		writes, err := block.Filter(rows, kept)
		if err != nil {
			return err
		}
		defer writes.Release()
		return l.Write(ctx, writes.View())
	}
	return l.Writer.Apply(ctx, rows, deletes)
}

func (l smallLoad) Commit(ctx context.Context) (flushtest.Counts, error) {
	e := l.engine
	res, err := l.Finish(ctx)
	if e.flaw != skipsRebase {
		res, err = l.Rebase(ctx, e.history())
	}
	if err != nil {
		return flushtest.Counts{}, err
	}
	l.Keep()
	return e.publish(res), nil
}

func (e *smallEngine) publish(res flush.Result) flushtest.Counts {
	for i, s := range e.segments {
		if deleted, changed := res.Bitmaps[s.Name]; changed && e.flaw != dropsBitmaps {
			e.segments[i].Deleted = deleted
		}
	}
	e.segments = append(e.segments, res.Segments...)
	e.changes = res.Changes
	if e.flaw == miscounts {
		res.Inserted, res.Updated = res.Updated, res.Inserted
	}
	return flushtest.Counts{Rows: res.Rows, Inserted: res.Inserted, Updated: res.Updated, Deleted: res.Deleted, Stale: res.Stale, Unchanged: res.Unchanged}
}

func (e *smallEngine) Rows(ctx context.Context) (rows []testkit.Row, _ error) {
	options := segment.ScanOptions{Schema: e.schema}
	if e.flaw == narrowRows {
		options.Columns = e.schema.Names()[1:]
	}
	for _, s := range e.segments {
		r, err := e.cache.Open(ctx, s.Name)
		if err != nil {
			return nil, err
		}
		defer r.Close()
		options.Deleted = s.Deleted
		for b, err := range r.Scan(ctx, options) {
			if err != nil {
				return nil, err
			}
			rows = append(rows, testkit.Rows(b.View())...)
			b.Release()
		}
	}
	return rows, nil
}

func (e *smallEngine) Records(ctx context.Context) (records []flushtest.Record, _ error) {
	for _, c := range e.changes {
		r, err := binlog.Open(ctx, e.store, binlog.File{Name: c.Name, Size: c.Size, Records: c.Records})
		if err != nil {
			return nil, err
		}
		defer r.Close()
		for batch, err := range r.Scan(ctx, binlog.ScanOptions{Schema: binlog.FileSchema(e.schema, binlog.After)}) {
			if err != nil {
				return nil, err
			}
			for i, op := range batch.Ops {
				records = append(records, flushtest.Record{Op: op, Row: batch.Block.View().Row(i)})
			}
			batch.Block.Release()
		}
	}
	isBefore := func(r flushtest.Record) bool { return r.Op == binlog.UpdateBefore }
	others := slices.DeleteFunc(slices.Clone(records), isBefore)
	switch e.flaw {
	case losesBefore:
		return others, nil
	case partsImages:
		befores := slices.DeleteFunc(records, func(r flushtest.Record) bool { return !isBefore(r) })
		return append(befores, others...), nil
	}
	return records, nil
}

func (e *smallEngine) AddColumn(context.Context, block.Field) error   { return errors.ErrUnsupported }
func (e *smallEngine) SetHorizon(context.Context, column.Value) error { return errors.ErrUnsupported }

func (e *smallEngine) Maintain(context.Context, bool) error {
	if e.flaw == losesInMaintain {
		e.segments = nil
	}
	return nil
}

// failureOfEngine returns the first failure among so many seeds. They are fixed, since not
// every table shows every flaw.
func failureOfEngine(t *testing.T, flaw engineFlaw, seeds uint64) string {
	return failureOf(t, func(t testing.TB) {
		for seed := range seeds {
			flushtest.TestEngine(t, seed, binlog.Full, func(s *block.Schema) (flushtest.Engine, error) {
				e := &smallEngine{flaw: flaw, schema: s, store: storage.NewMemory(), pool: flush.NewPool(flush.PoolOptions{})}
				e.cache = segment.NewCache(e.store, 0)
				t.Cleanup(func() { require.NoError(t, errors.Join(e.pool.Close(), e.cache.Close())) })
				return e, nil
			})
		}
	})
}

func TestAnEngineNeedNotAddColumnsOrSetAHorizon(t *testing.T) {
	testkit.NoLeaks(t)
	require.Empty(t, failureOfEngine(t, "", 2))
}

func TestAWrongEngineIsCaught(t *testing.T) {
	for flaw, report := range map[engineFlaw]string{
		skipsRebase:     "Commit",
		dropsBitmaps:    "the rows after Commit",
		dropsDeletes:    "Commit",
		ignoresOptions:  "want the error",
		miscounts:       "Commit counted",
		losesBefore:     "the records of a commit",
		partsImages:     "not followed by its after image",
		losesInMaintain: "the rows after Maintain",
		narrowRows:      "Rows gave a row of",
	} {
		t.Run(string(flaw), func(t *testing.T) { require.Contains(t, failureOfEngine(t, flaw, 12), report) })
	}
}
