package zstdenc

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

// patchwork returns size bytes of literals and copies. Each has a length of up to so many bits, and
// the literals are drawn from so many letters.
func patchwork(seed uint64, size int, literalBits, copyBits, letters uint8) []byte {
	r := rand.New(rand.NewPCG(seed, 0))
	length := func(bits uint8) int { return r.IntN(1 << r.IntN(1+int(bits%17))) }
	text := []byte{0}
	distance := 1
	for len(text) < size {
		for range length(literalBits) {
			text = append(text, byte(r.IntN(1+int(letters))))
		}
		if r.IntN(3) > 0 {
			distance = 1 + r.IntN(len(text))
		}
		for range 1 + length(copyBits) {
			text = append(text, text[len(text)-distance])
		}
	}
	return text[:size]
}

func FuzzAnotherDecoderReadsTheFrame(f *testing.F) {
	for seed := range uint8(200) {
		f.Add(uint64(seed), uint16(seed)*331, seed, seed/3, seed*41, []byte(nil))
	}
	f.Add(uint64(0), uint16(MaxSize), uint8(16), uint8(0), uint8(255), []byte(nil))
	f.Add(uint64(0), uint16(MaxSize), uint8(0), uint8(16), uint8(0), []byte(nil))
	f.Add(uint64(0), uint16(0), uint8(0), uint8(0), uint8(0), bytes.Repeat([]byte("the same words. "), 100))
	decoder, err := zstd.NewReader(nil)
	require.NoError(f, err)
	f.Cleanup(decoder.Close)
	used := new(Encoder)
	f.Fuzz(func(t *testing.T, seed uint64, size uint16, literalBits, copyBits, letters uint8, front []byte) {
		text := patchwork(seed, max(int(size), MinSize, min(len(front), MaxSize)), literalBits, copyBits, letters)
		copy(text, front)
		frame := used.Append([]byte("before"), text)
		frame, ok := bytes.CutPrefix(frame, []byte("before"))
		require.True(t, ok)
		got, err := decoder.DecodeAll(frame, nil)
		require.NoError(t, err)
		require.True(t, bytes.Equal(text, got), "the text has changed")
		require.True(t, bytes.Equal(frame, new(Encoder).Append(nil, text)), "an earlier text has left a trace")
	})
}

func TestFramesAreAboutAsSmallAsTheLibrarysFastest(t *testing.T) {
	library, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true))
	require.NoError(t, err)
	r := rand.New(rand.NewPCG(1, 0))
	for name, value := range map[string]func() string{
		"hex":       func() string { return fmt.Sprintf("%016x", r.Uint64()) },
		"addresses": func() string { return fmt.Sprintf("user%d@host%d.example.com", r.IntN(1e6), r.IntN(50)) },
		"records":   func() string { return fmt.Sprintf(`{"id":%d,"paid":%v,"note":null}`, r.IntN(1e4), r.IntN(2) == 0) },
	} {
		var text []byte
		for len(text) < 32<<10 {
			text = append(text, value()...)
		}
		require.Less(t, len(new(Encoder).Append(nil, text)), len(library.EncodeAll(text, nil))*105/100, name)
	}
}
