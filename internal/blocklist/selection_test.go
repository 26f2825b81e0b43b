package blocklist

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/test/testkit"
)

func TestRowsScatteredOverALargeListComeInTheOrderAskedFor(t *testing.T) {
	testkit.NoLeaks(t)
	r := testkit.Rand(t)
	s := testkit.Schema(t, "n int32")
	const blockRows = 1000
	var rows []testkit.Row
	for n := range 2 * blockRows {
		rows = append(rows, testkit.Row{column.IntValue(int64(n))})
	}
	all := testkit.Block(t, s, rows...).View()

	// Block i has the numbers from i on.
	l := New(s)
	defer l.Release()
	blocks := maxScatteredRows/blockRows + 1
	for i := range blocks {
		_, err := l.Add(all.Slice(i, i+blockRows))
		require.NoError(t, err)
	}
	l.Seal()
	picks := bufpool.Get[column.Pick](maxScatteredRows / 50)
	var want []testkit.Row
	for i := range picks {
		picks[i] = column.Pick{Source: uint32(r.IntN(blocks)), Row: uint32(r.IntN(blockRows))}
		want = append(want, rows[picks[i].Source+picks[i].Row])
	}
	sel := l.Select(picks)
	defer sel.Release()
	require.True(t, sel.scattered, "it is gathered in two steps")

	whole, err := sel.Block()
	require.NoError(t, err)
	defer whole.Release()
	testkit.RequireRows(t, want, testkit.Rows(whole.View()))

	pieces, err := sel.Column(0)
	require.NoError(t, err)
	defer pieces[0].Release()
	for i, row := range want {
		require.Equal(t, row[0], pieces[0].View().Value(i))
	}
}
