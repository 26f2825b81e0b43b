package table_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/hook"
	"github.com/cowseg/cowseg/internal/test/storekit"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// clock moves only when told to.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time          { return time.Unix(1_700_000_000, c.elapsed.Load()) }
func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// fixture is a table whose rows are written and read as text: "1,east,NULL".
// A row that begins with "-" in a load is a delete, and the columns that
// it leaves out are NULL.
type fixture struct {
	*table.Table
	t     *testing.T
	store *storagetest.Faulty
	clock *clock
	opts  table.Options
}

// keyed returns a definition with the key k and, if there is one, the sequence column s.
func keyed(t *testing.T, fields string) table.Definition {
	schema := testkit.Schema(t, fields, "k")
	if schema.Index("s") >= 0 {
		schema = must(schema.WithSequence("s"))
	}
	return table.Definition{Schema: schema}
}

// newFixture creates a table, which must pass Verify and hold no file or
// column when the test ends.
func newFixture(t *testing.T, def table.Definition, opts ...table.Options) *fixture {
	return newFixtureIn(t, deltalog.Format2, def, opts...)
}

// inBothFormats runs a test once for each format in which a table can start.
func inBothFormats(t *testing.T, test func(*testing.T, deltalog.Format)) {
	for _, format := range []deltalog.Format{deltalog.Format1, deltalog.Format2} {
		t.Run(fmt.Sprint("format", format), func(t *testing.T) { test(t, format) })
	}
}

// A kind is the format and the binlog mode in which a table starts.
type kind struct {
	format deltalog.Format
	mode   binlog.Mode
}

// inEveryKind runs a test for each of these modes, or else for all, in each format that has it.
func inEveryKind(t *testing.T, test func(*testing.T, kind), modes ...binlog.Mode) {
	if modes == nil {
		modes = []binlog.Mode{binlog.Full, binlog.Linked, binlog.After, binlog.Off}
	}
	inBothFormats(t, func(t *testing.T, format deltalog.Format) {
		for _, mode := range modes {
			if mode != binlog.Linked || format == deltalog.Format2 {
				t.Run(mode.String(), func(t *testing.T) { test(t, kind{format, mode}) })
			}
		}
	})
}

// withBinlog returns def with this mode.
func withBinlog(def table.Definition, mode binlog.Mode) table.Definition {
	def.Binlog = mode
	return def
}

// creating returns a context under which a new table gets this format.
func creating(t *testing.T, format deltalog.Format) context.Context {
	if format == deltalog.Format1 {
		return hook.WithFormat1(t.Context())
	}
	return t.Context()
}

func newFixtureIn(t *testing.T, format deltalog.Format, def table.Definition, opts ...table.Options) *fixture {
	f := newUncheckedFixtureIn(t, format, def, opts...)
	t.Cleanup(func() {
		f.store.Heal()
		_, err := verifyStore(context.WithoutCancel(t.Context()), f.store)
		require.NoError(t, err)
	})
	return f
}

// newUncheckedFixture is newFixture for a test that damages the table.
func newUncheckedFixture(t *testing.T, def table.Definition, opts ...table.Options) *fixture {
	return newUncheckedFixtureIn(t, deltalog.Format2, def, opts...)
}

func newUncheckedFixtureIn(t *testing.T, format deltalog.Format, def table.Definition, opts ...table.Options) *fixture {
	testkit.NoLeaks(t)
	f := &fixture{t: t, store: storagetest.NewFaulty(storage.NewMemory()), clock: new(clock)}
	if len(opts) > 0 {
		f.opts = opts[0]
	}
	f.opts.Now = f.clock.now
	var err error
	f.Table, err = table.Create(creating(t, format), f.store, def, f.opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, f.Close())
		require.Zero(t, f.store.OpenHandles())
	})
	return f
}

func verifyStore(ctx context.Context, store storage.Store) (table.VerifyResult, error) {
	t, err := table.Open(ctx, store, table.Options{})
	if err != nil {
		return table.VerifyResult{}, err
	}
	result, err := t.Verify(ctx)
	return result, errors.Join(err, t.Close())
}

// reopened returns another handle on the table, as another process would have.
func (f *fixture) reopened() *fixture {
	other := *f
	var err error
	other.Table, err = table.Open(f.t.Context(), f.store, f.opts)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, other.Close()) })
	return &other
}

// send applies rows of text to a load, with the named columns or else all.
func send(t *testing.T, l *table.Load, columns []string, rows ...string) error {
	schema := l.Schema()
	if columns != nil {
		schema = must(schema.Project(columns...))
	}
	values, deletes := make([]testkit.Row, len(rows)), make([]bool, len(rows))
	absent := absentValues(schema, rows)
	for i, row := range rows {
		row, deletes[i] = strings.CutPrefix(row, "-")
		values[i] = make(testkit.Row, schema.Len())
		for col, text := range strings.Split(row, ",") {
			if text != "NULL" && text != absentValue {
				values[i][col] = must(schema.Field(col).Type.Parse(text))
			}
		}
	}
	b, err := block.FromRows(schema, values...)
	if err != nil {
		return err
	}
	defer b.Release()
	if absent != nil {
		return l.ApplyPartial(t.Context(), b.View(), deletes, absent)
	}
	return l.Apply(t.Context(), b.View(), deletes)
}

// open begins a load and sends it rows.
func (f *fixture) open(opts table.LoadOptions, rows ...string) *table.Load {
	f.t.Helper()
	l, err := f.Begin(f.t.Context(), opts)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { require.NoError(f.t, l.Close()) })
	require.NoError(f.t, send(f.t, l, opts.Columns, rows...))
	return l
}

func (f *fixture) commit(l *table.Load) table.Commit {
	f.t.Helper()
	c, err := l.Commit(f.t.Context())
	require.NoError(f.t, err)
	require.NoError(f.t, l.Close())
	return c
}

func (f *fixture) load(rows ...string) table.Commit {
	f.t.Helper()
	return f.commit(f.open(table.LoadOptions{}, rows...))
}

func (f *fixture) compact() table.CompactResult {
	f.t.Helper()
	result, err := f.Compact(f.t.Context(), table.CompactOptions{Full: true})
	require.NoError(f.t, err)
	return result
}

// upgrade reports whether it made a commit.
func (f *fixture) upgrade() bool {
	f.t.Helper()
	_, upgraded, err := f.Upgrade(f.t.Context())
	require.NoError(f.t, err)
	return upgraded
}

func (f *fixture) vacuum(retain time.Duration) table.VacuumResult {
	f.t.Helper()
	result, err := f.Vacuum(f.t.Context(), retain, table.VacuumOptions{})
	require.NoError(f.t, err)
	return result
}

// snapshot returns a version, pinned until the test ends.
func (f *fixture) snapshot(version int64) *table.Snapshot {
	f.t.Helper()
	s, err := f.SnapshotAt(f.t.Context(), version)
	require.NoError(f.t, err)
	f.t.Cleanup(s.Close)
	return s
}

func (f *fixture) describe() table.Description {
	s := f.snapshot(table.Latest)
	defer s.Close()
	return s.Describe()
}

func (f *fixture) files(prefix string) []string { return storekit.Names(f.t, f.store, prefix) }

func (f *fixture) log() *deltalog.Log { return deltalog.New(f.store, slog.New(slog.DiscardHandler)) }

func rowText(schema *block.Schema, row []column.Value) string {
	texts := make([]string, len(row))
	for i, v := range row {
		texts[i] = schema.Field(i).Type.Format(v)
	}
	return strings.Join(texts, ",")
}

func blockText(b block.View) []string {
	rows := make([]string, b.Len())
	for i := range rows {
		rows[i] = rowText(b.Schema(), b.Row(i))
	}
	return rows
}

func scanText(ctx context.Context, s *table.Snapshot, opts table.ScanOptions) ([]string, error) {
	var rows []string
	for b, err := range s.Scan(ctx, opts) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, blockText(b.View())...)
		b.Release()
	}
	return rows, nil
}

func sorted(rows []string) []string { return slices.Sorted(slices.Values(rows)) }

func requireSnapshot(t *testing.T, s *table.Snapshot, want ...string) {
	t.Helper()
	got, err := scanText(t.Context(), s, table.ScanOptions{})
	require.NoError(t, err)
	require.Equal(t, sorted(want), sorted(got))
	require.EqualValues(t, len(want), s.Rows())
}

func (f *fixture) requireRows(want ...string) {
	f.t.Helper()
	s := f.snapshot(table.Latest)
	defer s.Close()
	requireSnapshot(f.t, s, want...)
}

// requireBinlog compares the records in the change files of the versions after
// since with want: "I 1,a", "U- 1,a", "U+ 1,b" or "D 1,b", in commit order.
func (f *fixture) requireBinlog(since int64, want ...string) {
	f.t.Helper()
	ctx := f.t.Context()
	var got []string
	for c, err := range f.log().Commits(ctx, since+1, must(f.Refresh(ctx))) {
		require.NoError(f.t, err)
		var records [][3]string // key, kind, row
		for _, file := range c.Changes {
			r := must(binlog.Open(ctx, f.store, f.binlogFile(file)))
			for b, err := range r.Scan(ctx, binlog.ScanOptions{}) {
				require.NoError(f.t, err)
				for i, row := range blockText(b.Block.View()) {
					key, _, _ := strings.Cut(row, ",")
					records = append(records, [3]string{key, shortOps[b.Ops[i]], row})
				}
				b.Block.Release()
			}
			require.NoError(f.t, r.Close())
		}
		slices.SortStableFunc(records, func(a, b [3]string) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(b[1], a[1])) })
		for _, r := range records {
			got = append(got, r[1]+" "+r[2])
		}
	}
	require.Equal(f.t, want, got)
}

// numbered returns format filled with from, from+step … below to.
func numbered(format string, from, to, step int) []string {
	var rows []string
	for i := from; i < to; i += step {
		rows = append(rows, fmt.Sprintf(format, i))
	}
	return rows
}

// inBackground runs work in a goroutine, and returns a function that waits for its error.
func inBackground(work func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}

// holdFirst stops the first call of op on a name with this prefix, and lets the others pass.
func (f *fixture) holdFirst(op storagetest.Op, prefix string) *storagetest.Gate {
	var taken atomic.Bool
	gate := f.store.Hold(func(c storagetest.Call) bool {
		return c.Op == op && strings.HasPrefix(c.Name, prefix) && !taken.Swap(true)
	})
	f.t.Cleanup(gate.Release)
	return gate
}

// fail makes every call of op on a name with this prefix fail, until Heal.
func (f *fixture) fail(op storagetest.Op, prefix string, when storagetest.When) {
	f.store.Hook(func(_ context.Context, c storagetest.Call) storagetest.Fault {
		if c.Op == op && strings.HasPrefix(c.Name, prefix) {
			return storagetest.Fault{Err: storagetest.ErrInjected, When: when}
		}
		return storagetest.Fault{}
	})
}
