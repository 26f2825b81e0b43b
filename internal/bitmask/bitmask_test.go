package bitmask_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/cowseg/cowseg/internal/bitmask"
)

func TestRangesAgreeWithBitByBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, from, at := rapid.IntRange(0, 300).Draw(t, "n"), rapid.IntRange(0, 20).Draw(t, "from"), rapid.IntRange(0, 20).Draw(t, "at")
		bits := func(n int) []byte {
			return rapid.SliceOfN(rapid.Byte(), bitmask.Size(n), bitmask.Size(n)).Draw(t, "bits")
		}
		src, dst, fill := bits(from+n), bits(at+n), rapid.Bool().Draw(t, "fill")
		copied, filled := slices.Clone(dst), slices.Clone(dst)
		put := map[bool]func([]byte, int){true: bitmask.Set, false: bitmask.Clear}
		var set []uint32
		for i := range n {
			put[bitmask.Get(src, from+i)](copied, at+i)
			put[fill](filled, at+i)
			if bitmask.Get(src, from+i) {
				set = append(set, uint32(i))
			}
		}
		require.Equal(t, len(set), bitmask.Count(src, from, from+n))
		bitmask.Copy(dst, at, src, from, n)
		require.Equal(t, copied, dst)
		bitmask.Fill(dst, at, n, fill)
		require.Equal(t, filled, dst)
		aligned := bits(n)
		bitmask.Copy(aligned, 0, src, from, n)
		require.Equal(t, set, bitmask.AppendSet(nil, aligned, n))
	})
}
