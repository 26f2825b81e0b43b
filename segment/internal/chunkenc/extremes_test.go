package chunkenc

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/cowseg/cowseg/segment/internal/encoding"
)

// Many of the strings have one head, and some differ from others only by zeros at their ends.
func TestExtremesAreTheLeastAndGreatestOfEachPage(t *testing.T) {
	front := rapid.SampledFrom([]string{"", "sixteen bytes ..", strings.Repeat("\xff", 9)})
	word := rapid.Custom(func(t *rapid.T) string {
		return front.Draw(t, "front") + string(rapid.SliceOfN(rapid.ByteRange(0, 2), 0, 9).Draw(t, "end"))
	})
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfNDistinct(word, 4*rankedEntries, 6*rankedEntries, rapid.ID).Draw(t, "words")
		var r ranks
		var entries encoding.Strings
		entries.Reset()
		for entries.Len() < len(words) {
			for _, w := range words[entries.Len():][:rapid.IntRange(1, len(words)-entries.Len()).Draw(t, "new")] {
				entries.Append([]byte(w))
			}
			ids := rapid.SliceOfN(rapid.Uint32Max(uint32(entries.Len()-1)), 1, 2*glance).Draw(t, "ids")
			var page encoding.Strings
			page.Reset()
			var values [][]byte
			for _, id := range ids {
				page.Append(entries.At(int(id)))
				values = append(values, entries.At(int(id)))
			}
			want := []string{string(slices.MinFunc(values, bytes.Compare)), string(slices.MaxFunc(values, bytes.Compare))}

			low, high := r.extremesOf(ids, entries)
			require.Equal(t, want, []string{string(low), string(high)})
			x := extremesOf(page)
			require.Equal(t, want, []string{string(x.low), string(x.high)})
		}
	})
}
