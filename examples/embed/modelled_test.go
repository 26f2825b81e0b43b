package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// modelled is the engine as a flushtest.Engine.
type modelled struct {
	*engine
	t       *testing.T
	r       *rand.Rand
	memory  *accountant
	pending *flush.Merged // merged, and to be committed after some more steps
}

// newModelled creates a table, which is closed and checked when the test ends.
func newModelled(t *testing.T, r *rand.Rand, first manifest, limit int64) *modelled {
	store := newFolder(storage.NewMemory(), "table")
	require.NoError(t, first.Save(t.Context(), store))
	memory := newAccountant(limit)
	e, err := open(t.Context(), store, memory)
	require.NoError(t, err)
	if r.IntN(3) > 0 {
		e.newHistory = newKeyIndex().history
	}
	m := &modelled{engine: e, t: t, r: r, memory: memory}
	t.Cleanup(m.checkNothingIsLeft)
	return m
}

func (m *modelled) checkNothingIsLeft() {
	require.NoError(m.t, m.close())
	require.True(m.t, m.memory.TryReserve(m.memory.limit), "memory was not given back")
	newest, unpin := m.versions.Pin()
	unpin()
	want := append(newest.Files(), manifestName)
	if m.pending != nil {
		for _, s := range m.pending.Segments {
			want = append(want, s.Name)
		}
	}
	var got []string
	for info, err := range m.store.List(context.Background(), "", "") {
		require.NoError(m.t, err)
		got = append(got, info.Name)
	}
	slices.Sort(want)
	require.ElementsMatch(m.t, slices.Compact(want), got)
}

func (m *modelled) Begin(_ context.Context, chosen flushtest.LoadOptions) (flushtest.Load, error) {
	return m.beginChosen(chosen, false)
}

func (m *modelled) BeginPartialRows(_ context.Context, chosen flushtest.LoadOptions) (flushtest.PartialRowsLoad, error) {
	return m.beginChosen(chosen, true)
}

func (m *modelled) beginChosen(chosen flushtest.LoadOptions, partialRows bool) (flushtest.PartialRowsLoad, error) {
	o := flush.Options{Columns: chosen.Columns, UpdateOnly: chosen.UpdateOnly, MemtableSize: chosen.MemtableSize, SkipUnchanged: chosen.SkipUnchanged}
	o.PartialRows = partialRows
	o.Segment.RowGroupRows = m.r.IntN(4)
	if m.r.IntN(4) == 0 {
		o.Change = &segment.Options{Codec: segment.Uncompressed}
	}
	newest, unpin := m.versions.Pin()
	w, err := m.begin(newest, o)
	if err != nil {
		unpin()
		return nil, err
	}
	return modelledLoad{Writer: w, engine: m.engine, unpin: unpin}, nil
}

type modelledLoad struct {
	*flush.Writer
	engine *engine
	unpin  func()
}

func (l modelledLoad) Close() error {
	defer l.unpin()
	return l.Writer.Close()
}

func (l modelledLoad) Commit(ctx context.Context) (flushtest.Counts, error) {
	res, err := l.engine.commit(ctx, l.Writer)
	return flushtest.Counts{Rows: res.Rows, Inserted: res.Inserted, Updated: res.Updated, Deleted: res.Deleted, Stale: res.Stale, Unchanged: res.Unchanged}, err
}

func (m *modelled) Rows(ctx context.Context) ([][]column.Value, error) {
	var rows [][]column.Value
	for b, err := range block.Borrow(m.scan(ctx)) {
		if err != nil {
			return nil, err
		}
		for i := range b.Len() {
			rows = append(rows, b.View().Row(i))
		}
	}
	return rows, nil
}

func (m *modelled) Records(ctx context.Context) ([]flushtest.Record, error) {
	var records []flushtest.Record
	err := m.lastChanges(ctx, func(op binlog.Op, row []column.Value) {
		records = append(records, flushtest.Record{Op: op, Row: row})
	})
	return records, err
}

func (m *modelled) AddColumn(ctx context.Context, f block.Field) error   { return m.addColumn(ctx, f) }
func (m *modelled) SetHorizon(ctx context.Context, v column.Value) error { return m.setHorizon(ctx, v) }

func (m *modelled) Maintain(ctx context.Context, idle bool) (err error) {
	switch {
	case m.pending != nil:
		err = m.install(ctx, m.pending)
		m.pending = nil
	case idle && m.r.IntN(2) == 0:
		err = m.reopen(ctx)
	default:
		m.pending, err = m.merge(ctx, 1+m.r.IntN(30))
		if err == nil && m.r.IntN(2) == 0 {
			return m.Maintain(ctx, idle) // installs it at once
		}
	}
	return err
}

func (m *modelled) reopen(ctx context.Context) error {
	if err := m.close(); err != nil {
		return err
	}
	reopened, err := open(ctx, m.store, m.memory)
	if err != nil {
		return err
	}
	reopened.newHistory = m.newHistory
	m.engine = reopened
	return nil
}
