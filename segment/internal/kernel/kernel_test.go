package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// sample returns n values of up to the given bits, and a mask in which a bit is
// set with probability density/255.
func sample[T Word](seed uint64, n int, bits, density uint8) ([]T, []byte) {
	rng := rand.New(rand.NewPCG(seed, 0))
	values, mask := make([]T, n), make([]byte, (n+7)/8)
	for i := range values {
		values[i] = T(int64(rng.Uint64()) >> (63 - bits%64))
		if rng.IntN(255) < int(density) {
			mask[i/8] |= 1 << (i % 8)
		}
	}
	return values, mask
}

func checkKernels[T Word](t *testing.T, values []T, mask []byte) {
	n := len(values)
	dense, spread := []T{}, make([]T, n)
	for i, v := range values {
		if mask[i/8]>>(i%8)&1 != 0 {
			dense, spread[i] = append(dense, v), v
		}
	}
	for _, compact := range []func(_, _ []T, _ []byte) int{Compact[T], compactScalar[T]} {
		got := make([]T, n)
		require.Equal(t, dense, got[:compact(got, values, mask)])
	}
	for _, expand := range []func(_, _ []T, _ []byte){Expand[T], expandScalar[T]} {
		got := slices.Repeat([]T{-1}, n)
		expand(got, dense, mask)
		require.Equal(t, spread, got)
	}
	for _, float := range []bool{false, true} {
		lo, hi := MinMax(values, float)
		wantLo, wantHi := minMaxScalar(values, float)
		require.Equal(t, []T{wantLo, wantHi}, []T{lo, hi})
	}

	vector, scalar := make([]T, n-1), make([]T, n-1)
	least := Deltas(vector, values)
	require.Equal(t, deltasScalar(scalar, values), least)
	require.Equal(t, scalar, vector)
	width, union := Rebase(vector, least), uint64(rebaseScalar(scalar, least))&(1<<(8*Width[T]())-1)
	require.Equal(t, scalar, vector)
	require.True(t, union>>width == 0 && (width == 0 || union>>(width-1) == 1), "width %d of %x", width, union)
	require.Equal(t, values[n-1], PrefixSum(vector, values[0], least))
	prefixSumScalar(scalar, values[0], least)
	require.Equal(t, values[1:], vector)
	require.Equal(t, values[1:], scalar)
}

func FuzzVectorAndScalarAgree(f *testing.F) {
	for n := range uint8(40) {
		f.Add(uint64(n), n, 7*n, 60*n)
		f.Add(uint64(n), 5*n, uint8(63), uint8(255))
	}
	f.Fuzz(func(t *testing.T, seed uint64, n, bits, density uint8) {
		narrow, mask := sample[int32](seed, int(n)+2, bits, density)
		checkKernels(t, narrow, mask)
		runs := make([]int32, len(narrow))
		Expand(runs, narrow, mask)
		require.Equal(t, firstUniformScalar(Cast[uint32](runs)), FirstUniform(Cast[uint32](runs)))
		wide, mask := sample[int64](seed, int(n)+2, bits, density)
		checkKernels(t, wide, mask)
	})
}

func TestOrderedSortsAsFloatsDo(t *testing.T) {
	var wide []int64
	var narrow []int32
	for _, f := range []float64{math.Inf(-1), -2, -1e-40, math.Copysign(0, -1), 0, 1e-40, 2, math.Inf(1), math.NaN()} {
		wide = append(wide, Ordered(int64(math.Float64bits(f))))
		narrow = append(narrow, Ordered(int32(math.Float32bits(float32(f)))))
	}
	require.IsIncreasing(t, wide)
	require.IsIncreasing(t, narrow)
}

func benchmarkKernels[T Word](b *testing.B) {
	src, mask := sample[T](1, 2048, 30, 230)
	dst := slices.Clone(src)
	pair := func(name string, vector, scalar func()) {
		for i, body := range []func(){vector, scalar} {
			b.Run(fmt.Sprintf("%s/%T/%s", name, T(0), []string{"vector", "scalar"}[i]), func(b *testing.B) {
				b.SetBytes(int64(len(src) * Width[T]()))
				for b.Loop() {
					body()
				}
			})
		}
	}
	pair("compact", func() { Compact(dst, src, mask) }, func() { compactScalar(dst, src, mask) })
	pair("expand", func() { Expand(dst, src, mask) }, func() { expandScalar(dst, src, mask) })
	pair("minmax", func() { MinMax(src, false) }, func() { minMaxScalar(src, false) })
	pair("deltas", func() { Deltas(dst[1:], src) }, func() { deltasScalar(dst[1:], src) })
	pair("rebase", func() { Rebase(dst, 1) }, func() { rebaseScalar(dst, 1) })
	pair("prefixsum", func() { PrefixSum(dst, 1, 1) }, func() { prefixSumScalar(dst, 1, 1) })
}

func Benchmark(b *testing.B) {
	benchmarkKernels[int32](b)
	benchmarkKernels[int64](b)
}
