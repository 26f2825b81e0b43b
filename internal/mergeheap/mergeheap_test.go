package mergeheap_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/cowseg/cowseg/internal/mergeheap"
)

type visit struct {
	key    string
	source int
}

// Keys are mostly zeros, and about as long as the heap's prefix, so that many differ only
// in their length or past the prefix. Each source reuses one buffer for its keys.
func TestAMergeVisitsByKeyAndThenBySource(t *testing.T) {
	key := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 0, 0, 0, 0, 0xff}), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		sources := rapid.SliceOfN(rapid.SliceOfN(key, 0, 20), 0, 20).Draw(t, "sources")
		var want []visit
		for source, keys := range sources {
			slices.SortFunc(keys, bytes.Compare)
			for _, k := range keys {
				want = append(want, visit{string(k), source})
			}
		}
		slices.SortStableFunc(want, func(a, b visit) int { return strings.Compare(a.key, b.key) })

		buffers := make([][]byte, len(sources))
		next := func(source int) []byte {
			buffers[source] = append(buffers[source][:0], sources[source][0]...)
			sources[source] = sources[source][1:]
			return buffers[source]
		}
		heap := mergeheap.New(len(sources))
		for source, keys := range slices.Backward(sources) {
			if len(keys) > 0 {
				heap.Push(source, next(source))
			}
		}
		var got []visit
		for heap.Len() > 0 {
			source := heap.Top()
			got = append(got, visit{string(heap.TopKey()), source})
			tied := slices.ContainsFunc(want[len(got):], func(v visit) bool {
				return v.key == string(heap.TopKey()) && v.source != source
			})
			require.Equal(t, tied, heap.TopIsTied())
			if len(sources[source]) > 0 {
				heap.ReplaceTop(next(source))
			} else {
				heap.Pop()
			}
		}
		require.Equal(t, want, got)
	})
}

func TestTopIsComparesTheWholeKeyAndIsFalseWhenEmpty(t *testing.T) {
	heap := mergeheap.New(1)
	require.False(t, heap.TopIs(nil))
	heap.Push(0, []byte("a"))
	require.True(t, heap.TopIs([]byte("a")))
	require.False(t, heap.TopIs([]byte("a\x00")))
}
