package bitpack

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/segment/internal/avx512"
)

func randomValues[T Word](seed uint64, n int, width uint) []T {
	rng := rand.New(rand.NewPCG(seed, 0))
	values := make([]T, n)
	for i := range values {
		values[i] = T(rng.Uint64() & (1<<width - 1))
	}
	return values
}

func checkWidth[T Word](t *testing.T, seed uint64, n int, width uint) {
	values := randomValues[T](seed, n, width)
	want := make([]byte, Size(n, width))
	for bit := range uint(n) * width {
		want[bit/8] |= byte(values[bit/width]>>(bit%width)&1) << (bit % 8)
	}
	require.Equal(t, append([]byte{7}, want...), Pack([]byte{7}, values, width))
	scalar := make([]byte, len(want)+packSlack)
	packScalar(scalar, values, width)
	require.Equal(t, want, scalar[:len(want)])

	for _, unpack := range []func([]T, []byte, uint){Unpack[T], unpackScalar[T]} {
		got := randomValues[T](seed+1, n, 64)
		unpack(got, want, width)
		require.Equal(t, values, got)
	}
}

func FuzzVectorAndScalarAgreeWithBitByBit(f *testing.F) {
	for width := range uint8(65) {
		f.Add(uint64(width), uint8(3), width)
		f.Add(uint64(width), uint8(64), width)
		f.Add(uint64(width), uint8(205), width)
	}
	usable := avx512.Usable
	f.Fuzz(func(t *testing.T, seed uint64, n, width uint8) {
		for _, avx512.Usable = range []bool{false, usable} {
			checkWidth[uint32](t, seed, int(n), uint(width%33))
			checkWidth[uint64](t, seed, int(n), uint(width%65))
		}
	})
}

func benchmarkWidth[T Word](b *testing.B, width uint) {
	values := randomValues[T](1, 2048, width)
	packed := Pack(nil, values, width)
	run := func(name string, body func()) {
		b.Run(fmt.Sprintf("%T/%d/%s", T(0), width, name), func(b *testing.B) {
			b.SetBytes(int64(len(values)) * int64(unsafe.Sizeof(T(0))))
			for b.Loop() {
				body()
			}
		})
	}
	run("pack/vector", func() { Pack(packed[:0], values, width) })
	run("pack/scalar", func() { packScalar(packed[:cap(packed)], values, width) })
	run("unpack/vector", func() { Unpack(values, packed, width) })
	run("unpack/scalar", func() { unpackScalar(values, packed, width) })
}

func Benchmark(b *testing.B) {
	benchmarkWidth[uint32](b, 7)
	benchmarkWidth[uint32](b, 19)
	benchmarkWidth[uint64](b, 33)
}
