package table_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// repairedWithout returns a copy of the table that was repaired after the loss of one commit.
func (f *fixture) repairedWithout(version int64) *fixture {
	g := *f
	g.store = storeOf(f.t, contents(f.t, f.store))
	g.spoil(deltalog.CommitName(version), func([]byte) []byte { return nil })
	require.Len(f.t, g.repair().Damaged, 1)
	repaired := g.reopened()
	must(repaired.Verify(f.t.Context()))
	return repaired
}

func TestARepairFindsTheDeletesOfALostReplaceOrRestore(t *testing.T) {
	withBeforeImages(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, withBinlog(keyed(t, "k int64, v string"), mode))
		f.load("1,a", "2,a", "3,a")
		f.clock.advance(time.Second)
		lost := f.replace("1,a", "2,b", "4,b").Version
		f.clock.advance(time.Second)
		f.load("9,z")
		f.repairedWithout(lost).requireRows("1,a", "2,b", "4,b", "9,z")

		f = newFixture(t, table.Definition{Schema: testkit.Schema(t, "k int64"), Binlog: mode})
		then := f.load("1", "2").Version
		f.replace("2", "2", "3")
		f.clock.advance(time.Second)
		lost = f.restore(then).Version
		f.clock.advance(time.Second)
		f.load("9")
		f.repairedWithout(lost).requireRows("1", "2", "9")
	})
}
