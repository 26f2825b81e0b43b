package table_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

func (f *fixture) restore(version int64) table.Commit {
	f.t.Helper()
	c, err := f.Restore(f.t.Context(), version, table.RestoreOptions{})
	require.NoError(f.t, err)
	return c
}

// restoreAround runs others on another handle once a restore has done its work and is about to commit.
func (f *fixture) restoreAround(version int64, others func(other *fixture)) (c table.Commit, err error) {
	other := f.reopened()
	gate := f.holdFirst(storagetest.PutIfAbsent, "_delta_log/")
	wait := inBackground(func() (err error) {
		c, err = f.Restore(f.t.Context(), version, table.RestoreOptions{})
		return err
	})
	<-gate.Reached()
	others(other)
	gate.Release()
	err = wait()
	return c, err
}

func TestRestoreBringsBackRowsAndTombstones(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		for _, compacted := range []bool{false, true} {
			f := newFixture(t, withBinlog(keyed(t, "k int64, v string, s int64"), mode))
			f.load("-1,NULL,2", "-4,NULL,2")
			then := f.load("1,a,5", "2,a,5", "3,a,5", "-4,NULL,5").Version
			f.load("2,b,9", "-3,NULL,9", "4,b,9", "5,b,9", "-6,NULL,9")
			if compacted {
				f.compact()
			}
			c := f.restore(then)
			require.Equal(t, table.Commit{
				Version: c.Version, Time: c.Time, Operation: table.OperationRestore, Restored: then,
				Rows: 3, Inserted: 1, Updated: 1, Deleted: 2, Unchanged: 1,
			}, c)
			f.requireBinlog(c.Version-1, "U- 2,b,9", "U+ 2,a,5", "I 3,a,5", "D 4,b,9", "D 5,b,9")
			f.requireRows("1,a,5", "2,a,5", "3,a,5")
			require.Equal(t, [4]int64{0, 0, 0, 3}, keyCounts(f.restore(then)))

			// Only the tombstone of 4 holds a row back.
			f.load("2,c,6", "4,stale,4", "5,c,1", "6,c,1")
			f.requireRows("1,a,5", "2,c,6", "3,a,5", "5,c,1", "6,c,1")
			require.Equal(t, [4]int64{0, 0, 5, 0}, keyCounts(f.restore(0)))
			f.requireNoOrphans()
		}
	})
}

func TestRestoreReadsNoSegmentThatHasStayedAsItWas(t *testing.T) {
	for _, def := range []table.Definition{withBinlog(keyed(t, "k int64"), binlog.Linked), {Schema: testkit.Schema(t, "k int64")}} {
		f := newFixture(t, def)
		then := f.load(numbered("%d", 0, 100, 1)...).Version
		f.load("100", "101")
		f.fail(storagetest.Open, deltalog.DataDir, storagetest.Before)
		require.Equal(t, [4]int64{0, 0, 2, 100}, keyCounts(f.reopened().restore(then)))
	}
}

func TestRestoreCatchesUpWithWhatCommitsFirst(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, withBinlog(keyed(t, "k int64, v string, s int64"), mode))
		then := f.load("1,a,5", "2,a,5", "3,a,5", "4,a,5", "-5,NULL,5").Version
		f.load("1,b,9", "2,b,9", "6,b,9")
		c, err := f.restoreAround(then, func(other *fixture) {
			other.load("1,c,9", "-3,NULL,9", "5,c,9")
			other.compact()
		})
		require.NoError(t, err)
		f.requireBinlog(c.Version-1, "U- 1,c,9", "U+ 1,a,5", "U- 2,b,9", "U+ 2,a,5", "I 3,a,5", "D 5,c,9", "D 6,b,9")
		require.EqualValues(t, 1, f.load("5,stale,4").Stale)
		f.requireRows("1,a,5", "2,a,5", "3,a,5", "4,a,5")
		f.requireNoOrphans()
	})
}

func TestRestoreWithoutAKeyPairsRowsByTheirValues(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, table.Definition{Schema: testkit.Schema(t, "k int64, v string"), Binlog: mode})
		f.load("1,a", "2,a", "2,a")
		then := f.load("3,a", "4,NULL").Version
		f.replace("4,NULL", "2,a", "9,z", "3,a", "3,a")
		c, err := f.restoreAround(then, func(other *fixture) {
			other.load("8,z")
			other.compact()
		})
		require.NoError(t, err)
		f.requireBinlog(c.Version-1, "I 1,a", "I 2,a", "D 3,a", "D 8,z", "D 9,z")
		require.Equal(t, []string{"4,NULL", "2,a", "3,a", "1,a", "2,a"}, must(scanText(t.Context(), f.snapshot(table.Latest), table.ScanOptions{})))
		require.Equal(t, [4]int64{0, 0, 0, 5}, keyCounts(f.restore(then)))
		f.requireNoOrphans()
	})
}

func TestRestoreKeepsAColumnThatIsAddedMeanwhile(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	then := f.load("1,a", "2,a", "3,a").Version
	f.load("1,b")
	c, err := f.restoreAround(then, func(other *fixture) {
		must(other.AddColumns(t.Context(), must(block.ParseSchema("w int32")).Fields()...))
		other.load("2,a,7", "3,a,NULL")
	})
	require.NoError(t, err)
	f.requireBinlog(c.Version-1, "U- 1,b,NULL", "U+ 1,a,NULL", "U- 2,a,7", "U+ 2,a,NULL")
	f.requireNoOrphans()
}

func TestRestoreSaysWhyAVersionCannotComeBack(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,a")
	then := f.load("2,a").Version
	f.load("1,b")
	_, err := f.Restore(t.Context(), then+2, table.RestoreOptions{})
	require.ErrorIs(t, err, table.ErrFutureVersion)
	_, err = f.Restore(t.Context(), table.Latest, table.RestoreOptions{})
	require.ErrorContains(t, err, "not a version")

	// The vacuum of another handle takes a row that the restore has come to need.
	_, err = f.reopened().restoreAround(then, func(other *fixture) {
		other.compact()
		other.clock.advance(time.Second)
		other.vacuum(0)
	})
	require.ErrorIs(t, err, table.ErrExpired)
	_, err = f.Restore(t.Context(), then, table.RestoreOptions{})
	require.ErrorContains(t, err, "version 2 has expired: vacuum has kept the versions from")
	f.requireRows("1,b", "2,a")
	f.requireNoOrphans()

	_, err = newFixtureIn(t, deltalog.Format1, keyed(t, "k int64")).Restore(t.Context(), 0, table.RestoreOptions{})
	require.ErrorIs(t, err, table.ErrNeedsUpgrade)
}

func TestALabelledRestoreIsAppliedOnce(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64"))
	then := f.load("1").Version
	once := table.RestoreOptions{Label: "undo"}
	must(f.Restore(t.Context(), then, once))
	f.load("2")
	_, err := f.Restore(t.Context(), then, once)
	require.ErrorIs(t, err, table.ErrDuplicate)
	f.requireRows("1", "2")
}
