package segment_test

import (
	"bytes"
	"context"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
)

// evolved returns the sample after some changes of its schema, with indexes on other columns.
func (s sample) evolved() sample {
	now := s
	for range 1 + s.rng.IntN(5) {
		now.schema = blocktest.Evolve(s.rng, now.schema)
	}
	now.rows = testkit.EvolveRows(s.rows, s.schema, now.schema)
	now.opts.Indexes = nil
	now.opts.Blooms = nil
	for _, f := range now.schema.Fields() {
		if !f.Type.Kind().Nested() && s.rng.IntN(3) == 0 {
			now.opts.Indexes = append(now.opts.Indexes, f.Name)
		}
		if !f.Type.Kind().Nested() && s.rng.IntN(3) == 0 {
			now.opts.Blooms = append(now.opts.Blooms, f.Name)
		}
	}
	return now
}

func TestAnOldFileReadsInAnEvolvedSchema(t *testing.T) {
	check(t, func(t *rapid.T) {
		was := drawSample(t, 0, 1)
		r := open(t, was.write(t))
		now := was.evolved()
		testkit.RequireRows(t, now.rows, scan(t, r, segment.ScanOptions{Schema: now.schema}))

		picked := subset(now.rng, len(now.rows))
		testkit.RequireRows(t, generate(len(picked), func(i int) row { return now.rows[picked[i]] }), fetch(t, r, picked, now.schema))

		for range 6 {
			filter := now.randomFilter()
			want := slices.DeleteFunc(slices.Clone(now.rows), func(values row) bool { return !passes(filter, values[now.schema.Index(filter.Column)]) })
			testkit.RequireRows(t, want, scan(t, r, segment.ScanOptions{Schema: now.schema, Filters: []segment.Filter{filter}}))
		}

		if len(now.schema.Key()) > 0 && len(now.rows) > 0 {
			keys := keysOf(t, now.schema, now.rows)
			to := now.rng.IntN(len(keys))
			from := now.rng.IntN(to + 1)
			bounds := segment.ScanOptions{Schema: now.schema, FromKey: keys[from], ToKey: append(slices.Clip(keys[to]), 0)}
			testkit.RequireRows(t, now.rows[from:to+1], scan(t, r, bounds))
		}
	})
}

// writeWithTombstones writes the sample, and a tombstone for each of dead.
func (s sample) writeWithTombstones(t testkit.T, dead []row) []byte {
	return writeWith(t, s.schema, s.opts, func(w *segment.Writer) {
		require.NoError(t, w.Write(testkit.Block(t, s.schema, s.rows...).View()))
		if len(dead) > 0 {
			require.NoError(t, w.WriteTombstones(testkit.Block(t, s.schema, dead...).View()))
		}
	})
}

// drawWithTombstones returns a sample, and if it has a key, rows of other keys.
func drawWithTombstones(t *rapid.T) (_ sample, dead []row) {
	s := drawSample(t, 0, 2)
	if len(s.schema.Key()) == 0 {
		return s, nil
	}
	s = s.withSequence(t)
	var live []row
	for _, values := range s.rows {
		if s.rng.IntN(4) == 0 {
			dead = append(dead, values)
		} else {
			live = append(live, values)
		}
	}
	s.rows = live
	return s, dead
}

// The writer's bytes depend only on the rows, so a file that was written directly is the oracle
// for all that a rewrite copies or builds: pages, statistics, indexes, key index and tombstones.
func TestARewriteIsTheFileThatTheNewSchemaWouldHaveHad(t *testing.T) {
	check(t, func(t *rapid.T) {
		was, dead := drawWithTombstones(t)
		r := open(t, was.writeWithTombstones(t, dead))
		now := was.evolved()
		dead = testkit.EvolveRows(dead, was.schema, now.schema)
		want := now.writeWithTombstones(t, dead)

		merged := writeWith(t, now.schema, now.opts, func(w *segment.Writer) {
			_, err := segment.Merge(ctx, w, []segment.MergeInput{{Reader: r}}, column.Value{})
			require.NoError(t, err)
		})
		require.True(t, bytes.Equal(want, merged), "a merge")

		opts := segment.RewriteOptions{DropTombstones: now.rng.IntN(4) == 0}
		if opts.DropTombstones {
			want = now.writeWithTombstones(t, nil)
		}
		got := writeWith(t, now.schema, now.opts, func(w *segment.Writer) { require.NoError(t, segment.Rewrite(ctx, w, r, opts)) })
		require.True(t, bytes.Equal(want, got), "a rewrite")
	})
}

func TestARewriteInLittleMemoryKeepsEveryRowsNumber(t *testing.T) {
	check(t, func(t *rapid.T) {
		was := drawSample(t, 0, 1)
		r := open(t, was.write(t))
		now := was.evolved()
		opts := segment.RewriteOptions{Memory: 4 << 10 << now.rng.IntN(4)}
		held := 0
		opts.Reserve = func(_ context.Context, bytes int64) (func(), error) {
			require.LessOrEqual(t, bytes, opts.Memory)
			require.Zero(t, held, "it asked while it held a reservation")
			held++
			return func() { held-- }, nil
		}
		got := open(t, writeWith(t, now.schema, now.opts, func(w *segment.Writer) { require.NoError(t, segment.Rewrite(ctx, w, r, opts)) }))
		require.Zero(t, held)
		require.NoError(t, got.Verify(ctx))
		testkit.RequireRows(t, now.rows, scan(t, got, segment.ScanOptions{}))
	})
}

// numbered returns a file of (k int32, a int32, b int32), in which row i is (i, 10i, -i).
func numbered(t *testing.T, rows int, opts segment.Options) (*block.Schema, []byte) {
	schema := testkit.Schema(t, "k int32, a int32, b int32", "k")
	values := generate(rows, func(i int) row { return row{integer(i), integer(10 * i), integer(-i)} })
	return schema, write(t, opts, testkit.Block(t, schema, values...))
}

func TestARewriteEncodesOnlyTheColumnsThatChange(t *testing.T) {
	schema, data := numbered(t, 1000, segment.Options{Indexes: []string{"a"}})
	renamed := must(schema.Rename("a", "z"))
	for name, c := range map[string]struct {
		schema  *block.Schema
		indexes []string
		encoded int
	}{
		"rename":    {renamed, []string{"z"}, 0},
		"drop":      {must(schema.Drop("a")), nil, 0},
		"widen":     {must(renamed.Widen("b", column.Int64.Type())), []string{"z"}, 1},
		"new index": {schema, []string{"a", "b"}, 1},
	} {
		encoded := 0
		opts := segment.RewriteOptions{Compute: func(_ context.Context, encode func() error) error {
			encoded++
			return encode()
		}}
		r := open(t, data)
		writeWith(t, c.schema, segment.Options{Indexes: c.indexes}, func(w *segment.Writer) { require.NoError(t, segment.Rewrite(ctx, w, r, opts)) })
		require.Equal(t, c.encoded, encoded, name)
		require.EqualValues(t, c.encoded, r.Stats().PagesRead, name)
	}
}

func TestARewriteNeverCarriesDamageOver(t *testing.T) {
	testkit.NoLeaks(t)
	opts := segment.Options{Indexes: []string{"k"}, Blooms: []string{"b"}, PageRows: 8}
	schema, data := numbered(t, 12, opts)
	schema = must(schema.Rename("a", "z"))
	rewrite := func() ([]byte, error) {
		r, err := segment.Open(ctx, "old", &bytesFile{data: data})
		if err != nil {
			return nil, err
		}
		var out bytes.Buffer
		w, err := segment.NewWriter(&out, schema, opts)
		require.NoError(t, err)
		_ = segment.Rewrite(ctx, w, r, segment.RewriteOptions{}) // its error ends w
		_, err = w.Finish()
		return out.Bytes(), err
	}
	want, err := rewrite()
	require.NoError(t, err)
	for i := range data {
		data[i] ^= 4
		if got, err := rewrite(); err == nil {
			require.Equal(t, want, got, "byte %d", i)
		}
		data[i] ^= 4
	}
}

func TestTheIndexesOfAnOldFileServeAWidenedColumn(t *testing.T) {
	schema, data := numbered(t, 5000, segment.Options{PageRows: 100, Indexes: []string{"b"}})
	schema = must(must(schema.Widen("a", column.Int64.Type())).Widen("b", column.Int64.Type()))
	for filter, rows := range map[string]int{"a < 50": 5, "b in (-7, 5000000000)": 1, "b = 5000000000": 0} {
		r := open(t, data)
		opts := where(t, schema, filter)
		opts.Schema = schema
		require.Len(t, scan(t, r, opts), rows, filter)
		require.LessOrEqual(t, r.Stats().PagesRead, int64(3), filter)
	}
}

func TestAnAddedColumnIsNotTheChangeTypeThatHadItsID(t *testing.T) {
	table := testkit.Schema(t, "k int32, a string", "k")
	stored := must(table.WithReserved(block.ChangeType))
	r := open(t, write(t, segment.Options{}, testkit.Block(t, stored, testkit.TextRow(t, stored, "1", "old", "insert"))))

	table = must(must(table.Drop("a")).Add(block.Field{Name: "a", Type: column.String.Type(), Nullable: true}))
	require.Equal(t, stored.Field(2).ID, table.Field(1).ID)
	want := []row{{integer(1), {}, column.StringValue("insert")}}
	testkit.RequireRows(t, want, scan(t, r, segment.ScanOptions{Schema: must(table.WithReserved(block.ChangeType))}))
}

func TestASchemaThatHasNotEvolvedMatchesByNameAndExactType(t *testing.T) {
	_, data := numbered(t, 2, segment.Options{})
	r := open(t, data)
	testkit.RequireRows(t, []row{{integer(-1)}}, fetch(t, r, []uint32{1}, testkit.Schema(t, "b int32")))
	_, err := r.Fetch(ctx, nil, testkit.Schema(t, "b int64"))
	require.ErrorContains(t, err, "is int32")
}

func TestAFileIsNotWrittenAgainInAnEarlierSchema(t *testing.T) {
	first := testkit.Schema(t, "k int32, a int32, b int32", "k")
	second := must(first.Drop("b"))
	third := must(second.Add(block.Field{Name: "b", Type: column.Int32.Type(), Nullable: true}))
	r := open(t, write(t, segment.Options{}, testkit.Block(t, third, row{integer(1), integer(2), integer(3)})))
	for schema, reason := range map[*block.Schema]string{first: "later schema", second: `lose the column "b"`} {
		w, err := segment.NewWriter(io.Discard, schema, segment.Options{})
		require.NoError(t, err)
		require.ErrorContains(t, segment.Rewrite(ctx, w, r, segment.RewriteOptions{}), reason)
	}
}
