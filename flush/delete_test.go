package flush_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage/storagetest"
)

func (r *rig) deleteOptions(mode binlog.Mode) flush.DeleteOptions {
	name := func(n int) string { return fmt.Sprint("delete-", n) }
	return flush.DeleteOptions{Cache: r.cache, Store: r.store, Name: name, Schema: r.schema, Binlog: mode}
}

// twoSegments loads the keys 0 to 3 and 4 to 7, and hides the second row of each. It returns
// deletions of the keys 0 and 3, and of the second segment.
func (r *rig) twoSegments() []flush.Deletion {
	r.load("0,a", "1,b", "2,c", "3,d")
	r.load("4,e", "5,f", "6,g", "7,h")
	for i := range r.segments {
		r.segments[i].Deleted = segment.NewRowSet(1)
	}
	return []flush.Deletion{{Segment: r.segments[0], Rows: segment.NewRowSet(0, 1, 3)}, {Segment: r.segments[1], Whole: true}}
}

func TestDeleteHidesAndLogsTheLiveRowsAndReadsOnlyThoseThatItCopies(t *testing.T) {
	for _, keyed := range []bool{true, false} {
		for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked, binlog.After, binlog.Off} {
			t.Run(fmt.Sprintf("%v,keyed=%t", mode, keyed), func(t *testing.T) {
				r := newRig(t, "k int64, v string", flush.PoolOptions{})
				if !keyed {
					r.schema = testkit.Schema(t, "k int64, v string")
				}
				deletions := r.twoSegments()
				r.cache.Forget(r.segments[0].Name)
				r.cache.Forget(r.segments[1].Name)
				opens := r.store.Count(storagetest.Open)
				res, err := r.pool.Delete(t.Context(), deletions, r.deleteOptions(mode))
				require.NoError(t, err)
				if mode == binlog.Full || mode == binlog.After {
					opens++
				}
				require.Equal(t, opens, r.store.Count(storagetest.Open))

				want := []string{"delete 0,a", "delete 3,d", "delete 4,e", "delete 6,g", "delete 7,h"}
				if mode == binlog.Off {
					want = nil
				} else if mode == binlog.After && keyed {
					want = []string{"delete 0,NULL", "delete 3,NULL", "delete 4,NULL", "delete 6,NULL", "delete 7,NULL"}
				}
				require.Equal(t, want, r.records(res))
				require.EqualValues(t, 5, res.Deleted)
				r.segments, err = res.Apply(r.segments)
				require.NoError(t, err)
				require.Equal(t, []string{"2,c"}, r.rows())
			})
		}
	}
}

func TestADeleteCommitsWithALoad(t *testing.T) {
	r := newRig(t, "k int64, v string", flush.PoolOptions{})
	r.load("0,a", "1,b", "2,c")
	l := r.begin(flush.Options{}).send("1,new")
	loaded := l.finish()
	after, err := loaded.Apply(r.segments)
	require.NoError(t, err)
	deleted, err := r.pool.Delete(t.Context(), []flush.Deletion{{Segment: after[0], Rows: segment.NewRowSet(0, 1)}}, r.deleteOptions(binlog.Full))
	require.NoError(t, err)

	both := loaded.With(deleted)
	r.publish(both)
	require.Equal(t, []string{"1,new", "2,c"}, r.rows())
	require.Equal(t, []string{"delete 0,a", "update_preimage 1,b", "update_postimage 1,new"}, r.records(both))
	require.Equal(t, 1, loaded.Bitmaps[after[0].Name].Len(), "the load's own Result is as it was")
}

func TestADeleteStaysWithinItsMemory(t *testing.T) {
	r := newRig(t, bulkFields, flush.PoolOptions{})
	l := r.begin(flush.Options{})
	require.NoError(t, l.Write(t.Context(), r.bulk(0, 1000)))
	l.commit()
	o := r.deleteOptions(binlog.Full)
	o.Memory = 300 << 10
	res, err := r.pool.Delete(t.Context(), []flush.Deletion{{Segment: r.segments[0], Rows: segment.FirstRows(999)}}, o)
	require.NoError(t, err)
	require.Len(t, r.records(res), 999)
	file, err := r.cache.Open(t.Context(), res.Changes[0].Name)
	require.NoError(t, err)
	defer file.Close()
	require.GreaterOrEqual(t, file.Describe().RowGroups, 9, "a batch of a megabyte of rows is a third of the memory")
}

func TestAFailedDeleteLeavesNoFile(t *testing.T) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked} {
		r := newRig(t, "k int64, v string", flush.PoolOptions{})
		deletions := r.twoSegments()
		deletions[1] = flush.Deletion{Segment: r.segments[1], Rows: segment.NewRowSet(2)}
		files := r.files()
		for n := int64(1); ; n++ {
			var calls atomic.Int64
			r.store.Hook(func(_ context.Context, c storagetest.Call) storagetest.Fault {
				if c.Op == storagetest.Remove || c.Op == storagetest.Abort || calls.Add(1) != n {
					return storagetest.Fault{}
				}
				return storagetest.Fault{Err: storagetest.ErrInjected, When: n%2 == 0}
			})
			_, err := r.pool.Delete(t.Context(), deletions, r.deleteOptions(mode))
			r.store.Heal()
			if calls.Load() < n {
				require.NoError(t, err)
				require.Greater(t, n, int64(4))
				break
			}
			require.ErrorIs(t, err, storagetest.ErrInjected)
			require.Equal(t, files, r.files())
		}
	}
}

func TestDeleteRefusesWhatCannotBeRight(t *testing.T) {
	r := newRig(t, "k int64, v string", flush.PoolOptions{})
	good := r.twoSegments()
	longer := r.segments[0]
	longer.Rows++
	for want, deletions := range map[string][]flush.Deletion{
		"twice":              {good[0], good[0]},
		"beyond the 4":       {{Segment: r.segments[0], Rows: segment.NewRowSet(4)}},
		"but 5 were written": {{Segment: longer, Rows: segment.NewRowSet(4)}},
	} {
		_, err := r.pool.Delete(t.Context(), deletions, r.deleteOptions(binlog.Full))
		require.ErrorContains(t, err, want)
	}
	_, err := r.pool.Delete(t.Context(), good, flush.DeleteOptions{})
	require.ErrorContains(t, err, "needs the options")
	require.NoError(t, r.pool.Close())
	_, err = r.pool.Delete(t.Context(), good, r.deleteOptions(binlog.Full))
	require.ErrorIs(t, err, flush.ErrClosed)
}

func TestAMergeDropsTheTombstonesThatADeleteWouldUncover(t *testing.T) {
	r := newRig(t, "k int64, s int64", flush.PoolOptions{})
	r.load("-1,5", "-3,5", "-9,5")
	r.load("0,7", "1,7", "2,7", "3,7", "4,7")
	uncovers := func(holder flush.Segment, rows ...uint32) bool {
		deletions := []flush.Deletion{{Segment: r.segments[1], Rows: segment.NewRowSet(rows...), Whole: rows == nil}}
		found, err := flush.Uncovers(t.Context(), r.cache, r.schema, r.horizon, deletions, holder)
		require.NoError(t, err)
		return found
	}
	// Fewer rows than tombstones are looked up among those, and otherwise the other way round.
	require.True(t, uncovers(r.segments[0], 3))
	require.False(t, uncovers(r.segments[0], 2))
	require.True(t, uncovers(r.segments[0]))
	require.False(t, uncovers(r.segments[0], 0, 2, 4))

	merged, err := r.pool.Merge(t.Context(), r.segments[:1], flush.MergeOptions{
		Cache: r.cache, Store: r.store, Schema: r.schema, Name: func(int) string { return "merged" }, Superseding: r.history(),
	})
	require.NoError(t, err)
	require.EqualValues(t, 1, merged.Segments[0].Tombstones)
	require.False(t, uncovers(merged.Segments[0]))

	r.horizon = column.IntValue(6)
	require.False(t, uncovers(r.segments[0], 3) || uncovers(r.segments[0]), "a tombstone below the horizon holds nothing back")
}

// Each case lists the first and the last value of its partitions, so those tell whether all would pass.
func TestALayoutCoversAPartitionExactlyIfAllItsValuesPass(t *testing.T) {
	for _, c := range []struct {
		typ    string
		unit   flush.PartitionUnit
		values string
	}{
		{"date", flush.ByMonth, "1969-12-01 1969-12-31 2024-02-01 2024-02-15 2024-02-29 2024-03-01 2024-03-15 2024-03-31 1969-12-15"},
		{"date", flush.ByValue, "1969-12-31 1970-01-01 NULL"},
		{"timestamp(us)", flush.ByYear, "2024-01-01T00:00:00 2024-06-01T00:00:00 2024-12-31T23:59:59.999999 NULL"},
		{"timestamp(s)", flush.ByDay, "1969-12-31T00:00:00 1969-12-31T12:00:00 1969-12-31T23:59:59"},
		{"timestamp(ns)", flush.ByHour, "2024-01-01T05:00:00 2024-01-01T05:30:00 2024-01-01T05:59:59.999999999"},
		{"int32", flush.ByValue, "-10 2 10 NULL"},
		{"decimal(5,2)", flush.ByValue, "-1.50 0.00 10.25"},
		{"bool", flush.ByValue, "false true"},
		{"string", flush.ByValue, " (null) (empty) a%2F a/ é NULL"},
	} {
		s := testkit.Schema(t, "p "+c.typ)
		layout := flush.Layout{PartitionBy: "p", Unit: c.unit}
		var rows []testkit.Row
		for text := range strings.SplitSeq(c.values, " ") {
			rows = append(rows, testkit.TextRow(t, s, text))
		}
		b := testkit.Block(t, s, rows...).View()
		for op := segment.Equal; op <= segment.IsNotNull; op++ {
			for _, operand := range rows {
				f := segment.Filter{Column: "p", Op: op}
				if op < segment.IsNull {
					f.Values = operand
				}
				requireCovers(t, layout, b, f)
			}
		}
	}
}

func requireCovers(t *testing.T, layout flush.Layout, b block.View, f segment.Filter) {
	covers, err := layout.Covers(b.Schema())
	require.NoError(t, err)
	tablets, err := layout.Tablets(b.Schema(), b)
	require.NoError(t, err)
	passes, err := segment.Match(b, []segment.Filter{f})
	require.NoError(t, err)
	var failing []flush.Tablet
	for row, tablet := range tablets {
		if !passes[row] {
			failing = append(failing, tablet)
		}
	}
	for _, tablet := range tablets {
		require.Equal(t, !slices.Contains(failing, tablet), covers(tablet, f), "%v in %v", f, tablet)
	}
}

func TestALayoutCoversNoPartitionThatReachesBeyondItsNameOrItsType(t *testing.T) {
	long := strings.Repeat("x", 70)
	for _, c := range []struct {
		typ           string
		unit          flush.PartitionUnit
		op            segment.Op
		operand, a, b column.Value
	}{
		{"timestamp(ns)", flush.ByYear, segment.Less, column.IntValue(0), column.IntValue(math.MaxInt64), column.IntValue(math.MaxInt64 - 1)},
		{"timestamp(ns)", flush.ByYear, segment.Greater, column.IntValue(0), column.IntValue(math.MinInt64), column.IntValue(math.MinInt64 + 1)},
		{"timestamp(s)", flush.ByYear, segment.Less, column.IntValue(0), column.IntValue(1e12), column.IntValue(1e12 + 1)},
		{"string", flush.ByValue, segment.Less, column.StringValue(long), column.StringValue(long), column.StringValue(long + "y")},
		{"string", flush.ByValue, segment.Equal, column.StringValue(long), column.StringValue(long), column.StringValue(long + "y")},
	} {
		b := testkit.Block(t, testkit.Schema(t, "p "+c.typ), testkit.Row{c.a}, testkit.Row{c.b})
		requireCovers(t, flush.Layout{PartitionBy: "p", Unit: c.unit}, b.View(), segment.Filter{Column: "p", Op: c.op, Values: []column.Value{c.operand}})
	}
}
