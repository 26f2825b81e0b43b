package repeats

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzVectorAndScalarFindTheSameTrueMatches(f *testing.F) {
	for _, piece := range []string{"", "\x00", "ab", "https://example.com/", "one two three two one three, ", strings.Repeat("long ", 30) + "."} {
		for _, size := range []uint16{0, 13, 14, 100, 5000, MaxText} {
			f.Add([]byte(piece), size, uint8(0))
			f.Add([]byte(piece), size, uint8(11))
			f.Add([]byte(piece), size, uint8(97))
		}
	}
	// They are used again, so what lies around a text is left from others.
	vector := new(Finder)
	scalar := new(Finder)
	f.Fuzz(func(t *testing.T, piece []byte, size uint16, flawEvery uint8) {
		text := bytes.Repeat(piece, int(size)/max(len(piece), 1)+1)
		text = text[:min(len(text), int(size))]
		for at := 0; flawEvery > 0 && at < len(text); at += 1 + at*at%int(flawEvery) {
			text[at] += byte(at >> 2)
		}

		matches := vector.Find(text)
		require.True(t, slices.Equal(scalar.find(text, false), matches))
		require.True(t, slices.Equal(new(Finder).Find(text), matches), "an earlier text has left a trace")
		var end uint16
		for _, m := range matches {
			require.True(t, m.Start >= end && m.Start >= m.Distance && m.Distance > 0 && m.End-m.Start >= MinLength, "%+v", m)
			require.True(t, bytes.Equal(text[m.Start:m.End], text[m.Start-m.Distance:m.End-m.Distance]), "%+v", m)
			end = m.End
		}
	})
}

func TestAMatchTakesThePlaceOfOneThatItCovers(t *testing.T) {
	// The third address first matches the second, which is the latest to begin as it does.
	const text = "|mailto:ann@example.com|mailto:bob@other.org;mailto:ann@example.com and some more"
	matches := new(Finder).Find([]byte(text))
	last := matches[len(matches)-1]
	require.Equal(t, "mailto:ann@example.com", text[last.Start:last.End])
}
