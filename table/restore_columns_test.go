package table_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
)

// everyAlteration turns "k int32, gone string, a string, b string, s int32" into
// "id int64, b string, a string, at int64, gone string". The last is a new column.
func everyAlteration() table.AlterOptions {
	return table.AlterOptions{
		Drop:   []string{"gone"},
		Rename: map[string]string{"k": "id", "a": "b", "b": "a", "s": "at"},
		Widen:  map[string]column.Type{"id": column.Int64.Type(), "at": column.Int64.Type()},
		Add:    must(block.ParseSchema("gone string")).Fields(),
	}
}

const alteredFields = "k int32, gone string, a string, b string, s int32"

func TestRestoreReadsAnOldVersionInTheColumnsOfToday(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		for _, meanwhile := range []bool{false, true} {
			def := withBinlog(keyed(t, alteredFields), mode)
			def.Layout = flush.Layout{Buckets: 2}
			f := newFixture(t, def)
			then := f.load("1,x,a,b,5", "2,x,a,b,5", "3,x,a,b,5", "-4,NULL,NULL,NULL,5").Version
			f.load("1,y,a,b,5", "2,x,c,b,9", "4,x,a,b,9")
			alter := func(f *fixture) {
				must(f.Alter(t.Context(), everyAlteration()))
				f.load("3,a,b,5,new", "5000000000,a,b,5000000000,new")
			}
			var c table.Commit
			if meanwhile {
				c = must(f.restoreAround(then, alter))
			} else {
				alter(f)
				c = f.restore(then)
			}
			f.requireBinlog(c.Version-1, "U- 2,c,b,9,NULL", "U+ 2,a,b,5,NULL", "U- 3,a,b,5,new", "U+ 3,a,b,5,NULL",
				"D 4,a,b,9,NULL", "D 5000000000,a,b,5000000000,new")
			require.EqualValues(t, 1, f.load("4,stale,b,4,NULL").Stale)
			f.requireRows("1,a,b,5,NULL", "2,a,b,5,NULL", "3,a,b,5,NULL")
			f.requireNoOrphans()
		}
	})
}

func TestRestoreWithoutAKeyComparesRowsInTheColumnsOfToday(t *testing.T) {
	f := newFixture(t, table.Definition{Schema: testkit.Schema(t, alteredFields), Layout: flush.Layout{PartitionBy: "k"}})
	then := f.load("1,x,a,b,5", "1,x,a,b,6", "2,x,a,b,5").Version
	f.replace("1,y,a,b,5", "2,x,b,a,5")
	must(f.Alter(t.Context(), everyAlteration()))
	require.Equal(t, [4]int64{2, 0, 1, 1}, keyCounts(f.restore(then)))
	f.requireRows("1,a,b,5,NULL", "1,a,b,6,NULL", "2,a,b,5,NULL")
}

func TestAReplaceFollowsADroppedColumnButNotARenamedOne(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, gone string, v string, s int64"))
	f.load("1,x,a,5", "2,x,a,5", "3,x,a,5", "-4,NULL,NULL,5")
	l := f.open(replacing, "1,x,a,5", "2,x,b,1")
	since := must(f.Alter(t.Context(), table.AlterOptions{Drop: []string{"gone"}})).Version
	require.Equal(t, [4]int64{0, 1, 1, 1}, keyCounts(f.commit(l)))
	require.Len(t, must(f.log().Read(t.Context(), since+1)).Added, 2) // the load's segment, and a copy of the kept row
	f.requireRows("1,a,5", "2,b,1")

	l = f.open(replacing, "1,a,5")
	must(f.Alter(t.Context(), table.AlterOptions{Rename: map[string]string{"v": "w"}}))
	_, err := l.Commit(t.Context())
	require.ErrorIs(t, err, flush.ErrConflict)
	require.NoError(t, l.Close())
	f.requireRows("1,a,5", "2,b,1")
	f.requireNoOrphans()
}
