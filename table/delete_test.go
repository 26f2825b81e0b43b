package table_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// deleting returns the options of a delete by these filters, or of all rows if there is none.
func (f *fixture) deleting(where ...string) table.DeleteOptions {
	opts := table.DeleteOptions{All: len(where) == 0}
	for _, text := range where {
		opts.Filters = append(opts.Filters, must(segment.ParseFilter(f.Schema(), text)))
	}
	return opts
}

func (f *fixture) deleteWhere(where ...string) table.Commit {
	f.t.Helper()
	c, err := f.Delete(f.t.Context(), f.deleting(where...))
	require.NoError(f.t, err)
	return c
}

// overtakenDelete runs a delete, and calls meanwhile with another handle just before its commit is put.
func (f *fixture) overtakenDelete(opts table.DeleteOptions, meanwhile func(other *fixture)) (c table.Commit, err error) {
	other := f.reopened()
	gate := f.holdFirst(storagetest.PutIfAbsent, "_delta_log/")
	wait := inBackground(func() (err error) {
		c, err = f.Delete(f.t.Context(), opts)
		return err
	})
	<-gate.Reached()
	meanwhile(other)
	gate.Release()
	err = wait()
	return c, err
}

func keyless(t *testing.T, fields string) table.Definition {
	return table.Definition{Schema: testkit.Schema(t, fields)}
}

func inEveryMode(t *testing.T, test func(*testing.T, binlog.Mode)) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked, binlog.After, binlog.Off} {
		t.Run(mode.String(), func(t *testing.T) { test(t, mode) })
	}
}

func TestDroppingOneMonthOfTwelveOpensNoSegment(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode binlog.Mode) {
		def := withBinlog(monthly(t, 2), mode)
		def.Schema = must(testkit.Schema(t, "k int64, day date, v string", "k", "day").WithSequence("v"))
		f := newFixture(t, def)
		f.load(monthlyRows(12, 6, "a")...)
		f.load("-0,2026-03-15,b", "1,2026-03-15,b", "-0,2026-04-15,b") // vectors and tombstones
		f = f.reopened()

		files := f.files("data/")
		opened := f.opensDuring(".parquet", func() {
			require.EqualValues(t, 5, f.deleteWhere("day >= 2026-03-01", "day < 2026-04-01").Deleted)
		})
		require.Empty(t, opened)
		require.Equal(t, files, f.files("data/"), "it writes nothing but its commit")
		require.EqualValues(t, 11*6-1, f.describe().Rows)
		for _, s := range f.describe().Segments {
			require.NotEqual(t, "2026-03", s.Tablet.Partition)
		}
		if mode.HasBeforeImages() {
			want := append(numbered("D %d,2026-03-15,a @3", 2, 6, 1), "D 1,2026-03-15,b @3")
			require.ElementsMatch(t, want, f.changes(table.Since(2), table.ScannerOptions{}))
		}

		c := f.load("0,2026-03-15,a", "0,2026-04-15,a")
		require.Equal(t, [2]int64{1, 1}, [2]int64{c.Inserted, c.Stale}, "only the tombstones of March have gone")
	})
}

func TestASegmentIsDroppedUnreadOnlyIfItsStatisticsProveThatAllRowsMatch(t *testing.T) {
	long := strings.Repeat("x", 70)
	for _, c := range []struct {
		typ, where string
		rows, left []string
		unread     bool
	}{
		{"int64", "v >= 3", []string{"3", "9"}, nil, true},
		{"int64", "v > 3", []string{"3", "9"}, []string{"3"}, false},
		{"int64", "v < 9", []string{"3", "9"}, []string{"9"}, false},
		{"int64", "v != 2", []string{"3", "9"}, nil, true},
		{"int64", "v != 5", []string{"3", "5", "9"}, []string{"5"}, false},
		{"int64", "v in (3, 4)", []string{"3", "3"}, nil, true},
		{"int64", "v in (3, 9)", []string{"3", "5", "9"}, []string{"5"}, false},
		{"int64", "v >= 3", []string{"3", "NULL"}, []string{"NULL"}, false},
		{"int64", "v != 2", []string{"3", "NULL"}, []string{"NULL"}, false},
		{"int64", "v is null", []string{"NULL", "NULL"}, nil, true},
		{"int64", "v is null", []string{"NULL", "1"}, []string{"1"}, false},
		{"int64", "v is not null", []string{"1", "2"}, nil, true},
		{"float64", "v < 5", []string{"1.0", "NaN", "2.0"}, []string{"NaN"}, false},
		{"float64", "v < 5", []string{"1.0", "Infinity"}, []string{"Infinity"}, false},
		{"float64", "v != NaN", []string{"1.0", "NaN"}, []string{"NaN"}, false},
		{"float64", "v < 0", []string{"-0.0", "-1.0"}, []string{"-0.0"}, false},
		{"float32", "v > 0.1", []string{"0.1", "0.5"}, []string{"0.1"}, false},
		{"float32", "v = 0.1", []string{"0.1", "0.1"}, nil, true},
		{"string", "v = " + long[:64], []string{long[:64], long}, []string{long}, false},
		{"string", "v <= " + long, []string{long, long + "y"}, []string{long + "y"}, false},
		{"string", "v > w", []string{long, long + "y"}, nil, true},
		{"uint64", "v < 18446744073709551615", []string{"1", "18446744073709551615"}, []string{"18446744073709551615"}, false},
		{"timestamp(us)", "v <= 2026-01-01T00:00:00", []string{"2026-01-01T00:00:00", "2026-01-01T00:00:00.000001"}, []string{"2026-01-01T00:00:00.000001"}, false},
	} {
		t.Run(fmt.Sprintf("%s %.30s", c.typ, c.where), func(t *testing.T) {
			f := newFixture(t, keyless(t, "v "+c.typ))
			rowsOf := func(texts []string) (rows []testkit.Row) {
				for _, text := range texts {
					rows = append(rows, testkit.TextRow(t, f.Schema(), text))
				}
				return rows
			}
			b := testkit.Block(t, f.Schema(), rowsOf(c.rows)...)
			must(f.WithLoad(t.Context(), table.LoadOptions{}, func(l *table.Load) error { return l.Write(t.Context(), b.View()) }))
			opened := f.opensDuring(".parquet", func() { f.deleteWhere(c.where) })
			require.Equal(t, c.unread, len(opened) == 0)
			f.requireRows(blockText(testkit.Block(t, f.Schema(), rowsOf(c.left)...).View())...)
		})
	}
}

func TestADeleteSeesNullInAColumnThatASegmentLacks(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64"))
	f.load("1")
	f.addColumn("note string")
	f.load("2,a", "3,NULL")
	require.Zero(t, f.deleteWhere("note != a").Deleted)
	f.deleteWhere("note is null")
	f.requireRows("2,a")
	f.requireBinlog(4, "D 1", "D 3,NULL")
}

func TestADeleteTakesTheRowsThatMatchAtItsCommit(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode binlog.Mode) {
		for _, compacts := range []bool{false, true} {
			f := newFixture(t, withBinlog(keyed(t, "k int64, v string"), mode))
			f.load("1,old", "2,old", "3,keep", "4,keep")
			f.load("5,old", "6,keep")
			f.load("7,old", "8,old")
			c, err := f.overtakenDelete(f.deleting("v = old"), func(other *fixture) {
				other.load("1,keep", "3,old", "-7", "9,old")
				if compacts {
					other.compact()
					other.vacuum(0)
				}
			})
			require.NoError(t, err)
			require.EqualValues(t, 5, c.Deleted)
			f.requireRows("1,keep", "4,keep", "6,keep")
			if mode.HasBeforeImages() {
				f.requireBinlog(c.Version-1, "D 2,old", "D 3,old", "D 5,old", "D 8,old", "D 9,old")
			}

			var named []string
			for commit := range f.log().Commits(t.Context(), f.describe().OldestVersion+1, c.Version) {
				named = append(named, f.changeFiles(commit.Version)...)
			}
			require.Subset(t, named, f.files(deltalog.ChangeDir), "the change files of the lost attempt are gone")
		}
	})
}

func TestAnOvertakenDeleteReadsAndWritesNothingTwice(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,old", "2,keep")
	var written []string
	var reads atomic.Int64
	c, err := f.overtakenDelete(f.deleting("v = old"), func(other *fixture) {
		written = f.files(deltalog.ChangeDir)
		other.load("3,keep")
		f.store.Hook(func(_ context.Context, c storagetest.Call) storagetest.Fault {
			if c.Op == storagetest.ReadAt && strings.HasPrefix(c.Name, deltalog.DataDir) {
				reads.Add(1)
			}
			return storagetest.Fault{}
		})
	})
	require.NoError(t, err)
	require.Equal(t, written, f.changeFiles(c.Version))
	require.Zero(t, reads.Load())
}

func TestACompactionThatADeleteOvertakesBringsNoRowBack(t *testing.T) {
	for _, def := range []table.Definition{keyed(t, "k int64"), keyless(t, "k int64")} {
		for _, where := range []string{"k in (2, 4)", "k >= 5"} {
			f := newFixture(t, def)
			f.load("1", "2")
			f.load("3", "4")
			f.load("5", "6")
			gate := f.holdFirst(storagetest.Create, deltalog.DataDir)
			wait := inBackground(func() error {
				_, err := f.Compact(t.Context(), table.CompactOptions{})
				return err
			})
			<-gate.Reached()
			require.EqualValues(t, 2, f.deleteWhere(where).Deleted)
			want := f.rowsAt(table.Latest)
			gate.Release()
			require.NoError(t, wait())
			require.Equal(t, want, f.rowsAt(table.Latest))
			require.Len(t, f.describe().Segments, 1)
		}
	}
}

func TestDeletesWithoutAKeyReachEveryReaderAsWholeRows(t *testing.T) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked, binlog.After} {
		t.Run(mode.String(), func(t *testing.T) {
			f := newFixture(t, withBinlog(keyless(t, "k int64, v string"), mode))
			f.load("2,a", "1,b", "2,a")
			f.load("9,a")
			follower := f.scanner(table.Since(2), table.ScannerOptions{Follow: true})
			f.deleteWhere("v = a")
			f.load("2,a")
			f.deleteWhere()

			want := []string{"D 2,a @3", "D 2,a @3", "D 9,a @3", "I 2,a @4", "D 1,b @5", "D 2,a @5"}
			if mode != binlog.After {
				require.Equal(t, want, f.changes(table.Since(2), table.ScannerOptions{Mode: table.MinDelta}))
			}
			require.Equal(t, want, f.changes(table.Since(2), table.ScannerOptions{BatchRows: 1}))
			require.Equal(t, []string{"I 2,a @4"}, f.changes(table.Since(2), table.ScannerOptions{Mode: table.AppendOnly}))
			require.Equal(t, slices.Concat([]string{"I 1,b @3"}, want[3:]), f.changes(table.FromSnapshot(3), table.ScannerOptions{}))
			var followed []string
			for len(followed) < len(want) {
				followed = append(followed, recordTexts(t, must(follower.Poll(t.Context())))...)
			}
			require.Equal(t, want, followed)
		})
	}
}

func TestADeleteHasCDCActionsOnlyIfTheyShowAllOfIt(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64"))
	f.load("1", "2", "3")
	f.load("7")
	for _, c := range []struct {
		where string
		cdc   bool
	}{{"k = 1", true}, {"k >= 3", false}} {
		commit := string(must(storage.ReadFile(t.Context(), f.store, deltalog.CommitName(f.deleteWhere(c.where).Version))))
		require.Equal(t, c.cdc, strings.Contains(commit, `{"cdc":`))
		require.Contains(t, commit, `"dataChange":true`)
	}
}

func TestADroppedSegmentIsKeptAsLongAsItsChanges(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,a", "2,a", "3,a")
	f.load("-2")
	f.clock.advance(time.Hour)
	f.deleteWhere()
	f.vacuum(time.Minute)
	require.EqualValues(t, 2, f.describe().OldestVersion)
	want := []string{"D 1,a @3", "D 3,a @3"}
	require.Equal(t, want, f.reopened().changes(table.Since(2), table.ScannerOptions{}))
	dest := storage.NewMemory()
	f.backup(dest)
	f.requireBackup(dest)
	_, err := verifyStore(t.Context(), dest)
	require.NoError(t, err)

	f.clock.advance(time.Hour)
	f.vacuum(time.Minute)
	require.Empty(t, slices.Concat(f.files(deltalog.DataDir), f.files(deltalog.ChangeDir)))
}

func TestADeleteIsRefusedWithoutACommit(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.commit(f.open(table.LoadOptions{Label: "monday", Source: "queue", Offset: 5}, "1,a"))
	must(f.open(table.LoadOptions{Label: "held"}, "2,b").Prepare(t.Context(), table.PrepareOptions{}))
	some := f.deleting("k = 1").Filters
	for want, opts := range map[string]table.DeleteOptions{
		"either Filters or All": {},
		"needs either":          {All: true, Filters: some},
		`"nothing"`:             {Filters: []segment.Filter{{Column: "nothing", Op: segment.IsNull}}},
		"cannot take 0 values":  {Filters: []segment.Filter{{Column: "k"}}},
		`filter on "v"`:         {Filters: []segment.Filter{{Column: "v", Values: some[0].Values}}},
		"needs a source":        {All: true, Offset: 1},
		"was committed as":      {All: true, Label: "monday"},
		"already at offset 5":   {All: true, Source: "queue", Offset: 5},
		`"held"`:                {All: true, Label: "held"},
	} {
		_, err := f.Delete(t.Context(), opts)
		require.ErrorContains(t, err, want)
	}
	require.EqualValues(t, 2, f.Version())

	old := newFixtureIn(t, deltalog.Format1, keyed(t, "k int64"))
	_, err := old.Delete(t.Context(), old.deleting())
	require.ErrorIs(t, err, table.ErrNeedsUpgrade)
}

func TestADeleteThatLosesItsLabelOrIsOverdueLeavesNoFile(t *testing.T) {
	for want, meanwhile := range map[error]func(*fixture){
		table.ErrDuplicate: func(other *fixture) { other.commit(other.open(table.LoadOptions{Label: "once"})) },
		table.ErrOverdue: func(other *fixture) {
			other.clock.advance(time.Hour)
			must(other.Vacuum(t.Context(), time.Hour, table.VacuumOptions{OrphanAge: time.Second}))
		},
	} {
		f := newFixture(t, keyed(t, "k int64, v string"))
		f.load("1,a", "2,b")
		files := slices.Concat(f.files(deltalog.DataDir), f.files(deltalog.ChangeDir))
		opts := f.deleting("v = a")
		opts.Label = "once"
		_, err := f.overtakenDelete(opts, meanwhile)
		require.ErrorIs(t, err, want)
		require.Equal(t, files, slices.Concat(f.files(deltalog.DataDir), f.files(deltalog.ChangeDir)))
		require.EqualValues(t, 2, f.describe().Rows)
	}
}

func TestARepairMendsWhatADeleteWrote(t *testing.T) {
	for _, def := range []table.Definition{keyed(t, "k int64, v string, s int64"), keyless(t, "k int64, v string, s int64")} {
		build := func() *fixture {
			f := newFixture(t, def)
			f.load("1,a,1", "2,b,1", "3,a,1")
			if len(def.Schema.Key()) > 0 {
				f.load("4,a,1", "-5,NULL,1") // stays for its tombstone
			} else {
				f.load("1,a,1", "1,a,1")
			}
			f.deleteWhere("v = a")
			return f
		}
		f := build()
		f.spoil(f.lastVectorFile(), removed)
		result := f.repair()
		require.Zero(t, result.RevivedRows)
		require.Empty(t, result.LostVersions)
		f.reopened().requireRows("2,b,1")

		// Only the commit told of the dropped segment, and the report says so.
		f = build()
		f.load("6,c,1")
		f.spoil(deltalog.CommitName(3), emptied)
		require.Contains(t, fmt.Sprint(f.repair().Damaged), "if it dropped whole segments, those may be back")
		require.NotContains(t, f.reopened().rowsAt(table.Latest), "3,a,1")

		f = build()
		f.spoil(f.changeFiles(3)[1], removed)
		require.Contains(t, f.repair().LostChanges, int64(3))
		f = f.reopened()
		f.requireRows("2,b,1")
		_, gaps := f.changesAroundGaps(table.ScannerOptions{})
		require.Contains(t, gaps, int64(3))
	}
}

func TestOpenAndPreparedLoadsFollowADelete(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, withBinlog(keyed(t, "k int64, v string, w string"), mode))
		f.load("1,a,a", "2,a,a", "3,a,a", "4,a,a")
		partial := f.open(table.LoadOptions{Columns: []string{"k", "v"}, MemtableSize: 1}, "1,b", "-2")
		updateOnly := f.open(table.LoadOptions{UpdateOnly: true}, "4,b,b")
		prepared := must(f.open(table.LoadOptions{}, "3,c,c").Prepare(t.Context(), table.PrepareOptions{}))
		since := f.deleteWhere().Version

		f.commit(partial)
		_, err := updateOnly.Commit(t.Context())
		require.ErrorIs(t, err, flush.ErrNewKey)
		require.NoError(t, updateOnly.Close())
		must(f.reopened().CommitPrepared(t.Context(), prepared.ID))
		f.requireRows("1,b,NULL", "3,c,c")
		if mode != binlog.Off {
			f.requireBinlog(since, "I 1,b,NULL", "I 3,c,c")
		}
	})
}

func TestADeleteFollowsAnAlterUnlessItIsOfAFiltersColumn(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, withBinlog(keyed(t, "k int64, v string, w string"), mode))
		f.load("1,a,a", "2,b,b", "3,c,c")
		c, err := f.overtakenDelete(f.deleting("v = a"), func(other *fixture) {
			must(other.Alter(t.Context(), table.AlterOptions{Rename: map[string]string{"w": "x"}}))
		})
		require.NoError(t, err)
		require.EqualValues(t, 1, c.Deleted)

		// The new column of that name is NULL in every row, and the filter was not meant for it.
		_, err = f.overtakenDelete(f.deleting("v is null"), func(other *fixture) {
			must(other.Alter(t.Context(), table.AlterOptions{Drop: []string{"v"}}))
			other.addColumn("v string")
		})
		require.ErrorIs(t, err, flush.ErrConflict)
		require.Zero(t, f.deleteWhere("v is not null").Deleted, "the statistics of the dropped column prove nothing")
		f.requireRows("2,b,NULL", "3,c,NULL")
	})
}
