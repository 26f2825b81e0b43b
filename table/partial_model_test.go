package table_test

import (
	"context"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/table"
)

func (m *modelTable) BeginPartialRows(ctx context.Context, spec flushtest.LoadOptions) (flushtest.PartialRowsLoad, error) {
	return m.begin(ctx, spec, table.LoadOptions{PartialRows: true}), nil
}

// absentValue stands for a value that a partial row lacks, in the rows that send takes.
const absentValue = "_"

// absentValues returns the marks of such values, or nil if there are none.
func absentValues(schema *block.Schema, rows []string) (absent map[string][]bool) {
	for i, row := range rows {
		for col, text := range strings.Split(row, ",") {
			if text != absentValue {
				continue
			}
			if absent == nil {
				absent = make(map[string][]bool)
			}
			name := schema.Field(col).Name
			if absent[name] == nil {
				absent[name] = make([]bool, len(rows))
			}
			absent[name][i] = true
		}
	}
	return absent
}
