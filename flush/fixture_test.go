package flush_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is the least engine: a list of segments. When its test ends, no memory, file
// handle or column may be left.
type rig struct {
	t        *testing.T
	pool     *flush.Pool
	store    *storagetest.Faulty
	cache    *segment.Cache
	schema   *block.Schema
	segments []flush.Segment
	horizon  column.Value
	layout   flush.Layout
}

// newRig makes a table whose key is k, and whose sequence column is s if it has one.
func newRig(t *testing.T, fields string, o flush.PoolOptions) *rig {
	testkit.NoLeaks(t)
	r := &rig{t: t, pool: flush.NewPool(o), store: storagetest.NewFaulty(storage.NewMemory()), schema: testkit.Schema(t, fields, "k")}
	if r.schema.Index("s") >= 0 {
		var err error
		r.schema, err = r.schema.WithSequence("s")
		require.NoError(t, err)
	}
	r.cache = segment.NewCache(r.store, 0)
	t.Cleanup(func() {
		require.NoError(t, r.pool.Close())
		require.NoError(t, r.cache.Close())
		stats := r.pool.Stats()
		require.Equal(t, []int64{0, 0, 0}, []int64{stats.Memory, stats.Queued, stats.OpenLoads})
		require.Zero(t, r.store.OpenHandles())
	})
	return r
}

func bubble(t *testing.T, fields string, o flush.PoolOptions, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, fields, o)) })
}

func (r *rig) history() flush.History {
	return flush.NewHistory(r.cache, r.schema, slices.Clone(r.segments), r.horizon)
}

type load struct {
	*flush.Writer
	rig    *rig
	schema *block.Schema
}

func (r *rig) begin(o flush.Options) *load {
	o.Schema, o.Store = r.schema, r.store
	o.Layout = r.layout
	if o.History == nil {
		o.History = r.history()
	}
	w, err := r.pool.NewWriter(o)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, w.Close()) })
	l := &load{Writer: w, rig: r, schema: r.schema}
	if o.Columns != nil {
		l.schema, err = r.schema.Project(o.Columns...)
		require.NoError(r.t, err)
	}
	return l
}

// named gives a load's files a prefix, by which a test can hold them.
func named(prefix string) func(flush.FileKind, int) string {
	return func(kind flush.FileKind, n int) string {
		return fmt.Sprint(prefix, "-", [...]string{"segment", "change", "spill"}[kind], "-", n)
	}
}

func (r *rig) hold(op storagetest.Op, prefix string) *storagetest.Gate {
	return r.store.Hold(func(c storagetest.Call) bool { return c.Op == op && strings.HasPrefix(c.Name, prefix) })
}

// apply sends rows such as "1,a", or "-1,NULL" for a delete, as one block.
func (l *load) apply(texts ...string) error {
	var rows []testkit.Row
	var deletes []bool
	for _, text := range texts {
		text, isDelete := strings.CutPrefix(text, "-")
		rows, deletes = append(rows, testkit.TextRow(l.rig.t, l.schema, strings.Split(text, ",")...)), append(deletes, isDelete)
	}
	return l.Apply(l.rig.t.Context(), testkit.Block(l.rig.t, l.schema, rows...).View(), deletes)
}

func (l *load) send(texts ...string) *load {
	require.NoError(l.rig.t, l.apply(texts...))
	return l
}

func (l *load) finish() flush.Result {
	res, err := l.Finish(l.rig.t.Context())
	require.NoError(l.rig.t, err)
	return res
}

func (l *load) commit() flush.Result {
	r := l.rig
	l.finish()
	res, err := l.Rebase(r.t.Context(), r.history())
	require.NoError(r.t, err)
	r.publish(res)
	l.Keep()
	require.NoError(r.t, l.Close())
	return res
}

// publish is the manifest write.
func (r *rig) publish(res flush.Result) {
	for i, s := range r.segments {
		if deleted, hit := res.Bitmaps[s.Name]; hit {
			r.segments[i].Deleted = deleted
		}
	}
	r.segments = append(r.segments, res.Segments...)
}

func (r *rig) load(texts ...string) flush.Result {
	return r.begin(flush.Options{}).send(texts...).commit()
}

func rowText(v block.View, row int) string {
	var parts []string
	for i, value := range v.Row(row) {
		parts = append(parts, v.Schema().Field(i).Type.Format(value))
	}
	return strings.Join(parts, ",")
}

func (r *rig) rows() (rows []string) {
	for _, s := range r.segments {
		reader, err := r.cache.Open(r.t.Context(), s.Name)
		require.NoError(r.t, err)
		defer reader.Close()
		for b, err := range reader.Scan(r.t.Context(), segment.ScanOptions{Schema: r.schema, Deleted: s.Deleted}) {
			require.NoError(r.t, err)
			for row := range b.Len() {
				rows = append(rows, rowText(b.View(), row))
			}
			b.Release()
		}
	}
	slices.Sort(rows)
	return rows
}

func (r *rig) records(res flush.Result) (records []string) {
	for _, c := range res.Changes {
		reader, err := binlog.Open(r.t.Context(), r.store, c.File())
		require.NoError(r.t, err)
		defer reader.Close()
		for batch, err := range reader.Scan(r.t.Context(), binlog.ScanOptions{}) {
			require.NoError(r.t, err)
			for row, op := range batch.Ops {
				records = append(records, fmt.Sprint(op, " ", rowText(batch.Block.View(), row)))
			}
			batch.Block.Release()
		}
	}
	return records
}

func (r *rig) files() (names []string) {
	for info, err := range r.store.List(context.Background(), "", "") {
		require.NoError(r.t, err)
		names = append(names, info.Name)
	}
	return names
}

const bulkFields = "k int64, v string"

// bulk returns rows of bulkFields, of about a kilobyte each.
func (r *rig) bulk(from, rows int) block.View {
	m := block.New(r.schema)
	for k := from; k < from+rows; k++ {
		require.NoError(r.t, m.Edit().AppendRow(column.IntValue(int64(k)), column.StringValue(strings.Repeat("v", 1000))))
	}
	b, err := m.Freeze()
	require.NoError(r.t, err)
	r.t.Cleanup(b.Release)
	return b.View()
}

// start runs a call on its own goroutine, until everything in the bubble is blocked.
func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return done
}

func (l *load) startWrite(b block.View) <-chan error {
	return start(func() error { return l.Write(l.rig.t.Context(), b) })
}
