package table_test

import (
	"context"

	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/table"
)

func (m *modelTable) BeginPartialRows(ctx context.Context, spec flushtest.LoadOptions) (flushtest.PartialRowsLoad, error) {
	return m.begin(ctx, spec, table.LoadOptions{PartialRows: true}), nil
}
