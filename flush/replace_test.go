package flush_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
)

func TestAnEngineReplacesItsTableWithALoadADeleteAndAMerge(t *testing.T) {
	r := newRig(t, "k int64, v string, s int64", flush.PoolOptions{})
	r.load("1,a,9", "2,a,9", "3,a,9", "-4,NULL,9", "-5,NULL,9")
	old := r.segments[0]
	l := r.begin(flush.Options{Replace: true}).send("1,a,9", "2,b,1", "4,b,1")
	res := l.finish()
	l.Keep()
	require.Len(t, res.Kept, 1)
	require.True(t, res.Kept[old.Name].Equal(segment.NewRowSet(0)))

	others := segment.FirstRows(uint32(old.Rows)).Without(res.Kept[old.Name])
	old.Deleted = res.Bitmaps[old.Name]
	deleted, err := r.pool.Delete(t.Context(), []flush.Deletion{{Segment: old, Rows: others}}, flush.DeleteOptions{
		Cache: r.cache, Store: r.store, Schema: r.schema, Name: func(n int) string { return fmt.Sprint("deletes-", n) },
	})
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"update_preimage 2,a,9", "update_postimage 2,b,1", "delete 3,a,9", "insert 4,b,1"}, r.records(res.With(deleted)))

	old.Deleted = others
	copied, err := r.pool.Merge(t.Context(), []flush.Segment{old}, flush.MergeOptions{
		Cache: r.cache, Store: r.store, Schema: r.schema, Name: func(n int) string { return fmt.Sprint("copy-", n) }, DropTombstones: true,
	})
	require.NoError(t, err)
	r.segments = append(copied.Segments, res.Segments...)
	r.load("5,c,1")
	require.Equal(t, []string{"1,a,9", "2,b,1", "4,b,1", "5,c,1"}, r.rows())
}
