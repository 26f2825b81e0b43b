package table_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
)

func TestFullCompactionLeavesOneCleanSegmentAndNoRecord(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v int64"))
	for i := range 40 { // more than one merge takes
		f.load(fmt.Sprint(i, ",0"), fmt.Sprint(i+1, ",1"))
	}
	result := f.compact()
	require.Equal(t, [3]int{2, 40, 1}, [3]int{result.Commits, result.SegmentsBefore, result.SegmentsAfter})
	require.Zero(t, f.describe().Segments[0].Hidden)
	f.requireRows(append(numbered("%d,0", 0, 40, 1), "40,1")...)
	f.requireBinlog(40)
	require.Zero(t, f.compact().Commits)

	f.load(numbered("-%d", 0, 41, 1)...)
	require.Zero(t, f.compact().SegmentsAfter)
	f.vacuum(0)
	require.Empty(t, f.files("data/"))
}

func TestCompactionKeepsTheOrderOfATableWithoutAKey(t *testing.T) {
	f := newFixture(t, table.Definition{Schema: testkit.Schema(t, "n int64")}, table.Options{Compactor: table.NewCompactor(2)})
	random := testkit.Rand(t)
	var want []string
	for range 50 {
		rows := numbered("%d", len(want), len(want)+1+random.IntN(1+random.IntN(300)), 1)
		f.load(rows...)
		want = append(want, rows...)
	}
	for range 2 {
		got, err := scanText(t.Context(), f.reopened().snapshot(table.Latest), table.ScanOptions{})
		require.NoError(t, err)
		require.Equal(t, want, got)
		f.compact()
	}
}

func TestCompactionKeepsTheDeletesOfLoadsBesideIt(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,a", "3,a", "5,a", "7,a")
	f.load("2,a", "3,b", "4,a", "6,a")
	straddling := f.open(table.LoadOptions{MemtableSize: 1}, "-5", "6,d")

	gate := f.holdFirst(storagetest.PutIfAbsent, "_delta_log/")
	other := f.reopened()
	wait := inBackground(func() error { _, err := other.Compact(t.Context(), table.CompactOptions{Full: true}); return err })
	<-gate.Reached()
	f.load("-1", "3,c", "-4")
	gate.Release()
	require.NoError(t, wait())
	f.requireRows("2,a", "3,c", "5,a", "6,a", "7,a")

	c := f.commit(straddling)
	f.requireRows("2,a", "3,c", "6,d", "7,a")
	f.requireBinlog(c.Version-2, "D 5,a", "U- 6,a", "U+ 6,d")
}

func TestOfTwoCompactionsOfTheSameSegmentsOneCommits(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64"))
	f.load("1")
	f.load("2")
	gate := f.holdFirst(storagetest.PutIfAbsent, "_delta_log/")
	var late table.CompactResult
	wait := inBackground(func() (err error) { late, err = f.Compact(t.Context(), table.CompactOptions{}); return err })
	<-gate.Reached()
	f.reopened().compact()
	gate.Release()
	require.NoError(t, wait())
	require.Equal(t, table.CompactResult{Version: 3, SegmentsBefore: 2, SegmentsAfter: 1}, late)
	f.requireRows("1", "2")
	require.Len(t, f.files("data/"), 3)
}

func TestBackgroundCompactionBoundsSegmentsAndOutlivesAFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, keyed(t, "k int64"), table.Options{Compactor: table.NewCompactor(1)})
		for i := range 7 {
			f.load(fmt.Sprint(i))
		}
		f.fail(storagetest.Open, "data/", storagetest.Before)
		f.load("7")
		synctest.Wait()
		require.EqualValues(t, 1, f.Stats().CompactionFailures)
		require.Len(t, f.files("data/"), 8)

		f.store.Heal()
		for i := 8; i < 40; i++ {
			f.load(fmt.Sprint(i))
			synctest.Wait()
			require.Less(t, f.Stats().Segments, 8)
		}
		f.requireRows(numbered("%d", 0, 40, 1)...)
	})
}

func TestSmallSegmentsAreMergedWhileALongMergeRunsAndCloseEndsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, keyed(t, "k int64"), table.Options{Compactor: table.NewCompactor(2)})
		for i := range 7 {
			f.load(fmt.Sprint(i))
		}
		gate := f.holdFirst(storagetest.Open, f.files("data/")[0])
		f.load("7")
		<-gate.Reached()
		for i := 8; i < 16; i++ {
			f.load(fmt.Sprint(i))
		}
		synctest.Wait()
		require.Equal(t, 8+1, f.Stats().Segments)
		require.NoError(t, f.Close())
		require.Len(t, f.files("data/"), 16+1)
	})
}

// requireSegmentsInEachTablet checks that so many tablets each have so many segments.
func (f *fixture) requireSegmentsInEachTablet(tablets, segments int) {
	counts := map[flush.Tablet]int{}
	for _, s := range f.describe().Segments {
		counts[s.Tablet]++
	}
	require.Len(f.t, counts, tablets)
	for tablet, count := range counts {
		require.Equal(f.t, segments, count, "tablet %v", tablet)
	}
}

func TestCompactionMergesEachTabletByItselfInOneCommit(t *testing.T) {
	f := newFixture(t, monthly(t, 4))
	rows := monthlyRows(3, 80, "a")
	f.load(rows...)
	f.load(monthlyRows(3, 40, "a")...)
	require.Equal(t, 1, f.compact().Commits)
	f.requireSegmentsInEachTablet(12, 1)
	f.requireRows(rows...)
}

func TestBackgroundCompactionCommitsTheMergesOfManyTabletsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, monthly(t, 1), table.Options{Compactor: table.NewCompactor(1)})
		f.load(monthlyRows(4, 1, "a")...)
		for k := 1; k < 8; k++ {
			f.load(fmt.Sprint(k, ",2026-01-15,a"), fmt.Sprint(k, ",2026-02-15,a"), fmt.Sprint(k, ",2026-03-15,a"))
			synctest.Wait()
		}
		require.EqualValues(t, 1, f.Stats().Compactions)
		f.requireSegmentsInEachTablet(4, 1)
	})
}

func TestACompactionThatLosesOneTabletCommitsTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, monthly(t, 1))
		f.load("1,2026-01-15,a", "1,2026-02-15,a")
		f.load("2,2026-01-15,a")
		rival := f.reopened()
		overtakes := f.holdFirst(storagetest.PutIfAbsent, "_delta_log/")
		waitForRival := inBackground(func() error { _, err := rival.Compact(t.Context(), table.CompactOptions{}); return err })
		<-overtakes.Reached()

		// This compaction has January to merge, as the rival does, and February too.
		f.load("2,2026-02-15,a")
		gate := f.holdFirst(storagetest.PutIfAbsent, "_delta_log/")
		var result table.CompactResult
		wait := inBackground(func() (err error) { result, err = f.Compact(t.Context(), table.CompactOptions{}); return err })
		<-gate.Reached()
		overtakes.Release()
		require.NoError(t, waitForRival())
		gate.Release()
		require.NoError(t, wait())

		require.Equal(t, 1, result.Commits)
		f.requireSegmentsInEachTablet(2, 1)
		require.Len(t, f.files("data/"), 4+2)
	})
}

func TestAPurgeRewritesOnlyTheSegmentsWithHiddenRows(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64"))
	f.load(numbered("%d", 0, 100, 1)...)
	f.load("100")
	f.load("101")
	f.load("-7")
	before := f.describe().Segments
	result := must(f.Compact(t.Context(), table.CompactOptions{Purge: true}))
	after := f.describe().Segments
	require.Equal(t, before[1:], after[1:])
	require.EqualValues(t, 99, after[0].Rows)
	require.Equal(t, result.Version, must(f.Compact(t.Context(), table.CompactOptions{Purge: true})).Version)
}
