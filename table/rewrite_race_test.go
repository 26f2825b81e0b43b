package table_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
)

// The model tests never commit during a call. Here loads and compactions of two handles do.
func TestReplacesAndRestoresAreExactBesideRunningLoadsAndCompactions(t *testing.T) {
	seed := testkit.Seed(t)
	r := rand.New(rand.NewPCG(seed, 0))
	someRows := func(r *rand.Rand, deletes bool) (rows []string) {
		for _, key := range r.Perm(16)[:1+r.IntN(12)] {
			row := fmt.Sprintf("%d,%d,%d", key, r.IntN(2), r.IntN(3))
			if deletes && r.IntN(4) == 0 {
				row = "-" + row
			}
			rows = append(rows, row)
		}
		return rows
	}
	for _, def := range []table.Definition{keyed(t, "k int64, v int64, s int64"), {Schema: testkit.Schema(t, "k int64, v int64, s int64")}} {
		def.Binlog = []binlog.Mode{binlog.Full, binlog.Linked, binlog.After}[r.IntN(3)]
		def.Layout = flush.Layout{Buckets: 2, BucketBy: []string{"k"}}
		f := newFixture(t, def)
		rowsAt := func(version int64) []string {
			return must(scanText(t.Context(), f.snapshot(version), table.ScanOptions{}))
		}

		// Each round has a few commits of others, so that the work does not depend on who is faster.
		other := f.reopened()
		for round := range uint64(testkit.Rounds(4)) {
			var others errgroup.Group
			for i, handle := range []*fixture{f, other} {
				others.Go(func() error {
					r := rand.New(rand.NewPCG(seed+round, uint64(i+1)))
					return handle.loadAndCompact(t.Context(), someRows(r, len(def.Schema.Key()) > 0), someRows(r, false))
				})
			}
			var c table.Commit
			var want []string
			if round%2 == 0 {
				want = someRows(r, false)
				c = f.replace(want...)
			} else {
				then := r.Int64N(f.Version() + 1)
				c = f.restore(then)
				want = rowsAt(then)
			}
			require.NoError(t, others.Wait())
			require.Equal(t, sorted(want), sorted(rowsAt(c.Version)), "%s, version %d", c.Operation, c.Version)
		}
		f.requireNoOrphans()
	}
}

// loadAndCompact does both for each list of rows. Any goroutine may call it.
func (f *fixture) loadAndCompact(ctx context.Context, loads ...[]string) error {
	for _, rows := range loads {
		if _, err := f.WithLoad(ctx, table.LoadOptions{}, func(l *table.Load) error { return send(f.t, l, nil, rows...) }); err != nil {
			return err
		}
		if _, err := f.Compact(ctx, table.CompactOptions{Full: true}); err != nil {
			return err
		}
	}
	return nil
}
