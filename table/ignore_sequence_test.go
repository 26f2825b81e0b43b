package table_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

func TestALoadThatIgnoresTheSequencePassesRowsAndTombstonesAndLeavesNone(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, s int64"))
	f.load("1,9", "-2,9", "3,9")
	c := f.commit(f.open(table.LoadOptions{IgnoreSequence: true}, "1,5", "1,4", "2,1", "-3"))
	require.Zero(t, c.Stale)
	f.requireRows("1,4", "2,1")

	// Other loads are judged by the values that it has left.
	require.EqualValues(t, 1, f.load("1,3", "2,2", "3,0").Stale)
	f.requireRows("1,4", "2,2", "3,0")
}

// The twin has no sequence column, and gets the same loads without the option.
func TestLoadsThatIgnoreTheSequenceDoWhatTheyWouldWithoutOne(t *testing.T) {
	r := testkit.Rand(t)
	inEveryKind(t, func(t *testing.T, kind kind) {
		def := withBinlog(keyed(t, "k int64, s int64 default 5, v int64"), kind.mode)
		f := newFixtureIn(t, kind.format, def)
		f.load("-0,7", "-1,7", "-2,7")
		def.Schema = must(def.Schema.WithSequence(""))
		twin := newFixtureIn(t, kind.format, def)

		for range testkit.Rounds(4) {
			// The loads of a round overlap, so all but the first are rebased.
			var commits []func()
			for range 3 {
				opts, rows := randomUnsequencedLoad(r)
				theirs := twin.open(opts, rows...)
				opts.IgnoreSequence = true
				commit := f.committer(f.open(opts, rows...), kind.format == deltalog.Format2 && r.IntN(3) == 0)
				commits = append(commits, func() {
					want, got := twin.commit(theirs), commit()
					require.Equal(t, countsOf(want), countsOf(got), "%+v %v", opts, rows)
				})
			}
			for _, commit := range commits {
				if r.IntN(4) == 0 {
					f.compact()
				}
				commit()
				f.requireRows(must(scanText(t.Context(), twin.snapshot(table.Latest), table.ScanOptions{}))...)
			}
		}
	})
}

// committer returns the function that commits l. With prepare, it goes through a token.
func (f *fixture) committer(l *table.Load, prepare bool) func() table.Commit {
	if !prepare {
		return func() table.Commit { return f.commit(l) }
	}
	prepared := must(l.Prepare(f.t.Context(), table.PrepareOptions{}))
	require.NoError(f.t, l.Close())
	return func() table.Commit { return must(f.reopened().CommitPrepared(f.t.Context(), prepared.ID)) }
}

// randomUnsequencedLoad returns a load for the columns k, s and v: of whole rows, of some columns,
// or of partial rows.
func randomUnsequencedLoad(r *rand.Rand) (opts table.LoadOptions, rows []string) {
	opts.MemtableSize = int64(r.IntN(2))
	opts.SkipUnchanged = r.IntN(2) == 0
	opts.PartialRows = r.IntN(3) == 0
	opts.Columns = [][]string{{"k", "s", "v"}, {"k", "s"}, {"k", "v"}}[r.IntN(3)]
	for range 8 {
		row := fmt.Sprint(r.IntN(6))
		for range opts.Columns[1:] {
			if opts.PartialRows && r.IntN(2) == 0 {
				row += "," + absentValue
			} else {
				row += fmt.Sprint(",", r.IntN(3))
			}
		}
		if r.IntN(4) == 0 {
			row = "-" + row
		}
		rows = append(rows, row)
	}
	if len(opts.Columns) == 3 {
		opts.Columns = nil
	}
	return opts, rows
}
