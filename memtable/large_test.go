package memtable_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/memtable"
)

func allAtOnce(jobs int, job func(int)) {
	var running sync.WaitGroup
	for i := range jobs {
		running.Go(func() { job(i) })
	}
	running.Wait()
}

// These are enough rows for the goroutines to share the splits, and for most of them to be in one bucket.
func TestGoroutinesShareTheSortOfSkewedKeys(t *testing.T) {
	const rows = 50_000
	skewed := func(r *rand.Rand, n float64) int64 { return int64(n * math.Pow(r.Float64(), 30)) }
	for typ, draw := range map[string]func(*rand.Rand) column.Value{
		"int64": func(r *rand.Rand) column.Value { return column.IntValue(skewed(r, 1<<40) - 3) },
		"int16": func(r *rand.Rand) column.Value { return column.IntValue(skewed(r, 1<<7)) },
		"string": func(r *rand.Rand) column.Value {
			return column.StringValue("https://example.org/" + strconv.FormatInt(skewed(r, 1<<40), 2))
		},
	} {
		t.Run(typ, func(t *testing.T) {
			testkit.NoLeaks(t)
			r := testkit.Rand(t)
			s := testkit.Schema(t, "k "+typ+", arrival int64", "k")
			given := make([]testkit.Row, rows)
			for i := range given {
				given[i] = testkit.Row{draw(r), column.IntValue(int64(i))}
			}
			b := testkit.Block(t, s, given...).View()
			keys, err := s.EncodeKeys(b)
			require.NoError(t, err)
			last := map[string]int64{}
			for row, key := range keys {
				last[string(key)] = int64(row)
			}
			slices.SortFunc(keys, bytes.Compare)
			keys = slices.CompactFunc(keys, bytes.Equal)

			m := memtable.New(s)
			require.NoError(t, m.Apply(b, nil))
			sorted, counts := m.SortWith(memtable.SortOptions{Each: allAtOnce})
			t.Cleanup(sorted.Release)
			require.Equal(t, []int{len(keys)}, counts)
			for i, row := range winners(t, sorted) {
				if !bytes.Equal(sorted.Key(i), keys[i]) || row[1].Int() != last[string(keys[i])] {
					t.Fatalf("key %d is %x from row %v, want %x from row %d", i, sorted.Key(i), row[1], keys[i], last[string(keys[i])])
				}
			}
		})
	}
}
