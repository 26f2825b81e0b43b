package segment_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/hook"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
)

// build returns a block of one column, which fill may give values that Append refuses.
func build(t *testing.T, fields string, fill func(column.Editor)) *block.Block {
	m := block.New(testkit.Schema(t, fields))
	fill(m.Edit().Column(0))
	b, err := m.Freeze()
	require.NoError(t, err)
	t.Cleanup(b.Release)
	return b
}

func writeError(schema *block.Schema, opts segment.Options, blocks ...*block.Block) error {
	w, err := segment.NewWriter(io.Discard, schema, opts)
	if err != nil {
		return err
	}
	for _, b := range blocks {
		_ = w.Write(b.View()) // an error sticks
	}
	_, err = w.Finish()
	return err
}

func TestValuesThatNoFileMayHoldAreRefusedWithTheirRow(t *testing.T) {
	testkit.NoLeaks(t)
	decimal := func(v column.Int128) func(column.Editor) { return func(e column.Editor) { column.AppendValues(e, v) } }
	for _, c := range []struct {
		field, good string
		bad         func(column.Editor)
	}{
		{"v string", "é", func(e column.Editor) { _ = e.AppendString("\xff") }},
		{"v string", "", func(e column.Editor) { _, _ = e.AppendString("\xc3"), e.AppendString("\xa9") }},
		{"v decimal(4,1)", "999.9", decimal(column.Int128Of(-10000))},
		{"v decimal(4,1)", "1", decimal(column.Int128Of(1 << 32))},
		{"v decimal(18,0)", "-999999999999999999", decimal(column.Int128Of(1e18))},
		{"v decimal(18,0)", "1", decimal(column.Int128{Hi: 1})},
		{"v decimal(19,0)", "1", decimal(column.Int128{Lo: 1e19})},
		{"v decimal(20,0)", "1", decimal(column.Int128{Hi: 1 << 40})},
		{"v decimal(38,0)", "1", decimal(column.Int128{Hi: math.MinInt64})},
		{"v timestamp(s)", "2024-01-01", func(e column.Editor) { column.AppendValues[int64](e, math.MaxInt64/1_000_000+1) }},
		{"v timestamp(ms)", "2024-01-01", func(e column.Editor) { column.AppendValues[int64](e, math.MinInt64) }},
		{"v time(s)", "23:59:59", func(e column.Editor) { column.AppendValues[int32](e, 86400) }},
		{"v list<int32 not null>", "NULL", func(e column.Editor) { e.Child(0).AppendNulls(1); _ = e.CloseRow() }},
	} {
		for _, before := range []int{0, 1500} {
			good := testkit.TextRow(t, testkit.Schema(t, c.field), c.good)[0]
			b := build(t, c.field, func(e column.Editor) {
				for range before {
					require.NoError(t, e.Append(good))
				}
				c.bad(e)
			})
			err := writeError(b.Schema(), segment.Options{PageRows: 100, RowGroupRows: 1000}, b)
			bad, ok := errors.AsType[*column.ValueError](err)
			require.True(t, ok, "%s: %v", c.field, err)
			require.Equal(t, []any{"v", before}, []any{bad.Column, bad.Row}, c.field)
		}
	}
}

func TestANullIsRefusedWhereTheFileAllowsNone(t *testing.T) {
	testkit.NoLeaks(t)
	b := testkit.Block(t, testkit.Schema(t, "v int32"), row{integer(1)}, row{{}})
	require.ErrorIs(t, writeError(testkit.Schema(t, "v int32 not null"), segment.Options{}, b), block.ErrNull)
	require.ErrorIs(t, writeError(testkit.Schema(t, "v int32", "v"), segment.Options{}, b), block.ErrNull)
}

func TestKeysThatBeginAsConsecutiveIntegersAreAllFound(t *testing.T) {
	testkit.NoLeaks(t)
	schema := testkit.Schema(t, "k int64", "k")
	blocksOf := func(keys [][]int) (blocks []*block.Block) {
		for _, part := range keys {
			blocks = append(blocks, testkit.Block(t, schema, generate(len(part), func(i int) row { return row{integer(part[i])} })...))
		}
		return blocks
	}
	for _, keys := range [][][]int{
		{{-1, 0, 1}, {2, 3}, {4, 5}},
		{{1, 2}, {4, 5}, {6, 7, 8}},
		{{1, 2}, {3, 5}, {6}, {7}},
		{{math.MinInt64}, {math.MaxInt64 - 1, math.MaxInt64}},
	} {
		all := slices.Concat(keys...)
		r := open(t, write(t, segment.Options{RowGroupRows: 6}, blocksOf(keys)...))
		require.NoError(t, r.Verify(ctx))
		wanted := keysOf(t, schema, generate(len(all), func(i int) row { return row{integer(all[i])} }))
		hits, err := r.Lookup(ctx, segment.NewKeySet(wanted), segment.RowSet{})
		require.NoError(t, err)
		require.Len(t, hits, len(all))
	}
	for _, keys := range [][][]int{
		{{1, 2}, {2, 3}},
		{{1, 2, 3}, {3, 4}},
		{{math.MaxInt64, math.MinInt64}},
		{{math.MaxInt64}, {math.MinInt64}},
	} {
		require.ErrorContains(t, writeError(schema, segment.Options{RowGroupRows: 3}, blocksOf(keys)...), "must ascend")
	}
}

func TestIntegersThatFillTheirRangeComeBackWhateverFollows(t *testing.T) {
	testkit.NoLeaks(t)
	r := rand.New(rand.NewPCG(1, 0))
	schema := testkit.Schema(t, "steady int32, outliers int64, drifting int64, endless int64")
	const settled = 3000
	rows := generate(12000, func(i int) row {
		v := r.IntN(30) - 10
		late := max(0, i-settled)
		return row{integer(v), integer(v + min(late, 1)*(r.IntN(100)/99)<<32), integer(v + late/4), integer(v + min(late, 1)*r.Int()/2)}
	})
	reader := open(t, write(t, segment.Options{}, testkit.Block(t, schema, rows...)))
	require.NoError(t, reader.Verify(ctx))
	require.Equal(t, rows, scan(t, reader, segment.ScanOptions{}))
	columns := reader.Describe().Columns
	require.Equal(t, []string{"RLE_DICTIONARY"}, columns[0].Encodings)
	require.Equal(t, []string{"RLE_DICTIONARY"}, columns[1].Encodings)
}

// A rewrite copies pages into a file that may have other indexes.
func TestPagesDoNotDependOnABloomFilter(t *testing.T) {
	testkit.NoLeaks(t)
	nearlyDense := []int{0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14, 15}
	r := rand.New(rand.NewPCG(1, 0))
	rows := generate(5000, func(int) row { return row{integer(nearlyDense[r.IntN(len(nearlyDense))])} })
	b := testkit.Block(t, testkit.Schema(t, "v int32"), rows...)
	without := write(t, segment.Options{}, b)
	with := write(t, segment.Options{Blooms: []string{"v"}}, b)
	pages := open(t, without).Describe().Columns[0].Bytes
	require.True(t, bytes.Equal(without[:pages], with[:pages]))
}

func TestKeysMustAscendUnlessTheFileIsUnordered(t *testing.T) {
	testkit.NoLeaks(t)
	schema := testkit.Schema(t, "k int32", "k")
	for _, keys := range [][]int{{2, 1}, {1, 1}, {1, 3, 2}, {1, 3, 3}} {
		b := testkit.Block(t, schema, generate(len(keys), func(i int) row { return row{integer(keys[i])} })...)
		require.ErrorContains(t, writeError(schema, segment.Options{RowGroupRows: 2}, b), "must ascend")
		r := open(t, write(t, segment.Options{Unordered: true}, b))
		require.Nil(t, r.Info().MinKey)
		_, err := r.Lookup(ctx, segment.NewKeySet(nil), segment.RowSet{})
		require.ErrorContains(t, err, "no key index")
	}
}

func TestAKeyPastTheLimitIsRefused(t *testing.T) {
	testkit.NoLeaks(t)
	key := func(size int) *block.Block {
		return build(t, "k binary", func(e column.Editor) { require.NoError(t, e.AppendBytes(make([]byte, size))) })
	}
	schema := testkit.Schema(t, "k binary", "k")
	require.NoError(t, writeError(schema, segment.Options{}, key(limits.KeyBytes)))
	require.ErrorIs(t, writeError(schema, segment.Options{}, key(limits.KeyBytes+1)), column.ErrLimit)
}

func TestBadOptionsAndBlocksAreClearErrors(t *testing.T) {
	testkit.NoLeaks(t)
	schema := testkit.Schema(t, "a int32, l list<int32>")
	for want, opts := range map[string]segment.Options{
		"Codec(9)": {Codec: 9}, "PageRows": {PageRows: 1 << 20}, "RowGroupRows": {RowGroupRows: -1},
		`"b"`: {Indexes: []string{"b"}}, "nested": {Blooms: []string{"l"}}, "reserved": {Metadata: map[string]string{"cowseg.x": ""}},
		"UTF-8": {Metadata: map[string]string{"x": "\xff"}},
	} {
		require.ErrorContains(t, writeError(schema, opts), want)
	}
	for _, other := range []string{"a int32", "a int64, l list<int32>", "b int32, l list<int32>", "a int32, l list<int32>, c bool"} {
		require.ErrorContains(t, writeError(schema, segment.Options{}, testkit.Block(t, testkit.Schema(t, other))), "does not fit")
	}
}

// failingWriter takes so many writes, and then fails.
type failingWriter struct{ left int }

var errDisk = errors.New("the disk is full")

func (w *failingWriter) Write(p []byte) (int, error) {
	if w.left--; w.left < 0 {
		return 0, errDisk
	}
	return len(p), nil
}

// apache/arrow-go#820.
func TestAFailingSinkIsAnErrorAtEveryWrite(t *testing.T) {
	testkit.NoLeaks(t)
	rng, schema := testkit.Rand(t), testkit.Schema(t, "k int64, v float64", "k")
	b := testkit.Block(t, schema, generate(12000, func(i int) row { return row{integer(2 * i), column.FloatValue(rng.Float64())} })...)
	for allowed := 0; ; allowed++ {
		out := &failingWriter{allowed}
		w, err := segment.NewWriter(out, schema, segment.Options{RowGroupRows: 5000})
		require.NoError(t, err)
		_ = w.Write(b.View()) // an error sticks
		if _, err = w.Finish(); out.left >= 0 {
			require.NoError(t, err)
			require.Greater(t, allowed, 3)
			return
		}
		require.ErrorIs(t, err, errDisk)
		require.ErrorIs(t, w.Write(b.View()), errDisk)
	}
}

func TestAWriterThatFailsOrPanicsHoldsNoColumn(t *testing.T) {
	testkit.NoLeaks(t)
	schema := testkit.Schema(t, "k int32, v int32", "k")
	b := testkit.Block(t, schema, row{integer(1), integer(1)})
	begin := func(second func() error) func() error {
		w, err := segment.NewWriter(io.Discard, schema, segment.Options{})
		require.NoError(t, err)
		return func() error {
			return w.WriteColumns(1, func(col int) (*column.Column, error) {
				if col == 1 {
					return nil, second()
				}
				return b.View().Column(col).Share(), nil
			})
		}
	}
	require.ErrorIs(t, begin(func() error { return errDisk })(), errDisk)
	panicking := begin(func() error { panic("boom") })
	require.Panics(t, func() { _ = panicking() })
	require.ErrorContains(t, panicking(), "aborted")

	w, err := segment.NewWriter(io.Discard, schema, segment.Options{})
	require.NoError(t, err)
	require.NoError(t, w.Write(b.View()))
	w.Abort()
}

// apache/doris#66368.
func TestTwoWritersNormaliseOneColumnWithoutTouchingIt(t *testing.T) {
	testkit.NoLeaks(t)
	const odd, canonical = 0xFFF8_0000_DEAD_BEEF, 0x7FF8_0000_0000_0000
	for _, nulls := range []bool{true, false} {
		b := build(t, "v float64", func(e column.Editor) {
			for i := range 100 {
				column.UnsafeExtend[uint64](e, 1)[0] = []uint64{odd + uint64(i), 1 << 63, uint64(i)}[i%3]
				if nulls && i%4 == 0 {
					e.SetNull(i)
				}
			}
		})
		source := b.View().Column(0)
		before := slices.Clone(source.UnsafeBytes())
		var inside, writers sync.WaitGroup
		inside.Add(2)
		restore := hook.Set(func(hook.Point, string) {
			inside.Done()
			inside.Wait()
		})
		var files [2]bytes.Buffer
		var errs [2]error
		writers.Go(func() {
			w, _ := segment.NewWriter(&files[0], b.Schema(), segment.Options{})
			_ = w.Write(b.View()) // an error sticks
			_, errs[0] = w.Finish()
		})
		writers.Go(func() {
			w, _ := segment.NewWriter(&files[1], b.Schema(), segment.Options{})
			_ = w.WriteColumns(100, func(int) (*column.Column, error) { return source.Share(), nil })
			_, errs[1] = w.Finish()
		})
		writers.Wait()
		restore()
		require.NoError(t, errors.Join(errs[:]...))
		require.Equal(t, before, source.UnsafeBytes())
		require.Equal(t, files[0].Bytes(), files[1].Bytes())

		got, err := open(t, files[0].Bytes()).Fetch(ctx, []uint32{1, 2, 3, 99}, nil)
		require.NoError(t, err)
		require.Equal(t, []uint64{1 << 63, 2, canonical, canonical}, column.UnsafeValues[uint64](got.View().Column(0)))
		got.Release()
	}
}

func TestOnlyNullsAndOddNaNsAreCopied(t *testing.T) {
	testkit.NoLeaks(t)
	copied := func(b *block.Block) (total int64) {
		encoder, err := segment.NewEncoder(b.Schema(), segment.Options{PageRows: 4})
		require.NoError(t, err)
		for col := range b.Schema().Len() {
			chunk, err := encoder.Encode(col, b.View().Slice(0, 1).Column(col), b.View().Slice(1, b.Len()).Column(col))
			require.NoError(t, err)
			total += chunk.CopiedBytes()
			chunk.Release()
		}
		return total
	}
	floats := func(last uint32) *block.Block {
		return build(t, "v float32", func(e column.Editor) { copy(column.UnsafeExtend[uint32](e, 8), []uint32{1, 2, 3, 4, 5, 6, 7, last}) })
	}
	require.Zero(t, copied(floats(0xFF800000)))
	require.Zero(t, copied(floats(0x7FC00000)))
	require.EqualValues(t, 16, copied(floats(0x7FC00001)))

	schema := testkit.Schema(t, "a int8, b string, c decimal(30,2), d bool")
	whole := testkit.TextRow(t, schema, "1", "x", "2.5", "true")
	require.Zero(t, copied(testkit.Block(t, schema, whole, whole, whole)))
	require.Positive(t, copied(testkit.Block(t, schema, whole, make(row, 4), whole)))
}

func TestOneChunkServesTwoFiles(t *testing.T) {
	testkit.NoLeaks(t)
	data := testkit.Schema(t, "k int32, v string not null", "k")
	change, err := testkit.Schema(t, "k int32, v string", "k").WithReserved(block.ChangeType)
	require.NoError(t, err)
	rows := generate(5000, func(i int) row { return row{integer(i), column.StringValue(fmt.Sprint(i % 9))} })
	b, indexed := testkit.Block(t, data, rows...), segment.Options{Indexes: []string{"v"}}
	encoder, err := segment.NewEncoder(data, indexed)
	require.NoError(t, err)
	chunks := make([]*segment.Chunk, 3)
	for col := range 2 {
		chunks[col], err = encoder.Encode(col, b.View().Column(col))
		require.NoError(t, err)
	}

	kinds := []row{{column.StringValue("insert")}, {column.StringValue("delete")}, {column.StringValue("unused")}}
	codes := make([]uint8, len(rows))
	codes[4000], codes[4999] = 1, 1
	coder, err := segment.NewEncoder(change, segment.Options{})
	require.NoError(t, err)
	names := testkit.Block(t, testkit.Schema(t, "name string"), kinds...).View().Column(0)
	chunks[2], err = coder.EncodeCodes(2, names, codes)
	require.NoError(t, err)
	_, err = coder.EncodeCodes(2, names, []uint8{3})
	require.ErrorContains(t, err, "no value")

	share := func(col int) (*segment.Chunk, error) { return chunks[col].Share(), nil }
	first := writeWith(t, data, indexed, func(w *segment.Writer) { require.NoError(t, w.WriteChunks(len(rows), keysOf(t, data, rows), share)) })
	second := open(t, writeWith(t, change, segment.Options{Unordered: true}, func(w *segment.Writer) {
		require.NoError(t, w.WriteChunks(len(rows), nil, share))
		w.SetMetadata("records", "5000")
	}))
	require.Equal(t, write(t, indexed, b), first)
	require.NoError(t, second.Verify(ctx))
	require.Equal(t, map[string]string{"records": "5000"}, second.Metadata())
	require.NotContains(t, second.Describe().Columns[1].Indexes, "inverted")
	testkit.RequireRows(t, []row{append(rows[4000], kinds[1]...), append(rows[4999], kinds[1]...)},
		scan(t, second, where(t, change, "_change_type = delete")))

	for _, chunk := range chunks {
		chunk.Release()
		chunk.Release()
	}
	require.Panics(t, func() { chunks[0].Share() })
}

// parquet-go#374.
func TestBytesDoNotDependOnWhatThePoolsHeld(t *testing.T) {
	testkit.NoLeaks(t)
	rng := testkit.Rand(t)
	schema := testkit.Schema(t, "a string, b int64, c list<float32>, d bool, e decimal(30,0)")
	a, b := testkit.Block(t, schema, blocktest.Rows(rng, schema, 3000)...), testkit.Block(t, schema, blocktest.Rows(rng, schema, 1001)...)
	for codec := range segment.Codec(3) {
		opts := segment.Options{Codec: codec, Blooms: []string{"a"}, Indexes: []string{"b"}}
		runtime.GC() // twice empties a sync.Pool
		runtime.GC()
		fresh := write(t, opts, b)
		write(t, opts, a)
		require.True(t, bytes.Equal(fresh, write(t, opts, b)))
	}
}

func TestEncodingsFollowTheData(t *testing.T) {
	testkit.NoLeaks(t)
	rng := testkit.Rand(t)
	schema := testkit.Schema(t, "rising int64, noise int64, few float64, word string, sorted string, prose string, turning int64, flag bool, minute int64")
	rows := generate(30000, func(i int) row {
		turning := integer(rng.IntN(5) << 50)
		if i > 10000 {
			turning = column.IntValue(int64(rng.Uint64()))
		}
		return row{
			integer(3 * i), column.IntValue(int64(rng.Uint64())), column.FloatValue(float64(rng.IntN(500)) / 7),
			column.StringValue(fmt.Sprint("w", rng.IntN(20))), column.StringValue(fmt.Sprintf("user/%09d", i)),
			column.StringValue(fmt.Sprint(rng.Uint32(), strings.Repeat(" and so on", 4))), turning, column.BoolValue(i%3 == 0),
			integer(i / 16 * 60_000_000),
		}
	})
	r := open(t, write(t, segment.Options{}, testkit.Block(t, schema, rows...)))
	columns := r.Describe().Columns
	for col, want := range []string{
		"DELTA_BINARY_PACKED", "PLAIN", "RLE_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "RLE_DICTIONARY", "RLE",
		"DELTA_BINARY_PACKED",
	} {
		require.Equal(t, []string{want}, columns[col].Encodings, columns[col].Name)
	}
	require.Equal(t, segment.Uncompressed, columns[1].Codec)
	require.Equal(t, segment.Snappy, columns[5].Codec)
	require.Less(t, columns[5].Bytes, columns[5].UncompressedBytes/2)
	require.Less(t, columns[6].Bytes, int64(20000*8*1.1), "the dictionary serves until it stops paying, and no longer")
	testkit.RequireRows(t, rows, scan(t, r, segment.ScanOptions{}))
}

func TestAWriterHoldsNoRowsOfEarlierRowGroups(t *testing.T) {
	leaks := column.WatchLeaks()
	schema := testkit.Schema(t, "v int32")
	var out bytes.Buffer
	w, err := segment.NewWriter(&out, schema, segment.Options{RowGroupRows: 3})
	require.NoError(t, err)
	defer w.Abort()
	for i := range 6 {
		b, err := block.FromRows(schema, row{integer(i)})
		require.NoError(t, err)
		require.NoError(t, w.Write(b.View()))
		b.Release()
	}
	require.NoError(t, leaks())
}
