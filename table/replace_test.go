package table_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

var replacing = table.LoadOptions{Replace: true}

func (f *fixture) replace(rows ...string) table.Commit {
	f.t.Helper()
	return f.commit(f.open(replacing, rows...))
}

// withBeforeImages runs a test in both modes whose binlog requireBinlog can show whole.
func withBeforeImages(t *testing.T, test func(*testing.T, binlog.Mode)) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked} {
		t.Run(mode.String(), func(t *testing.T) { test(t, mode) })
	}
}

// storedRows returns the rows in the files of the newest version, hidden ones included.
func (f *fixture) storedRows() (rows int64) {
	for _, s := range f.describe().Segments {
		rows += s.Rows
	}
	return rows
}

// requireNoOrphans checks that every file is one that the log names.
func (f *fixture) requireNoOrphans() {
	f.t.Helper()
	files := f.files("")
	f.clock.advance(time.Second)
	_, err := f.Vacuum(f.t.Context(), time.Hour, table.VacuumOptions{OrphanAge: 1})
	require.NoError(f.t, err)
	require.Subset(f.t, f.files(""), files)
}

func TestReplaceWritesAndLogsOnlyTheDifferences(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, withBinlog(keyed(t, "k int64, v string"), mode))
		f.load("1,a", "2,a", "3,a")
		since := f.load("4,a").Version
		c := f.replace("1,a", "2,b", "5,a")
		require.Equal(t, table.OperationReplace, c.Operation)
		require.Equal(t, [4]int64{1, 1, 2, 1}, keyCounts(c))
		f.requireRows("1,a", "2,b", "5,a")
		f.requireBinlog(since, "U- 2,a", "U+ 2,b", "D 3,a", "D 4,a", "I 5,a")
		require.EqualValues(t, 3+2, f.storedRows())

		// Other engines see an update as one only through cdc actions.
		for _, file := range must(f.log().Read(t.Context(), c.Version)).Changes {
			require.Equal(t, mode == binlog.Full, file.CDC)
		}
		files := f.files(deltalog.DataDir)
		require.Equal(t, [4]int64{0, 0, 0, 3}, keyCounts(f.replace("5,a", "2,b", "1,a")))
		require.Equal(t, files, f.files(deltalog.DataDir))
	})
}

func TestReplaceIsJudgedAtItsCommit(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		for _, prepared := range []bool{false, true} {
			def := withBinlog(keyed(t, "k int64, v string, s int64"), mode)
			def.Layout = flush.Layout{Buckets: 3}
			f := newFixture(t, def)
			f.load("1,a,5", "2,a,5", "3,a,5", "4,a,5", "-9,NULL,5")
			l := f.open(replacing, "1,a,5", "2,a,5", "3,b,5", "9,a,1")
			commit := func() table.Commit { return f.commit(l) }
			if prepared {
				id := must(l.Prepare(t.Context(), table.PrepareOptions{})).ID
				require.NoError(t, l.Close())
				commit = func() table.Commit {
					c := must(f.reopened().CommitPrepared(t.Context(), id))
					require.Equal(t, table.Committed, must(f.FindPrepared(t.Context(), id)).State)
					return c
				}
			}
			f.load("1,x,9", "3,b,5", "-4,NULL,6", "7,x,9")
			since := f.compact().Version
			c := commit()
			require.Equal(t, table.OperationReplace, c.Operation)
			require.Equal(t, [4]int64{1, 1, 1, 2}, keyCounts(c))
			f.requireBinlog(since, "U- 1,x,9", "U+ 1,a,5", "D 7,x,9", "I 9,a,1")
			f.requireRows("1,a,5", "2,a,5", "3,b,5", "9,a,1")
			f.requireNoOrphans()
		}
	})
}

func TestReplaceLeavesOnlyItsOwnSequenceValuesAndTombstones(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string, s int64"))
	f.load("1,a,50", "2,a,50", "3,a,50", "-4,NULL,50", "-5,NULL,50", "-6,NULL,50")
	c := f.replace("1,a,50", "2,b,3", "2,stale,2", "4,b,3", "-6,NULL,3")
	require.Equal(t, [4]int64{1, 1, 1, 1}, keyCounts(c))
	require.EqualValues(t, 1, c.Stale)

	// The old tombstone of 4 must not come back when its row goes.
	f.load("-4,NULL,4")
	require.EqualValues(t, 1, f.load("2,c,4", "3,c,1", "4,c,5", "5,c,1", "6,stale,2", "6,c,3").Stale)
	f.requireRows("1,a,50", "2,c,4", "3,c,1", "4,c,5", "5,c,1", "6,c,3")
}

func TestADeleteCarriesOnTheSequenceValueThatAReplaceHasLowered(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, s int64"))
	f.load("1,50", "2,50")
	l := f.open(table.LoadOptions{Columns: []string{"k"}}, "-1", "-2")
	f.replace("1,3", "2,50")
	f.commit(l)
	f.load("1,4", "2,4")
	f.requireRows("1,4")
}

func TestReplaceWithoutAKeyOrWithoutRowsReadsNoSegment(t *testing.T) {
	for _, c := range []struct {
		def  table.Definition
		rows []string
	}{
		{def: table.Definition{Schema: testkit.Schema(t, "k int64, v string")}, rows: []string{"1,a", "1,a"}},
		{def: keyed(t, "k int64, v string")},
	} {
		f := newFixture(t, c.def)
		f.load("1,a", "2,a")
		l := f.reopened().open(replacing, c.rows...)
		since := f.load("3,a").Version
		f.fail(storagetest.Open, deltalog.DataDir, storagetest.Before)
		require.Equal(t, [4]int64{int64(len(c.rows)), 0, 3, 0}, keyCounts(f.commit(l)))
		f.store.Heal()
		f.requireRows(c.rows...)
		require.EqualValues(t, len(c.rows), f.storedRows())
		f.requireBinlog(since, slices.Concat(slices.Repeat([]string{"I 1,a"}, len(c.rows)), []string{"D 1,a", "D 2,a", "D 3,a"})...)
	}
}

func TestAReplaceThatDoesNotCommitLeavesNoFile(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, s int64"))
	f.load("1,1", "2,1", "-3,1")
	once := table.LoadOptions{Replace: true, Label: "monday"}
	l := f.open(once, "1,1", "4,1")
	f.commit(f.open(table.LoadOptions{Label: "monday"}, "5,1"))
	_, err := l.Commit(t.Context())
	require.ErrorIs(t, err, table.ErrDuplicate)
	require.NoError(t, l.Close())
	f.requireRows("1,1", "2,1", "5,1")
	f.requireNoOrphans()
}

func TestReplaceRefusesWhatLeavesTheTableUndefined(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	for _, opts := range []table.LoadOptions{
		{Columns: []string{"k"}}, {PartialRows: true}, {UpdateOnly: true}, {UnchangedSince: f.snapshot(table.Latest)},
	} {
		opts.Replace = true
		_, err := f.Begin(t.Context(), opts)
		require.ErrorContains(t, err, "a load that replaces the table has whole rows")
	}
	old := newFixtureIn(t, deltalog.Format1, keyed(t, "k int64"))
	_, err := old.Begin(t.Context(), replacing)
	require.ErrorIs(t, err, table.ErrNeedsUpgrade)
}
