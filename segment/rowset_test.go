package segment_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/segment"
)

func TestRowSetOperationsLeaveTheirOperandsAlone(t *testing.T) {
	var empty segment.RowSet
	a, b := segment.NewRowSet(3, 1, 3, math.MaxUint32), segment.NewRowSet(3, 4)
	require.Equal(t, []uint32{1, 3, 4, math.MaxUint32}, slices.Collect(a.Union(b).All()))
	require.Equal(t, []uint32{4}, slices.Collect(b.Without(a).All()))
	require.True(t, a.Without(a).Equal(empty) && empty.Union(a).Equal(a) && a.Without(empty).Equal(a) && segment.NewRowSet().Equal(empty))
	require.False(t, a.Equal(b) || a.Equal(empty) || empty.Contains(0) || a.Contains(4))
	require.Equal(t, []int{3, 2, 0}, []int{a.Len(), b.Len(), empty.Len()})
}

func TestRowSetsSurviveJSON(t *testing.T) {
	sets := []segment.RowSet{{}, segment.NewRowSet(1, 2, 3, 4, 5, 1<<20)}
	text, err := json.Marshal(sets)
	require.NoError(t, err)
	var got []segment.RowSet
	require.NoError(t, json.Unmarshal(text, &got))
	require.True(t, slices.EqualFunc(sets, got, segment.RowSet.Equal))
}

func FuzzAnyBytesGiveASoundRowSetOrAnError(f *testing.F) {
	for _, rows := range [][]uint32{nil, {7}, {1, 2, 3, 4, 5, 6, 1 << 20}} {
		data, err := segment.NewRowSet(rows...).MarshalBinary()
		require.NoError(f, err)
		f.Add(data)
		f.Add(data[:len(data)-1])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		set := segment.NewRowSet(99)
		if set.UnmarshalBinary(data) != nil {
			require.True(t, set.Equal(segment.NewRowSet(99)))
			return
		}
		if set.Len() < 1<<20 {
			rows := slices.Collect(set.All())
			require.IsIncreasing(t, rows)
			require.True(t, set.Equal(segment.NewRowSet(rows...)))
		}
	})
}
