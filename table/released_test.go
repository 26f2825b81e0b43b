package table_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

// testdata/v1 was written by format version 1, and must never be written again: what a
// release stored has to open in every later one. NAME.txt is all that table NAME holds.
//
//	types    every type, nested too; snappy; dictionary, delta and plain pages; indexes
//	history  a sequence column, tombstones, a horizon, partial updates, labels, a source, an
//	         added column, both kinds of deletion vector, compaction, vacuum, checkpoints; zstd
//	after    a composite key and the binlog without before images
//	events   no key and no compression

// releasedAt is the clock under which they were written.
var releasedAt = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func openReleased(t *testing.T, name string) *table.Table {
	return openCopy(t, filepath.Join("testdata/v1", name), releasedAt.Add(time.Hour))
}

// openCopy opens a copy of the table in a folder, under a clock that stands still.
func openCopy(t *testing.T, folder string, now time.Time) *table.Table {
	testkit.NoLeaks(t)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
	tbl, err := table.Open(t.Context(), storage.NewLocal(dir), table.Options{Now: func() time.Time { return now }})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, tbl.Close()) })
	return tbl
}

func printRows(out io.Writer, b *block.Block) {
	defer b.Release()
	for _, row := range testkit.Rows(b.View()) {
		fmt.Fprintln(out, row)
	}
}

func rowsAt(t *testing.T, tbl *table.Table, version int64, filters ...segment.Filter) string {
	s, err := tbl.SnapshotAt(t.Context(), version)
	require.NoError(t, err)
	defer s.Close()
	var out strings.Builder
	for b, err := range s.Scan(t.Context(), table.ScanOptions{Filters: filters}) {
		require.NoError(t, err)
		printRows(&out, b)
	}
	return out.String()
}

func changesFrom(t *testing.T, tbl *table.Table, from table.Position) string {
	return changesWith(t, tbl, from, table.ScannerOptions{})
}

func changesWith(t *testing.T, tbl *table.Table, from table.Position, options table.ScannerOptions) string {
	s := table.NewScanner(options)
	defer s.Close()
	require.NoError(t, s.Add(t.Context(), "released", tbl, from))
	var out strings.Builder
	for {
		batch, err := s.Poll(t.Context())
		if errors.Is(err, io.EOF) {
			return out.String()
		}
		require.NoError(t, err)
		printRows(&out, batch.Block)
	}
}

func wholeTable(t *testing.T, tbl *table.Table) string {
	var out strings.Builder
	def := tbl.Definition()
	fmt.Fprintln(&out, def.Schema, "|", def.Schema.KeyNames(), def.Schema.Sequence(), def.Binlog, def.Codec, def.Indexes, def.Blooms)
	for c, err := range tbl.History(t.Context(), -1, table.Latest) {
		require.NoError(t, err)
		fmt.Fprintln(&out, c.Version, c.Time.UnixMilli(), c.Operation, c.Label, c.Source, c.Offset, c.Rows, c.Inserted, c.Updated, c.Deleted, c.Stale)
	}
	return out.String() + "rows\n" + rowsAt(t, tbl, tbl.Version()) + "changes\n" + changesFrom(t, tbl, table.Position{})
}

func TestTablesOfFormatVersion1ReadWhole(t *testing.T) {
	for _, name := range []string{"types", "history", "after", "events"} {
		t.Run(name, func(t *testing.T) {
			tbl := openReleased(t, name)
			require.Equal(t, string(must(os.ReadFile("testdata/v1/"+name+".txt"))), wholeTable(t, tbl))
			must(tbl.Verify(t.Context()))
			must(tbl.Compact(t.Context(), table.CompactOptions{Full: true}))
			must(tbl.Verify(t.Context()))
		})
	}
}

func TestTheIndexesOfFormatVersion1StillAnswer(t *testing.T) {
	tbl := openReleased(t, "types")
	for name, want := range map[string]int{"id = 7": 1, "kind = k1": 20, "word = w7": 1} {
		filter := must(segment.ParseFilter(tbl.Schema(), name))
		require.Equal(t, want, strings.Count(rowsAt(t, tbl, tbl.Version(), filter), "\n"), name)
	}
}

func TestATableOfFormatVersion1RemembersWhatItHasSeen(t *testing.T) {
	tbl := openReleased(t, "history")
	for _, resent := range []table.LoadOptions{{Label: "label-3"}, {Source: "queue", Offset: 30}} {
		_, err := tbl.Begin(t.Context(), resent)
		require.ErrorIs(t, err, table.ErrDuplicate)
	}
	position := must(table.ParsePosition(string(must(os.ReadFile("testdata/v1/history.position")))))
	require.Equal(t, changesFrom(t, tbl, table.Since(position.Version())), "[0 \"v0\" 1 NULL \"delete\" 36]\n"+changesFrom(t, tbl, position))

	l := must(tbl.Begin(t.Context(), table.LoadOptions{Columns: []string{"k", "s"}}))
	defer l.Close()
	row := func(k, s int64) testkit.Row { return testkit.Row{column.IntValue(k), column.IntValue(s)} }
	// A tombstone above the horizon, one below it, and a live row.
	require.NoError(t, l.Write(t.Context(), testkit.Block(t, must(tbl.Schema().Project("k", "s")), row(0, 8), row(-1, 1), row(1, 9)).View()))
	c := must(l.Commit(t.Context()))
	require.Equal(t, []int64{1, 1, 1}, []int64{c.Stale, c.Inserted, c.Updated})
}

func TestTablesOfFormatVersion1UpgradeAndReadTheSame(t *testing.T) {
	for _, name := range []string{"types", "history", "after", "events"} {
		t.Run(name, func(t *testing.T) {
			tbl := openReleased(t, name)
			last := tbl.Version()
			rows := rowsAt(t, tbl, last)
			changes := changesFrom(t, tbl, table.Position{})

			version, upgraded, err := tbl.Upgrade(t.Context())
			require.NoError(t, err)
			require.True(t, upgraded)
			require.Equal(t, last+1, version)
			require.Equal(t, rows, rowsAt(t, tbl, last))
			require.Equal(t, rows, rowsAt(t, tbl, version))
			require.Equal(t, changes, changesFrom(t, tbl, table.Position{}))
			must(tbl.Verify(t.Context()))
		})
	}
}

func TestATableOfFormatVersion1KeepsItsPositionsThroughLoadsAndAnUpgrade(t *testing.T) {
	tbl := openReleased(t, "history")
	f := &fixture{t: t, Table: tbl}
	position := must(table.ParsePosition(string(must(os.ReadFile("testdata/v1/history.position"))))).Until(table.Latest)
	require.True(t, position.Partial())
	released := changesFrom(t, tbl, position)
	kept := map[int64]string{}
	for version := f.describe().OldestVersion; version <= tbl.Version(); version++ {
		kept[version] = rowsAt(t, tbl, version)
	}

	f.load("5,before,20")
	require.Equal(t, 1, f.describe().Format)
	require.True(t, f.upgrade())
	require.Equal(t, 2, f.describe().Format)
	f.load("7,after,20")
	f.load("9000,new,20")

	require.Equal(t, released+`[5 "v5" 1 NULL "update_preimage" 40]
[5 "before" 20 NULL "update_postimage" 40]
[7 "v7" 1 NULL "update_preimage" 42]
[7 "after" 20 NULL "update_postimage" 42]
[9000 "new" 20 NULL "insert" 43]
`, changesFrom(t, tbl, position))
	for version, rows := range kept {
		require.Equal(t, rows, rowsAt(t, tbl, version), "version %d", version)
	}
	for _, resent := range []table.LoadOptions{{Label: "label-3"}, {Source: "queue", Offset: 30}} {
		_, err := tbl.Begin(t.Context(), resent)
		require.ErrorIs(t, err, table.ErrDuplicate)
	}
	require.EqualValues(t, 1, f.load("0,below its tombstone,8").Stale)
	must(tbl.Verify(t.Context()))
}
