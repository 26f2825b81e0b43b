package table_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
)

// testdata/v2 was written by the command in format 2, and like testdata/v1 must never be written again.
//
//	types     every type, nested too; zstd; indexes; segments that hold their after images
//	history   tombstones, a horizon, partial rows, dropped, renamed and widened columns, a late index,
//	          delete, replace and restore, removed commits, a pending and an aborted prepared load
//	tablets   months of two buckets, the linked binlog and then the full one, a dropped month
//	events    no key, no compression, the binlog without before images; delete and restore
//	upgraded  a table of format 1, upgraded and loaded into
//	repaired  a lost segment that was given up
//	dense     no binlog, and a dictionary of a whole range of integers

func openFormat2(t *testing.T, name string) *table.Table {
	soonAfterItWasWritten := time.Date(2026, 12, 31, 6, 0, 0, 0, time.UTC)
	return openCopy(t, "testdata/v2/"+name, soonAfterItWasWritten)
}

// everyKeptVersion is wholeTable, and then the rows of the earlier versions.
func everyKeptVersion(t *testing.T, tbl *table.Table) string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s%+v\n", wholeTable(t, tbl), tbl.Definition().Layout)
	f := &fixture{t: t, Table: tbl}
	for version := f.describe().OldestVersion; version < tbl.Version(); version++ {
		fmt.Fprintf(&out, "version %d\n%s", version, rowsAt(t, tbl, version))
	}
	return out.String()
}

func TestTablesOfFormatVersion2ReadWhole(t *testing.T) {
	for _, name := range []string{"types", "history", "tablets", "events", "upgraded"} {
		t.Run(name, func(t *testing.T) {
			tbl := openFormat2(t, name)
			require.Equal(t, string(must(os.ReadFile("testdata/v2/"+name+".txt"))), everyKeptVersion(t, tbl))
			must(tbl.Verify(t.Context()))
			must(tbl.Compact(t.Context(), table.CompactOptions{Full: true}))
			must(tbl.Verify(t.Context()))
		})
	}
}

func TestARepairedTableOfFormatVersion2StaysSound(t *testing.T) {
	tbl := openFormat2(t, "repaired")
	require.Equal(t, "[2 \"b\"]\n[1 \"c\"]\n[4 \"d\"]\n", rowsAt(t, tbl, tbl.Version()))
	require.Equal(t, "[4 \"d\" \"insert\" 5]\n", changesFrom(t, tbl, table.Since(4)))
	must(tbl.Verify(t.Context()))
}

func TestTheDictionariesAndIndexesOfFormatVersion2StillAnswer(t *testing.T) {
	dense := openFormat2(t, "dense")
	var want strings.Builder
	for id := range 2100 {
		level := id*7%23 - 3
		if id == 2090 {
			level += 1000
		}
		fmt.Fprintf(&want, "[%d %d \"w%d\"]\n", id, level, id*id%5)
	}
	require.Equal(t, want.String(), rowsAt(t, dense, dense.Version()))

	types := openFormat2(t, "types")
	for text, want := range map[string]int{"id = 7": 1, "kind = k1": 20, "word = changed": 1} {
		filter := must(segment.ParseFilter(types.Schema(), text))
		require.Equal(t, want, strings.Count(rowsAt(t, types, types.Version(), filter), "\n"), text)
	}
}

func TestThePositionsOfFormatVersion2Resume(t *testing.T) {
	for name, c := range map[string]struct {
		options table.ScannerOptions
		since   int64
		read    int // the records after that version, when the position was taken
	}{
		"history": {since: 10, read: 3},
		"tablets": {options: table.ScannerOptions{Shard: table.Shard{Index: 1, Count: 2}}, read: 2},
	} {
		tbl := openFormat2(t, name)
		position := must(table.ParsePosition(strings.TrimSpace(string(must(os.ReadFile("testdata/v2/" + name + ".position"))))))
		all := strings.SplitAfter(changesWith(t, tbl, table.Since(c.since), c.options), "\n")
		require.Equal(t, strings.Join(all[c.read:], ""), changesWith(t, tbl, position, c.options), name)
	}
}

func TestATableOfFormatVersion2RemembersWhatItHasSeen(t *testing.T) {
	tbl := openFormat2(t, "history")
	f := &fixture{t: t, Table: tbl}
	// The commits of these have been removed.
	for _, resent := range []table.LoadOptions{{Label: "first"}, {Source: "queue", Offset: 30}} {
		_, err := tbl.Begin(t.Context(), resent)
		require.ErrorIs(t, err, table.ErrDuplicate)
	}
	require.Equal(t, table.Aborted, must(tbl.FindPreparedByLabel(t.Context(), "aborted")).State)

	pending := must(tbl.FindPreparedByLabel(t.Context(), "pending"))
	c := must(tbl.CommitPrepared(t.Context(), pending.ID))
	require.Equal(t, `[6 "v6" 5 NULL "update_preimage" 36]
[6 "pending" 9 "p" "update_postimage" 36]
[41 "pending" 9 "p" "insert" 36]
`, changesFrom(t, tbl, table.Since(c.Version-1)))

	require.EqualValues(t, 1, f.load("0,below its tombstone,8,x").Stale)
	require.EqualValues(t, 1, f.load("1,its tombstone is below the horizon,1,x").Inserted)
	must(tbl.Verify(t.Context()))
}
