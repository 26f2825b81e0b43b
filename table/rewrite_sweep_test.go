package table_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
)

// undo restores the version before the last, with the label i.
func (r *sweptRun) undo(tab *table.Table, i int) error {
	c, err := tab.Restore(r.t.Context(), r.version-1, table.RestoreOptions{Label: fmt.Sprint(i)})
	if err == nil {
		r.version = c.Version
		r.loads++
	}
	return err
}

// The sweeps of every operation have a key and no tombstones. This one also fails the copy of a
// segment that has some, and the scratch files of a restore without a key.
func TestOneFaultAtAnyCallLeavesARewriteWholeOrAbsent(t *testing.T) {
	sequenced := keyed(t, "k int64, s int64")
	keyless := table.Definition{Schema: testkit.Schema(t, "k int64, s int64")}
	first := []string{"1,5", "2,5", "3,5"}
	second := []string{"4,9", "3,5", "2,9"}
	replace := func(f *fixture) error {
		_, err := f.WithLoad(f.t.Context(), replacing, func(l *table.Load) error { return send(f.t, l, nil, first...) })
		return err
	}
	restore := func(f *fixture) error {
		_, err := f.Restore(f.t.Context(), 1, table.RestoreOptions{Memory: 1})
		return err
	}
	for name, c := range map[string]struct {
		def     table.Definition
		deletes []string
		rewrite func(*fixture) error
	}{
		"replace":         {sequenced, []string{"-8,9"}, replace},
		"restore":         {sequenced, []string{"-8,9"}, restore},
		"keyless restore": {keyless, nil, restore},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.def)
			f.load(append(first, c.deletes...)...)
			f.replace(append(second, c.deletes...)...)
			f.compact()
			whole := contents(t, f.store)
			sample := sweepSample(testkit.Seed(t))
			for n, reached := 1, true; reached; n++ {
				if !sample(n) {
					continue
				}
				g := *f
				g.store = storeOf(t, whole)
				var err error
				reached, err = g.reopened().failingCall(n, c.rewrite)
				done := must(g.reopened().Refresh(t.Context())) > f.Version()
				if !errors.Is(err, table.ErrUnknownOutcome) {
					require.Equal(t, err == nil, done, "call %d: %v", n, err)
				}
				g = *g.reopened()
				if done {
					g.requireRows(first...)
				} else {
					require.ErrorIs(t, err, storagetest.ErrInjected, "call %d", n)
					g.requireRows(second...)
					g.requireNoOrphans()
				}
				must(g.Verify(t.Context()))
			}
		})
	}
}

// failingCall runs work with the nth call of the store failing, and reports whether it made so many.
// Every second call fails only after it has taken effect.
func (f *fixture) failingCall(n int, work func(*fixture) error) (reached bool, err error) {
	var calls atomic.Int64
	f.store.Hook(func(context.Context, storagetest.Call) storagetest.Fault {
		if calls.Add(1) != int64(n) {
			return storagetest.Fault{}
		}
		return storagetest.Fault{Err: storagetest.ErrInjected, When: n%2 == 0}
	})
	err = work(f)
	f.store.Heal()
	require.NoError(f.t, f.Close())
	require.Zero(f.t, f.store.OpenHandles())
	return calls.Load() >= int64(n), err
}
