package rowdiff_test

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/storekit"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/rowdiff"
)

// files is the rows of some segments.
type files struct {
	schema   *block.Schema
	segments [][]testkit.Row
	scanned  int // rows
}

func (f *files) side() rowdiff.Side {
	var s rowdiff.Side
	for _, rows := range f.segments {
		s.Rows = append(s.Rows, segment.FirstRows(uint32(len(rows))))
	}
	s.Scan = func(i int, rows segment.RowSet) iter.Seq2[*block.Block, error] {
		return func(yield func(*block.Block, error) bool) {
			for numbers := range slices.Chunk(slices.Collect(rows.All()), 7) {
				var some []testkit.Row
				for _, n := range numbers {
					some = append(some, f.segments[i][n])
				}
				f.scanned += len(some)
				if !yield(block.FromRows(f.schema, some...)) {
					return
				}
			}
		}
	}
	return s
}

// pick returns some of the rows.
func (f *files) pick(sets []segment.RowSet) (rows []testkit.Row) {
	for i, set := range sets {
		for n := range set.All() {
			rows = append(rows, f.segments[i][n])
		}
	}
	return rows
}

// without returns what is left of rows once each of others has taken an equal one.
func without(rows, others []testkit.Row) []testkit.Row {
	rows = slices.Clone(rows)
	for _, other := range others {
		equal := func(row testkit.Row) bool { return slices.EqualFunc(row, other, column.Value.Equal) }
		if at := slices.IndexFunc(rows, equal); at >= 0 {
			rows = slices.Delete(rows, at, at+1)
		}
	}
	return rows
}

func randomFiles(r *rand.Rand, s *block.Schema, from []testkit.Row) *files {
	f := &files{schema: s, segments: make([][]testkit.Row, r.IntN(4))}
	for i := range f.segments {
		for range r.IntN(20) {
			f.segments[i] = append(f.segments[i], from[r.IntN(len(from))])
		}
	}
	return f
}

func within(store storage.Files, memory int64) rowdiff.Options {
	return rowdiff.Options{Memory: memory, Store: store, Name: uuid.NewString, LeftBehind: func(err error) { panic(err) }}
}

func TestUnpairedRowsAreTheDifferenceOfTwoMultisets(t *testing.T) {
	testkit.NoLeaks(t)
	r := testkit.Rand(t)
	store := storage.NewMemory()
	for range testkit.Rounds(30) {
		s := blocktest.Schema(r, 0, 1+r.IntN(3), 2)
		from := blocktest.Rows(r, s, 1+r.IntN(30))
		was := randomFiles(r, s, from)
		now := randomFiles(r, s, from)
		wasLeft, nowLeft, err := rowdiff.Unpaired(t.Context(), was.side(), now.side(), within(store, []int64{1, 1024, 1 << 20}[r.IntN(3)]))
		require.NoError(t, err)
		require.Empty(t, storekit.Names(t, store, ""))

		wasAll := slices.Concat(was.segments...)
		nowAll := slices.Concat(now.segments...)
		for _, c := range []struct{ want, got []testkit.Row }{
			{without(wasAll, nowAll), was.pick(wasLeft)},
			{without(nowAll, wasAll), now.pick(nowLeft)},
		} {
			require.Len(t, c.got, len(c.want), "%v", s)
			require.Empty(t, without(c.got, c.want), "%v", s)
		}
	}
}

func distinctRows(n int) (rows []testkit.Row) {
	for i := range n {
		rows = append(rows, testkit.Row{column.StringValue(fmt.Sprint(i))})
	}
	return rows
}

func TestRowsInAnyOrderAreReadTwiceHoweverLittleTheMemory(t *testing.T) {
	s := testkit.Schema(t, "v string")
	rows := distinctRows(700)
	was := &files{schema: s, segments: [][]testkit.Row{rows[1:]}}
	now := &files{schema: s, segments: [][]testkit.Row{slices.Concat(rows[:1], rows[350:], rows[2:350])}}
	wasLeft, nowLeft, err := rowdiff.Unpaired(t.Context(), was.side(), now.side(), within(storage.NewMemory(), 4096))
	require.NoError(t, err)
	require.Equal(t, rows[1:2], was.pick(wasLeft))
	require.Equal(t, rows[:1], now.pick(nowLeft))
	require.LessOrEqual(t, was.scanned+now.scanned, 4*699)
}

func TestRowsThatKeptTheirOrderAreReadOnce(t *testing.T) {
	s := testkit.Schema(t, "v string")
	rows := distinctRows(700)
	was := &files{schema: s, segments: [][]testkit.Row{rows[:300], rows[300:]}}
	now := &files{schema: s, segments: [][]testkit.Row{slices.Concat(rows[1:500], rows[501:])}}
	wasLeft, nowLeft, err := rowdiff.Unpaired(t.Context(), was.side(), now.side(), rowdiff.Options{})
	require.NoError(t, err)
	require.Equal(t, []testkit.Row{rows[0], rows[500]}, was.pick(wasLeft))
	require.Empty(t, now.pick(nowLeft))
	require.Equal(t, 700+698, was.scanned+now.scanned)
}
