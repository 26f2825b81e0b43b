package bitmap_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/cowseg/cowseg/internal/bitmap"
)

func TestBulkOperationsMatchOneBitAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, from, to := rapid.IntRange(0, 300).Draw(t, "n"), rapid.IntRange(0, 20).Draw(t, "from"), rapid.IntRange(0, 20).Draw(t, "to")
		bytes := func(bits int) []byte {
			return rapid.SliceOfN(rapid.Byte(), bitmap.Bytes(bits), bitmap.Bytes(bits)).Draw(t, "bits")
		}
		src, dst, fill := bytes(from+n), bytes(to+n), rapid.Bool().Draw(t, "fill")
		copied, filled, count := slices.Clone(dst), slices.Clone(dst), 0
		for i := range n {
			bitmap.Set(copied, to+i, bitmap.Get(src, from+i))
			bitmap.Set(filled, to+i, fill)
			if bitmap.Get(src, from+i) {
				count++
			}
		}
		require.Equal(t, count, bitmap.Count(src, from, n))
		bitmap.Copy(dst, to, src, from, n)
		require.Equal(t, copied, dst)
		bitmap.Fill(dst, to, n, fill)
		require.Equal(t, filled, dst)
	})
}
