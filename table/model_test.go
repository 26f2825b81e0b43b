package table_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/internal/invariants"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

func TestTableAgreesWithTheModel(t *testing.T) { inEveryKind(t, agreesWithTheModel) }

// agreesWithTheModel starts its tables as a kind. At random steps one in format 1 is upgraded, and
// one with before images switches between full and linked. Most that start in format 2 have tablets.
func agreesWithTheModel(t *testing.T, k kind) {
	tables := 2
	if k.mode.HasBeforeImages() {
		tables = 4
	}
	if invariants.Enabled {
		tables /= 2
	}
	for n := range testkit.Rounds(tables) {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			testkit.NoLeaks(t)
			seed := testkit.Seed(t) + uint64(n)<<8 + uint64(k.mode)<<4 + uint64(k.format)
			if (seed+uint64(n)+uint64(k.mode))%2 == 0 {
				t.Cleanup(limits.SetIntentsPerMark(1)) // so that workers share the repairs
			}
			flushtest.TestEngine(t, seed, k.mode, func(s *block.Schema) (flushtest.Engine, error) {
				r := rand.New(rand.NewPCG(seed, 1))
				def := table.Definition{Schema: s, Binlog: k.mode}
				if k.format == deltalog.Format2 && r.IntN(4) > 0 {
					def.Layout = flushtest.RandomLayout(seed, s)
					t.Logf("layout %+v", def.Layout)
				}
				return newModelTable(t, r, k.format, def), nil
			})
		})
	}
}

func newModelTable(t *testing.T, r *rand.Rand, format deltalog.Format, def table.Definition) *modelTable {
	opts := table.Options{MaxOpenFiles: []int{0, 0, 2}[r.IntN(3)], SegmentSize: []int64{0, 20_000}[r.IntN(2)]}
	if r.IntN(2) == 0 {
		opts.Pool = poolOf(t, 128<<10) // a few long values fill a row group of a merge
	}
	if r.IntN(2) == 0 {
		opts.Compactor = table.NewCompactor(2)
	}
	f := newFixtureIn(t, format, def, opts)
	return &modelTable{t: t, random: r, backup: storage.NewMemory(), handles: [2]*fixture{f, f.reopened()}, seen: map[int64][]testkit.Row{}, logged: map[int64][]flushtest.Record{}, schemas: map[int64]*block.Schema{}}
}

// modelTable works through two handles at random, as two processes would.
type modelTable struct {
	t       *testing.T
	random  *rand.Rand
	handles [2]*fixture
	backup  storage.Store
	open    [2]int  // loads of each handle
	overdue [2]bool // some of them may be past the retention, with only that handle's pins

	trimmed map[int64]*deltalog.Commit // the commits that were removed during the last load's commit

	lastLoad int64                        // the version that it made
	seen     map[int64][]testkit.Row      // by version, as compared with the model
	versions []int64                      // the keys of seen
	schemas  map[int64]*block.Schema      // of the versions in seen and logged
	logged   map[int64][]flushtest.Record // by version, as compared with the model
}

func (m *modelTable) anyHandle() *fixture { return m.handles[m.random.IntN(2)] }

func (m *modelTable) Layout() flush.Layout { return m.handles[0].Definition().Layout }

type modelLoad struct {
	*table.Load
	owner  *modelTable
	handle int
}

func (m *modelTable) Begin(ctx context.Context, spec flushtest.LoadOptions) (flushtest.Load, error) {
	return m.begin(ctx, spec, table.LoadOptions{}), nil
}

func (m *modelTable) begin(ctx context.Context, spec flushtest.LoadOptions, o table.LoadOptions) modelLoad {
	o.Columns = spec.Columns
	o.UpdateOnly = spec.UpdateOnly
	o.MemtableSize = spec.MemtableSize
	o.Replace = spec.Replace
	o.SkipUnchanged = spec.SkipUnchanged
	handle := m.random.IntN(2)
	l, err := m.handles[handle].Begin(ctx, o)
	require.NoError(m.t, err)
	m.open[handle]++
	return modelLoad{l, m, handle}
}

func (l modelLoad) Commit(ctx context.Context) (flushtest.Counts, error) {
	stopStalling := l.owner.maybeStall()
	c, err := l.commitEitherWay(ctx)
	stopStalling()
	if err == nil {
		l.owner.lastLoad = c.Version
	}
	return countsOf(c), err
}

func (l modelLoad) Close() error {
	if l.owner.open[l.handle]--; l.owner.open[l.handle] == 0 {
		l.owner.overdue[l.handle] = false
	}
	return l.Load.Close()
}

func (m *modelTable) scan(s *table.Snapshot) []testkit.Row {
	var rows []testkit.Row
	for b, err := range s.Scan(m.t.Context(), table.ScanOptions{}) {
		require.NoError(m.t, err)
		rows = append(rows, testkit.Rows(b.View())...)
		b.Release()
	}
	require.EqualValues(m.t, len(rows), s.Rows())
	return rows
}

func (m *modelTable) Rows(context.Context) ([]testkit.Row, error) {
	s := m.anyHandle().snapshot(table.Latest)
	defer s.Close()
	rows := m.scan(s)
	m.schemas[s.Version()] = s.Schema()
	m.seen[s.Version()], m.versions = append([]testkit.Row(nil), rows...), append(m.versions, s.Version())
	return rows, nil
}

func (m *modelTable) Records(ctx context.Context) ([]flushtest.Record, error) {
	f := m.anyHandle()
	_, err := f.Refresh(ctx)
	require.NoError(m.t, err)
	var records []flushtest.Record
	for _, file := range m.commitOf(m.lastLoad).Changes {
		r, err := binlog.Open(ctx, f.store, f.binlogFile(file))
		require.NoError(m.t, err)
		for b, err := range r.Scan(ctx, binlog.ScanOptions{Schema: binlog.FileSchema(f.Schema(), r.Mode())}) {
			require.NoError(m.t, err)
			for i, row := range testkit.Rows(b.Block.View()) {
				records = append(records, flushtest.Record{Op: b.Ops[i], Row: row})
			}
			b.Block.Release()
		}
		require.NoError(m.t, r.Close())
	}
	m.schemas[m.lastLoad] = f.Schema()
	m.logged[m.lastLoad] = slices.Clone(records)
	return records, nil
}

func (m *modelTable) AddColumn(ctx context.Context, f block.Field) error {
	_, err := m.anyHandle().AddColumns(ctx, f)
	return err
}

func (m *modelTable) SetHorizon(ctx context.Context, v column.Value) error {
	_, err := m.anyHandle().SetHorizon(ctx, v)
	return err
}

func (m *modelTable) Maintain(ctx context.Context, _ bool) error {
	r := m.random
	handle := r.IntN(2)
	f := m.handles[handle]
	f.clock.advance(time.Second)
	before := f.snapshot(table.Latest)
	defer before.Close()
	rows := m.scan(before)

	if r.IntN(10) == 0 {
		require.Equal(m.t, before.Describe().Format == 1, f.upgrade())
	}
	if mode := f.Definition().Binlog; mode.HasBeforeImages() && before.Describe().Format == 2 && r.IntN(20) == 0 {
		_, err := f.SetBinlog(ctx, map[binlog.Mode]binlog.Mode{binlog.Full: binlog.Linked, binlog.Linked: binlog.Full}[mode])
		require.NoError(m.t, err)
	}
	switch r.IntN(6) {
	case 0, 1:
		_, err := f.Compact(ctx, table.CompactOptions{Full: r.IntN(2) == 0, Purge: r.IntN(3) == 0})
		require.NoError(m.t, err)
	case 2, 3:
		retain := time.Duration(r.IntN(4)) * time.Second
		if m.open[1-handle] > 0 {
			retain = time.Hour // the other handle's loads have only the retention
		} else if m.open[handle] > 0 {
			m.overdue[handle] = true
		}
		if !m.overdue[1-handle] {
			m.vacuum(f, retain)
		}
	case 4:
		_, err := f.Verify(ctx)
		require.NoError(m.t, err)
	case 5:
		if m.open[handle] == 0 {
			require.NoError(m.t, f.Close())
			m.handles[handle] = f.reopened()
			before = m.handles[handle].snapshot(before.Version())
			defer before.Close()
		}
	}
	testkit.RequireRows(m.t, rows, m.scan(before))
	m.checkLookup(before, rows)
	m.checkTimeTravel(r)
	m.checkChanges(r)
	if r.IntN(5) == 0 {
		m.checkBackup(rows)
	}
	return nil
}

// checkBackup brings the one backup up to date, beside open loads and background merges.
func (m *modelTable) checkBackup(rows []testkit.Row) {
	ctx := m.t.Context()
	m.anyHandle().backup(m.backup)
	restored := must(table.Open(ctx, m.backup, table.Options{}))
	defer restored.Close()
	_, err := restored.Verify(ctx)
	require.NoError(m.t, err)
	s := must(restored.Snapshot(ctx))
	defer s.Close()
	require.ElementsMatch(m.t, rows, m.scan(s))
}

func (m *modelTable) checkLookup(s *table.Snapshot, rows []testkit.Row) {
	if len(s.Schema().Key()) == 0 {
		return
	}
	got, _, err := s.Lookup(m.t.Context(), testkit.Block(m.t, s.Schema(), rows...).View())
	require.NoError(m.t, err)
	defer got.Release()
	testkit.RequireRows(m.t, rows, testkit.Rows(got.View()))
}

func (m *modelTable) checkTimeTravel(r *rand.Rand) {
	if len(m.versions) == 0 {
		return
	}
	f, version := m.anyHandle(), m.versions[r.IntN(len(m.versions))]
	s, err := f.SnapshotAt(m.t.Context(), version)
	if version < f.describe().OldestVersion {
		require.ErrorIs(m.t, err, table.ErrExpired)
		return
	}
	require.NoError(m.t, err)
	defer s.Close()
	testkit.RequireRows(m.t, m.seen[version], m.scan(s))
}
