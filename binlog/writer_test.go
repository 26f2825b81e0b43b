package binlog_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
)

func TestFileIsAfterImagesThenBeforeImagesWithAPlainChangeType(t *testing.T) {
	f, schema := newFixture(t), testkit.Schema(t, "k int64, v string", "k")
	file := f.write(schema, binlog.Options{}, parse(t, schema, "D 1,a", "U- 2,b", "U+ 2,c", "I 3,d"))

	r, stored := f.openSegment(file), must(schema.WithReserved(block.ChangeType))
	var rows []testkit.Row
	for b, err := range r.Scan(t.Context(), segment.ScanOptions{}) {
		require.NoError(t, err)
		rows = append(rows, testkit.Rows(b.View())...)
		b.Release()
	}
	testkit.RequireRows(t, []testkit.Row{
		testkit.TextRow(t, stored, "2", "c", "update_postimage"), testkit.TextRow(t, stored, "3", "d", "insert"),
		testkit.TextRow(t, stored, "1", "a", "delete"), testkit.TextRow(t, stored, "2", "b", "update_preimage"),
	}, rows)
	require.JSONEq(t, `{"version":1,"mode":"full","inserted":1,"updated":1,"deleted":1}`, r.Metadata()["cowseg-binlog"])
	require.Equal(t, binlog.Info{Size: file.Size, Records: 4, Inserted: 1, Updated: 1, Deleted: 1}, f.open(file).Info())
}

func TestAfterModeKeepsOnlyTheKeyOfADelete(t *testing.T) {
	f, schema := newFixture(t), testkit.Schema(t, "k int64, v string not null", "k")
	file := f.create(schema, binlog.Options{Mode: binlog.After}, func(w *binlog.Writer) {
		require.NoError(t, send(w, schema, parse(t, schema, "U+ 2,new", "D 1,secret")))
	})
	r := f.open(file)
	require.Equal(t, binlog.After, r.Mode())
	require.True(t, r.Schema().Equal(testkit.Schema(t, "k int64, v string", "k")))
	requireRecords(t, parse(t, schema, "D 1,NULL", "U+ 2,new"), must(collect(t, r.Scan(t.Context(), binlog.ScanOptions{}))))
}

func TestTheSegmentsChunksGiveTheSameFileAsItsRows(t *testing.T) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.After} {
		testkit.NoLeaks(t)
		schema := testkit.Schema(t, "k int64, v string not null, w float64", "k")
		records := parse(t, schema, "I 1,a,NaN", "I 2,b,NULL", "I 3,b,-0")
		ops, rows := split(records)
		b, encoder := testkit.Block(t, schema, rows...), must(segment.NewEncoder(schema, segment.Options{}))

		var fromRows, fromChunks bytes.Buffer
		w := must(binlog.NewWriter(&fromRows, schema, binlog.Options{Mode: mode}))
		require.NoError(t, w.Write(b.View(), ops))
		must(w.Finish())
		w = must(binlog.NewWriter(&fromChunks, schema, binlog.Options{Mode: mode}))
		require.NoError(t, w.WriteChunks(ops, func(col int) (*segment.Chunk, error) { return encoder.Encode(col, b.View().Column(col)) }))
		must(w.Finish())
		require.Equal(t, fromRows.Bytes(), fromChunks.Bytes())
	}
}

func TestWriterRefusesWhatNoReaderCouldMerge(t *testing.T) {
	keyed, keyless := testkit.Schema(t, "k int64, v string", "k"), testkit.Schema(t, "k int64, v string")
	for name, c := range map[string]struct {
		schema *block.Schema
		mode   binlog.Mode
		writes [][]string
		want   string
	}{
		"after image late":          {keyed, binlog.Full, [][]string{{"D 1,a"}, {"I 2,b"}}, "ahead of the before images"},
		"after image late in block": {keyed, binlog.Full, [][]string{{"D 1,a", "I 2,b"}}, "ahead of the before images"},
		"falling key":               {keyed, binlog.Full, [][]string{{"I 2,a", "I 1,b"}}, "out of order"},
		"repeated key":              {keyed, binlog.Full, [][]string{{"D 1,a"}, {"D 1,b"}}, "out of order"},
		"half an update":            {keyed, binlog.Full, [][]string{{"U+ 1,a"}}, "1 after images but 0 before images"},
		"before image in after":     {keyed, binlog.After, [][]string{{"U+ 1,a", "U- 1,b"}}, "has no update_preimage"},
		"both kinds without a key":  {keyless, binlog.Full, [][]string{{"I 1,a"}, {"D 1,a"}}, "only inserts, or only deletes"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.NoLeaks(t)
			w := must(binlog.NewWriter(io.Discard, c.schema, binlog.Options{Mode: c.mode}))
			for _, texts := range c.writes {
				_ = send(w, c.schema, parse(t, c.schema, texts...)) // an error sticks
			}
			_, err := w.Finish()
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestWriterRefusesBadArguments(t *testing.T) {
	testkit.NoLeaks(t)
	schema := testkit.Schema(t, "k int64", "k")
	b := testkit.Block(t, schema, testkit.TextRow(t, schema, "1"))
	_, err := binlog.NewWriter(io.Discard, schema, binlog.Options{Mode: binlog.Off})
	require.ErrorContains(t, err, "not off")
	_, err = binlog.NewWriter(io.Discard, must(schema.WithReserved(block.CommitVersion)), binlog.Options{})
	require.ErrorContains(t, err, "reserved")
	require.ErrorContains(t, must(binlog.NewWriter(io.Discard, schema, binlog.Options{})).Write(b.View(), nil), "0 ops were given for 1 rows")
	require.ErrorContains(t, must(binlog.NewWriter(io.Discard, schema, binlog.Options{})).Write(b.View(), []binlog.Op{9}), "Op(9)")
}

type brokenSink struct{}

var errSink = errors.New("the sink is broken")

func (brokenSink) Write([]byte) (int, error) { return 0, errSink }

func TestFailingSinkAndAbortLeaveNoColumn(t *testing.T) {
	testkit.NoLeaks(t)
	schema := testkit.Schema(t, "k int64", "k")
	w := must(binlog.NewWriter(brokenSink{}, schema, binlog.Options{}))
	_ = send(w, schema, parse(t, schema, "I 1", "D 2")) // it may be buffered
	_, err := w.Finish()
	require.ErrorIs(t, err, errSink)

	w = must(binlog.NewWriter(io.Discard, schema, binlog.Options{}))
	require.NoError(t, send(w, schema, parse(t, schema, "I 1")))
	w.Abort()
	_, err = w.Finish()
	require.ErrorContains(t, err, "aborted")
}

func TestCopyDropsRecordsAndAdoptsAddedColumns(t *testing.T) {
	f, r := newFixture(t), testkit.Rand(t)
	for range testkit.Rounds(60) {
		m, mode := newModel(t, r, 300), pick(r, allModes)
		records := someChanges(r, m, mode)
		src := f.writeAnyhow(r, m.schema, mode, records)

		dropKey, keyOf := map[string]bool{}, func(rec record) string {
			return string(must(m.schema.EncodeKeys(testkit.Block(t, binlog.FileSchema(m.schema, mode), rec.row).View()))[0])
		}
		for _, rec := range records {
			dropKey[keyOf(rec)] = r.IntN(3) == 0
		}
		var drop []uint32
		for row, rec := range inFileOrder(records) {
			if dropKey[keyOf(rec)] {
				drop = append(drop, uint32(row))
			}
		}
		want := only(records, func(rec record) bool { return !dropKey[keyOf(rec)] })
		m.addColumn(r)
		for i := range want {
			want[i].row = padded(want[i].row, m.schema)
		}

		dst := f.create(m.schema, binlog.Options{Mode: mode, Segment: smallPages(r)}, func(w *binlog.Writer) {
			reader := f.open(src)
			if mode != binlog.Linked && len(reader.Segments()) == 0 && r.IntN(2) == 0 {
				require.NoError(t, binlog.Rewrite(t.Context(), w, f.openSegment(src), segment.NewRowSet(drop...)))
			} else {
				require.NoError(t, reader.CopyTo(t.Context(), w, segment.NewRowSet(drop...)))
			}
		})
		require.Equal(t, mode == binlog.Linked && len(want) > 0, len(f.open(dst).Segments()) > 0)
		requireRecords(t, want, must(collect(t, f.open(dst).Scan(t.Context(), binlog.ScanOptions{}))))
	}
}

func TestModeRoundTripsThroughText(t *testing.T) {
	for text, want := range map[string]binlog.Mode{"full": binlog.Full, "after": binlog.After, "off": binlog.Off, "linked": binlog.Linked} {
		var got binlog.Mode
		require.NoError(t, got.UnmarshalText([]byte(text)))
		require.Equal(t, want, got)
		require.Equal(t, text, string(must(got.MarshalText())))
	}
	require.ErrorContains(t, new(binlog.Mode).UnmarshalText([]byte("row")), "use full, linked, after or off")
}
