package table_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

const sequencedFields = "k int64, s int64, v string"

func (f *fixture) tombstones() (n int64) {
	for _, s := range f.describe().Segments {
		n += s.Tombstones
	}
	return n
}

func TestAnOlderTombstoneDoesNotOutliveADelete(t *testing.T) {
	for name, loads := range map[string][][]string{
		"in another segment": {{"-1,5", "-2,5", "3,5,keep"}, {"1,9,go"}},
		"in two segments":    {{"-1,4", "3,5,keep"}, {"-1,5", "-2,5"}, {"1,9,go"}},
		"among many rows":    {{"-1,5", "-2,5"}, {"0,9,go", "1,9,go", "3,5,keep", "4,9,go"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, keyed(t, sequencedFields))
			for _, rows := range loads {
				f.load(rows...)
			}
			before := f.Version()
			require.Equal(t, before+2, f.deleteWhere("v = go").Version, "a compaction comes first")
			require.EqualValues(t, 1, f.tombstones())
			f.load("1,1,early", "2,1,stale")
			f.requireRows("1,1,early", "3,5,keep")
		})
	}
}

func TestTheTombstonesOfOtherKeysOutliveTheirSegmentsRowsButNotADeleteOfAll(t *testing.T) {
	f := newFixture(t, keyed(t, sequencedFields))
	f.load("1,5,go", "-2,5", "3,5,go")
	require.EqualValues(t, 2, f.deleteWhere("v = go").Version, "no compaction is needed")
	f.compact()
	f.load("1,1,early", "2,1,stale")
	f.requireRows("1,1,early")

	f.load("-3,7")
	f.load("3,8,back")
	require.Empty(t, f.opensDuring(".parquet", func() { f.deleteWhere() }))
	require.Empty(t, f.describe().Segments)
	f.load("2,1,early", "3,1,early")
	f.requireRows("2,1,early", "3,1,early")
}

func TestATombstoneThatComesDuringADeleteIsMergedAwayToo(t *testing.T) {
	f := newFixture(t, keyed(t, sequencedFields))
	f.load("1,1,go", "-2,5")
	_, err := f.overtakenDelete(f.deleting("v = go"), func(other *fixture) {
		other.load("-1,5", "-3,5")
		other.load("1,9,go", "2,9,go")
	})
	require.NoError(t, err)
	f.load("1,1,early", "2,1,early", "3,1,stale")
	f.requireRows("1,1,early", "2,1,early")
}

func TestALoadForgetsTheSequenceValuesThatADeleteHasTakenAway(t *testing.T) {
	inEveryMode(t, func(t *testing.T, mode binlog.Mode) {
		f := newFixture(t, withBinlog(keyed(t, sequencedFields), mode))
		f.load("1,9,go", "2,9,go", "3,9,go", "4,9,keep")
		// Prepare writes a stale row, a row with the value 9 and a tombstone with it. The key 5 is right
		// as it is, and so would keep that tombstone's segment in the commit.
		stale := f.open(table.LoadOptions{}, "1,5,late")
		carrying := f.open(table.LoadOptions{Columns: []string{"k", "v"}}, "2,carried", "-3", "5,new")
		ids := []int64{
			must(stale.Prepare(t.Context(), table.PrepareOptions{})).ID,
			must(carrying.Prepare(t.Context(), table.PrepareOptions{})).ID,
		}
		f.deleteWhere("v = go")
		for _, id := range ids {
			must(f.CommitPrepared(t.Context(), id))
		}
		f.requireRows("1,5,late", "2,NULL,carried", "4,9,keep", "5,NULL,new")
		require.EqualValues(t, 1, f.load("3,1,early").Inserted)
	})
}

// Two handles keep deleting the same keys and writing them again, and compact as they go.
func TestDeletesCommitAmongLoadsThatKeepLeavingTombstones(t *testing.T) {
	f := newFixture(t, keyed(t, sequencedFields), table.Options{Compactor: table.NewCompactor(1)})
	var sequence atomic.Int64
	var done atomic.Bool
	var loaders errgroup.Group
	for _, handle := range []*fixture{f, f.reopened()} {
		loaders.Go(func() (err error) {
			for round := 0; err == nil && !done.Load(); round++ {
				format := []string{"-%%d,%d", "%%d,%d,go"}[round%2]
				rows := numbered(fmt.Sprintf(format, sequence.Add(1)), 0, 4, 1)
				_, err = handle.WithLoad(t.Context(), table.LoadOptions{}, func(l *table.Load) error { return send(t, l, nil, rows...) })
			}
			return err
		})
	}
	defer func() {
		done.Store(true)
		require.NoError(t, loaders.Wait())
	}()
	for withRows := 0; withRows < 3*testkit.Rounds(1); {
		c := f.deleteWhere("v = go")
		if c.Deleted == 0 {
			continue
		}
		withRows++
		// The loads keep the four keys alike, so all of them had a row.
		s := f.snapshot(c.Version)
		require.Zero(t, s.Rows())
		for _, info := range s.Describe().Segments {
			require.Zero(t, info.Tombstones)
		}
	}
}

func (r *sweptRun) deleteWhere(tab *table.Table, i int) error {
	below := segment.Filter{Column: "k", Op: segment.Less, Values: []column.Value{column.IntValue(int64(sweptLoads[i].deleteBelow))}}
	c, err := tab.Delete(r.t.Context(), table.DeleteOptions{Filters: []segment.Filter{below}, Label: fmt.Sprint(i)})
	if err == nil {
		r.version = c.Version
		r.loads++
	}
	return err
}

// The sweeps of every operation have no tombstones, so this one fails the compaction ahead of a delete too.
func TestAFaultAtEveryCallOfADeleteLeavesItWholeOrAbsent(t *testing.T) {
	f := newFixture(t, keyed(t, sequencedFields))
	f.load("-1,5", "-2,5", "3,5,keep", "4,5,go")
	f.load("1,9,go")
	whole := contents(t, f.store)
	sample := sweepSample(testkit.Seed(t))
	for n, reached := int64(1), true; reached; n++ {
		if !sample(int(n)) {
			continue
		}
		g := *f
		g.store = storeOf(t, whole)
		g = *g.reopened()
		var calls atomic.Int64
		g.store.Hook(func(context.Context, storagetest.Call) storagetest.Fault {
			if calls.Add(1) < n {
				return storagetest.Fault{}
			}
			return storagetest.Fault{Err: storagetest.ErrInjected, When: n%2 == 0}
		})
		_, err := g.Delete(t.Context(), g.deleting("v = go"))
		g.store.Heal()
		reached = calls.Load() >= n

		g = *g.reopened()
		deleted := g.describe().Rows == 1
		if !errors.Is(err, table.ErrUnknownOutcome) {
			require.Equal(t, err == nil, deleted, "call %d: %v", n, err)
		}
		g.load("1,1,early", "2,1,stale")
		if deleted {
			g.requireRows("1,1,early", "3,5,keep")
		} else {
			g.requireRows("1,9,go", "3,5,keep", "4,5,go")
		}
		must(g.Verify(t.Context()))
	}
}

func TestNoDataFileKeepsADeletedKeyAfterACompactionAndAVacuum(t *testing.T) {
	const key = "ann@example.org"
	def := keyed(t, "k string, s int64")
	def.Codec = segment.Uncompressed
	f := newFixture(t, def)
	f.load("abe,1", "-"+key+",1", "zoe,1")
	f.load("adam,1", key+",2", "zack,1")
	f.deleteWhere("k = " + key)
	holders := func(prefix string) (names []string) {
		for _, name := range f.files(prefix) {
			if strings.Contains(string(must(storage.ReadFile(t.Context(), f.store, name))), key) {
				names = append(names, name)
			}
		}
		return names
	}
	require.NotEmpty(t, holders(deltalog.ChangeDir))
	f.compact()
	f.vacuum(0)
	require.Empty(t, holders(""))
}

// Both merges drop a tombstone because its key has a row. The restore takes that row away, and
// counts on the tombstone.
func TestAMergeThatARestoreOvertakesLosesNoTombstone(t *testing.T) {
	for name, merge := range map[string]func(*fixture) error{
		"ahead of a delete": func(f *fixture) error {
			_, err := f.Delete(t.Context(), f.deleting("v = go"))
			return err
		},
		"a compaction": func(f *fixture) error {
			_, err := f.Compact(t.Context(), table.CompactOptions{})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, keyed(t, sequencedFields))
			f.load("-1,5", "2,5,keep")
			f.load("1,9,go")
			gate := f.holdFirst(storagetest.Create, deltalog.DataDir)
			wait := inBackground(func() error { return merge(f) })
			<-gate.Reached()
			must(f.reopened().Restore(t.Context(), 1, table.RestoreOptions{}))
			gate.Release()
			require.NoError(t, wait())
			f.load("1,1,stale")
			f.requireRows("2,5,keep")
		})
	}
}
