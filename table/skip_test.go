package table_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// keyCounts returns the keys that a commit inserted, updated, deleted and left unchanged.
func keyCounts(c table.Commit) [4]int64 {
	return [4]int64{c.Inserted, c.Updated, c.Deleted, c.Unchanged}
}

func TestUnchangedRowsWriteNoFile(t *testing.T) {
	inEveryKind(t, func(t *testing.T, k kind) {
		f := newFixtureIn(t, k.format, withBinlog(keyed(t, "k int64, v string"), k.mode))
		f.load("1,a", "2,NULL")
		files := f.files(deltalog.DataDir)
		changes := f.files(deltalog.ChangeDir)
		c := f.commit(f.open(table.LoadOptions{SkipUnchanged: true, Sorted: true}, "1,a", "2,NULL"))
		require.Equal(t, [4]int64{0, 0, 0, 2}, keyCounts(c))
		require.Equal(t, files, f.files(deltalog.DataDir))
		require.Equal(t, changes, f.files(deltalog.ChangeDir))
		require.Empty(t, f.files(deltalog.SpillDir))
	})
}

func TestSkippedRowsTakeEffectIfAnotherLoadChangesThem(t *testing.T) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked} {
		for _, prepared := range []bool{false, true} {
			f := newFixture(t, withBinlog(keyed(t, "k int64, v string"), mode))
			f.load("1,a", "2,a", "3,a", "4,a", "5,a")
			l := f.open(table.LoadOptions{SkipUnchanged: true, MemtableSize: 1}, "1,a", "2,a", "3,a", "4,b", "5,b")
			require.NoError(t, send(t, l, nil, "5,a"))
			commit := func() table.Commit { return f.commit(l) }
			if prepared {
				id := must(l.Prepare(t.Context(), table.PrepareOptions{})).ID
				require.NoError(t, l.Close())
				commit = func() table.Commit { return must(f.reopened().CommitPrepared(t.Context(), id)) }
			}
			f.load("1,x", "-2", "4,b")
			since := f.compact().Version
			require.Equal(t, [4]int64{1, 1, 0, 3}, keyCounts(commit()))
			f.requireBinlog(since, "U- 1,x", "U+ 1,a", "I 2,a")
			f.requireRows("1,a", "2,a", "3,a", "4,b", "5,a")
		}
	}
}

func TestAllNaNsAreUnchangedButNotBothZeros(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v float64"))
	f.load("1,NaN", "2,0")
	otherNaN := math.Float64frombits(0xfff8_0000_0000_0123)
	rows := testkit.Block(t, f.Schema(),
		testkit.Row{column.IntValue(1), column.FloatValue(otherNaN)},
		testkit.Row{column.IntValue(2), column.FloatValue(math.Copysign(0, -1))})
	c, err := f.WithLoad(t.Context(), table.LoadOptions{SkipUnchanged: true}, func(l *table.Load) error {
		return l.Write(t.Context(), rows.View())
	})
	require.NoError(t, err)
	require.Equal(t, [4]int64{0, 1, 0, 1}, keyCounts(c))
}
