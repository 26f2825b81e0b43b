package memtable_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/memtable"
)

// foldPartial gives one key rows such as "s2a", which has the sequence value 2 and sets a, or "-s2",
// a delete. Row n holds n in a and b. It describes each step by its rows and the values that it sets.
func foldPartial(t *testing.T, rows string) string {
	schema, err := testkit.Schema(t, "k int64, s int64, a int64, b int64", "k").WithSequence("s")
	require.NoError(t, err)
	m := memtable.New(schema)
	for n, text := range strings.Fields(rows) {
		row := testkit.Row{column.IntValue(1), {}, column.IntValue(int64(n)), column.IntValue(int64(n))}
		var columns []int
		for i, name := range schema.Names() {
			if name == "k" || strings.Contains(text, name) {
				columns = append(columns, i)
			}
		}
		if _, value, ok := strings.Cut(text, "s"); ok {
			row[1] = column.IntValue(int64(value[0] - '0'))
		}
		b := testkit.Block(t, schema, row)
		require.NoError(t, m.ApplyPartial(b.View(), []bool{text[0] == '-'}, []memtable.ColumnSet{memtable.ColumnSetOf(columns...)}))
	}
	sorted := m.Sort(column.Value{})
	defer sorted.Release()
	var steps []string
	for _, step := range sorted.AppendSteps(nil, 0) {
		text := fmt.Sprint("x", step.Rows)
		for _, col := range []int{2, 3} {
			if step.Columns.Has(col) {
				text += fmt.Sprint(" ", schema.Field(col).Name, "=", valueOfRow(t, sorted, step.Row, col))
			}
		}
		steps = append(steps, text)
	}
	return strings.Join(steps, ", ")
}

func valueOfRow(t *testing.T, sorted *memtable.Sorted, row uint32, col int) column.Value {
	selection, err := sorted.SelectRows([]uint32{row})
	require.NoError(t, err)
	defer selection.Release()
	b, err := selection.Block()
	require.NoError(t, err)
	defer b.Release()
	return b.View().Row(0)[col]
}

func TestPartialRowsKeepOnlyTheValuesThatMayCount(t *testing.T) {
	testkit.NoLeaks(t)
	for rows, want := range map[string]string{
		"ab a a a":      "x3 b=0, x1 a=3",
		"a b a b a b":   "x5 a=4, x1 b=5",
		"ab - a":        "x1, x1, x1 a=2",
		"s1ab s2a s1b":  "x1 b=0, x1 a=1",
		"s1a a":         "x1, x1 a=1",
		"a s5a":         "x1 a=0, x1 a=1", // a stored value of 6 leaves only the first
		"s1a b s2a s3a": "x1 a=0, x1 b=1, x1, x1 a=3",
	} {
		require.Equal(t, want, foldPartial(t, rows), rows)
	}
}

func TestBadPartialRowsLeaveTheMemtableAsItWas(t *testing.T) {
	schema := testkit.Schema(t, "k int64, v int64", "k")
	row := testkit.Block(t, schema, testkit.TextRow(t, schema, "1", "2")).View()
	m := memtable.New(schema)
	defer m.Release()
	require.ErrorContains(t, m.ApplyPartial(row, nil, nil), "0 sets of columns")
	require.ErrorContains(t, m.ApplyPartial(row, nil, []memtable.ColumnSet{memtable.ColumnSetOf(1)}), "lacks a column of the key")
	require.NoError(t, m.ApplyPartial(row, nil, []memtable.ColumnSet{memtable.ColumnSetOf(0)}))
	require.ErrorContains(t, m.Apply(row, nil), "either whole rows or partial ones")
	require.Equal(t, 1, m.Len())
}
