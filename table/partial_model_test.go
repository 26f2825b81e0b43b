package table_test

import (
	"context"

	"github.com/cowseg/cowseg/flush/flushtest"
)

func (m *modelTable) BeginPartialRows(ctx context.Context, spec flushtest.LoadOptions) (flushtest.PartialRowsLoad, error) {
	return m.begin(ctx, spec, true), nil
}
