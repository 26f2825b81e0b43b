package table_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// vacuum removes old commits too, half of the time.
func (m *modelTable) vacuum(f *fixture, retain time.Duration) {
	var opts table.VacuumOptions
	if m.random.IntN(2) == 0 && f.describe().Format == 2 {
		opts.LogRetain = new(time.Duration(m.random.IntN(4)) * time.Second)
	}
	_, err := f.Vacuum(m.t.Context(), retain, opts)
	require.NoError(m.t, err)
}

// sparingData removes only files of the log, so that the loads of other handles can go on.
type sparingData struct{ storage.Store }

func (s sparingData) Remove(ctx context.Context, name string) error {
	if _, isData := deltalog.StartTime(name); isData {
		return nil
	}
	return s.Store.Remove(ctx, name)
}

// maybeStall, one time in twelve, makes the next writer stall just before or after its put, until
// a third handle has removed that version's commit. The caller calls stop after its own commit.
func (m *modelTable) maybeStall() (stop func()) {
	f := m.handles[0]
	m.trimmed = map[int64]*deltalog.Commit{}
	if m.random.IntN(12) > 0 || f.describe().Format == 1 {
		return func() {}
	}
	ctx := m.t.Context()
	third := must(table.Open(ctx, sparingData{f.store}, table.Options{Now: f.clock.now}))
	first := third.Version()

	// A background merge may be the writer that stalls, so stop must wait for it.
	var once sync.Once
	var trimErr error
	f.stallNextCommit(m.random.IntN(2) == 0, func(version int64) {
		once.Do(func() {
			for v := first; v <= version; v++ {
				m.trimmed[v], _ = f.log().Read(ctx, v)
			}
			trimErr = trimPast(ctx, third, version)
		})
	})
	return func() {
		once.Do(func() {})
		f.store.Heal()
		require.NoError(m.t, errors.Join(trimErr, third.Close()))
		for handle, loads := range m.open {
			m.overdue[handle] = loads > 0
		}
	}
}

func (m *modelTable) commitOf(version int64) *deltalog.Commit {
	if c := m.trimmed[version]; c != nil {
		return c
	}
	return must(m.handles[0].log().Read(m.t.Context(), version))
}
