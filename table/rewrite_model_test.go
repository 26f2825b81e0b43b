package table_test

import (
	"context"
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/table"
)

var _ flushtest.RewritingEngine = (*modelTable)(nil)

func (m *modelTable) CanRewrite() bool { return m.handles[0].describe().Format == 2 }

func (m *modelTable) Version(ctx context.Context) (int64, error) { return m.handles[0].Refresh(ctx) }

func (m *modelTable) Restore(ctx context.Context, version int64) (flushtest.Counts, error) {
	f := m.anyHandle()
	c, err := f.Restore(ctx, version, table.RestoreOptions{Memory: []int64{0, 512}[m.random.IntN(2)]})
	if version < f.describe().OldestVersion {
		require.ErrorIs(m.t, err, table.ErrExpired)
		return flushtest.Counts{}, errors.ErrUnsupported
	}
	m.lastLoad = c.Version
	return countsOf(c), err
}

func countsOf(c table.Commit) flushtest.Counts {
	return flushtest.Counts{Rows: c.Rows, Inserted: c.Inserted, Updated: c.Updated, Deleted: c.Deleted, Stale: c.Stale, Unchanged: c.Unchanged}
}
