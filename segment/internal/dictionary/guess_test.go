//go:build amd64 && !purego

package dictionary

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// A kernel with another hash than its twin's would miss every value, and still give the right ids.
func TestKernelsMissOnlyWhatTheirTwinsMiss(t *testing.T) {
	t.Run("32 bits", checkMissedWords[int32])
	t.Run("64 bits", checkMissedWords[int64])
	t.Run("strings", func(t *testing.T) {
		var values encoding.Strings
		values.Reset()
		for i := range 2 * stripLen {
			values.Append([]byte("abcdefghijkl"[:i%13] + strconv.Itoa(i)))
		}
		ids := make([]uint32, stripLen)
		var d Strings
		d.Reset(stripLen)
		require.True(t, d.Encode(ids, values.Slice(stripLen/2, stripLen)))

		strip := values.Slice(0, stripLen)
		want := slices.Clone(d.missed[:d.guessScalar(ids, strip, 0, 0)])
		require.Less(t, len(want), stripLen)
		require.Equal(t, want, d.guess(ids, strip))
	})
}

func checkMissedWords[T kernel.Word](t *testing.T) {
	strip := make([]T, stripLen)
	for i := range strip {
		strip[i] = T(uint64(i) * silver)
	}
	ids := make([]uint32, stripLen)
	var d Words[T]
	d.Reset(stripLen)
	require.True(t, d.Encode(ids, strip[stripLen/2:]))

	got := slices.Clone(d.guess(ids, strip))
	require.Less(t, len(got), stripLen)
	require.Equal(t, d.missed[:d.guessScalar(ids, strip, 0, 0)], got)
}
