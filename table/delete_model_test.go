package table_test

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

var _ flushtest.DeletingEngine = (*modelTable)(nil)

func (m *modelTable) DeleteWhere(ctx context.Context, filters []segment.Filter) (int64, error) {
	c, err := m.anyHandle().Delete(ctx, table.DeleteOptions{Filters: filters, All: len(filters) == 0})
	if errors.Is(err, table.ErrNeedsUpgrade) {
		return 0, errors.ErrUnsupported
	}
	m.lastLoad = c.Version
	return c.Deleted, err
}

// binlogFile describes one of a commit's change files for package binlog.
func (f *fixture) binlogFile(file deltalog.ChangeFile) binlog.File {
	return must(versions.ChangeFile(f.t.Context(), f.log(), file, f.Definition().Binlog))
}
