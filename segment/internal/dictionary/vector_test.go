package dictionary_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/cowseg/cowseg/segment/internal/avx512"
	"github.com/cowseg/cowseg/segment/internal/dictionary"
	"github.com/cowseg/cowseg/segment/internal/encoding"
	"github.com/cowseg/cowseg/segment/internal/kernel"
)

// numbering is the model of a dictionary.
type numbering[T comparable] map[T]uint32

func (n numbering[T]) idOf(v T) uint32 {
	if _, known := n[v]; !known {
		n[v] = uint32(len(n))
	}
	return n[v]
}

const pages = 3

// checkWords draws values near low, and now and then any other. With a span, the dictionary starts with that.
func checkWords[T kernel.Word](t *testing.T, r *rand.Rand, n, distinct int, low T, span int) {
	var d dictionary.Words[T]
	d.Reset(n)
	want := numbering[T]{}
	if high := low + T(span) - 1; span > 0 && high >= low {
		d.Span(low, high)
		for i := range span {
			want.idOf(low + T(i))
		}
	}
	for range pages {
		values := make([]T, n)
		for i := range values {
			values[i] = low + T(r.IntN(distinct)-1)
			if r.IntN(50) == 0 {
				values[i] += T(r.Int64N(4) << (8 * r.IntN(8)))
			}
		}
		ids := make([]uint32, n)
		require.True(t, d.Encode(ids, values))
		require.True(t, slices.EqualFunc(ids, values, func(id uint32, v T) bool { return id == want.idOf(v) }))
		require.Len(t, d.Values(), len(want))
	}
}

// checkStrings draws from strings of two bytes, one of them 0, so that many differ only in their lengths.
func checkStrings(t *testing.T, r *rand.Rand, n, distinct, longest int) {
	var d dictionary.Strings
	d.Reset(n)
	want := numbering[string]{}
	for range pages {
		var values encoding.Strings
		values.Reset()
		for range n {
			word := rand.New(rand.NewPCG(r.Uint64N(uint64(distinct)), 0))
			v := make([]byte, word.IntN(longest+1))
			for i := range v {
				v[i] = byte(word.IntN(4)/3) * 0xFF
			}
			values.Append(v)
		}
		values.Data = slices.Clip(values.Data)
		ids := make([]uint32, n)
		require.True(t, d.Encode(ids, values))
		for i, id := range ids {
			if want := want.idOf(string(values.At(i))); id != want {
				t.Fatalf("%q has the id %d, not %d", values.At(i), id, want)
			}
		}
	}
}

func FuzzVectorAndScalarNumberAsAMapDoes(f *testing.F) {
	for seed, low := range []int64{0, 1, -5, math.MaxInt32 - 9, math.MinInt32, math.MaxInt64 - 9, math.MinInt64} {
		for _, distinct := range []uint16{0, 9, 700, 60000} {
			f.Add(uint64(seed), uint16(15+200*seed), distinct, low, uint16(0), uint8(15))
			f.Add(uint64(seed), uint16(1024), distinct, low, distinct, uint8(8+20*seed))
		}
	}
	processors := []struct{ avx2, avx512 bool }{{}, {avx2: cpu.X86.HasAVX2}, {avx2: cpu.X86.HasAVX2, avx512: avx512.Usable}}
	f.Fuzz(func(t *testing.T, seed uint64, n, distinct uint16, low int64, span uint16, longest uint8) {
		for _, has := range processors {
			cpu.X86.HasAVX2 = has.avx2
			avx512.Usable = has.avx512
			r := rand.New(rand.NewPCG(seed, 0))
			checkWords(t, r, int(n%1300), 1+int(distinct), int32(low), int(span%60001))
			checkWords(t, r, int(n%1300), 1+int(distinct), low, int(span%60001))
			checkStrings(t, r, int(n%1300), 1+int(distinct), int(longest))
		}
	})
}
