package memtable_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/limits"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/memtable"
)

func sorted(t testkit.T, m *memtable.Memtable, horizon column.Value) *memtable.Sorted {
	s := m.Sort(horizon)
	t.Cleanup(s.Release)
	return s
}

func selectAll(t testkit.T, s *memtable.Sorted) *memtable.Selection {
	keys := make([]uint32, s.Len())
	for i := range keys {
		keys[i] = uint32(i)
	}
	sel, err := s.Select(keys)
	require.NoError(t, err)
	t.Cleanup(sel.Release)
	return sel
}

func winners(t testkit.T, s *memtable.Sorted) []testkit.Row {
	b, err := selectAll(t, s).Block()
	require.NoError(t, err)
	defer b.Release()
	return testkit.Rows(b.View())
}

func TestRowsComeOutInKeyOrderWithTheLastOfEachKey(t *testing.T) {
	testkit.NoLeaks(t)
	rapid.Check(t, func(t *rapid.T) {
		r := testkit.Source(t)
		s := blocktest.Schema(r, 1+r.IntN(2), 1, 1)
		rows := blocktest.Rows(r, s, 1+r.IntN(900))
		if r.IntN(4) == 0 {
			rows = testkit.SortByKey(s, rows)
		}
		m := memtable.New(s)
		for part := range slices.Chunk(rows, 1+r.IntN(600)) {
			require.NoError(t, m.Apply(testkit.DirtyBlock(t, r, s, part).View(), nil))
		}
		testkit.RequireRows(t, testkit.SortByKey(s, rows), winners(t, sorted(t, m, column.Value{})))
	})
}

func TestKeysThatDifferOnlyLateOrByLengthStayApart(t *testing.T) {
	testkit.NoLeaks(t)
	r, s := testkit.Rand(t), testkit.Schema(t, "k binary, arrival int64", "k")
	var rows []testkit.Row
	for i := range 3000 {
		key := strings.Repeat("\x00", r.IntN(30)) + strings.Repeat("\xff", r.IntN(3))
		rows = append(rows, testkit.Row{column.StringValue(key), column.IntValue(int64(i))})
	}
	m := memtable.New(s)
	require.NoError(t, m.Apply(testkit.Block(t, s, rows...).View(), nil))
	testkit.RequireRows(t, testkit.SortByKey(s, rows), winners(t, sorted(t, m, column.Value{})))
}

func numbers(t *testing.T, s *block.Schema, from, to int) *block.Block {
	var rows []testkit.Row
	for i := from; i < to; i++ {
		rows = append(rows, testkit.Row{column.IntValue(int64(i))})
	}
	return testkit.Block(t, s, rows...)
}

func TestLargeBlocksAreSharedAndSmallOnesJoined(t *testing.T) {
	testkit.NoLeaks(t)
	s := testkit.Schema(t, "k int64", "k")
	m, large, first := memtable.New(s), numbers(t, s, 0, 1000), numbers(t, s, 1000, 1001)
	require.NoError(t, m.Apply(large.View(), nil))
	require.NoError(t, m.Apply(first.View(), nil))
	for i := 1001; i < 1100; i++ {
		require.NoError(t, m.Apply(numbers(t, s, i, i+1).View(), nil))
	}
	pieces, err := selectAll(t, sorted(t, m, column.Value{})).Column(0)
	require.NoError(t, err)
	require.Len(t, pieces, 2)
	defer pieces[0].Release()
	defer pieces[1].Release()
	require.Same(t, &large.View().Column(0).UnsafeBytes()[0], &pieces[0].View().UnsafeBytes()[0])
	require.Equal(t, 100, pieces[1].Len())
	require.Equal(t, 1, first.Len(), "joining grew the caller's block")
}

func TestSmallBlocksThatWouldOverflowOffsetsStayApart(t *testing.T) {
	testkit.NoLeaks(t)
	defer limits.SetOffset(10)()
	s := testkit.Schema(t, "k int8, v string", "k")
	m := memtable.New(s)
	for _, k := range []string{"1", "2"} {
		require.NoError(t, m.Apply(testkit.Block(t, s, testkit.TextRow(t, s, k, "sixsix")).View(), nil))
	}
	sel, err := sorted(t, m, column.Value{}).Select([]uint32{1})
	require.NoError(t, err)
	b, err := sel.Block()
	require.NoError(t, err)
	defer b.Release()
	require.Equal(t, `[2 "sixsix"]`, fmt.Sprint(b.View().Row(0)))
}

func TestRepeatsFoldIntoSteps(t *testing.T) {
	testkit.NoLeaks(t)
	s, err := testkit.Schema(t, "k int8, s int8", "k").WithSequence("s")
	require.NoError(t, err)
	for _, c := range []struct {
		rows    string // a delete has a leading d
		horizon column.Value
		want    string
	}{
		{rows: "5 5 5", want: "w5x3"},
		{rows: "NULL 2 1 NULL 3", want: "wx1 w2x1+2 w3x1"},
		{rows: "d3 1 7", want: "d3x1+1 w7x1"},
		{rows: "d3 1", horizon: column.IntValue(4), want: "d3x1 w1x1"},
		{rows: "3 d1", horizon: column.IntValue(4), want: "w3x1+1"},
	} {
		m := memtable.New(s)
		for text := range strings.FieldsSeq(c.rows) {
			text, isDelete := strings.CutPrefix(text, "d")
			require.NoError(t, m.Apply(testkit.Block(t, s, testkit.TextRow(t, s, "1", text)).View(), []bool{isDelete}))
		}
		var got []string
		for _, step := range sorted(t, m, c.horizon).AppendSteps(nil, 0) {
			text := map[bool]string{false: "w", true: "d"}[step.Delete]
			if value, ok := bytes.CutPrefix(step.Sequence, []byte{1}); ok {
				text += fmt.Sprint(value[0] ^ 0x80)
			}
			got = append(got, strings.TrimSuffix(fmt.Sprintf("%sx%d+%d", text, step.Rows, step.Stale), "+0"))
		}
		require.Equal(t, c.want, strings.Join(got, " "), c.rows)
	}
}

func TestARefusedBlockLeavesTheMemtableAsItWas(t *testing.T) {
	testkit.NoLeaks(t)
	m := memtable.New(testkit.Schema(t, "k int64, v string", "k"))
	defer m.Release()
	keys := numbers(t, testkit.Schema(t, "k int64"), 0, 2).View()
	require.ErrorContains(t, m.Apply(keys, nil), `no column "v"`)
	require.ErrorContains(t, m.Apply(numbers(t, testkit.Schema(t, "k int8"), 0, 1).View(), []bool{true}), "the schema says int64")
	require.Zero(t, m.Size())
	require.NoError(t, m.Apply(keys, []bool{true, true}), "deletes need only the key")
}

func TestGroupsComeOutInOrderWithTheirKeysInOrder(t *testing.T) {
	testkit.NoLeaks(t)
	for key, want := range map[string][]string{"k": {"1,e", "3,c", "2,d"}, "": {"3,a", "3,c", "1,e", "2,b", "2,d"}} {
		s := testkit.Schema(t, "k int8, v string", strings.Fields(key)...)
		rowsOf := func(texts ...string) (rows []testkit.Row) {
			for _, text := range texts {
				rows = append(rows, testkit.TextRow(t, s, strings.Split(text, ",")...))
			}
			return rows
		}
		m := memtable.New(s)
		require.NoError(t, m.Apply(testkit.Block(t, s, rowsOf("3,a", "2,b", "3,c", "2,d", "1,e")...).View(), nil))
		sorted, keys := m.SortWith(memtable.SortOptions{Groups: []uint16{0, 2, 0, 2, 0}})
		t.Cleanup(sorted.Release)
		require.Equal(t, rowsOf(want...), winners(t, sorted))
		require.Equal(t, []int{len(want)/2 + 1, 0, len(want) / 2}, keys)
	}
}
