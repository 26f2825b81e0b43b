package table_test

import (
	"context"
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush/flushtest"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
)

var _ flushtest.AlteringEngine = (*modelTable)(nil)

// Alter also indexes a column, one time in three.
func (m *modelTable) Alter(ctx context.Context, next *block.Schema) error {
	f := m.anyHandle()
	must(f.Refresh(ctx))
	change := schemachange.Between(f.Schema(), next)
	was := change.Altered()[0]
	var opts table.AlterOptions
	switch now, kept := change.Follow(was.Name); {
	case !kept:
		opts.Drop = []string{was.Name}
	case now.Name != was.Name:
		opts.Rename = map[string]string{was.Name: now.Name}
	default:
		opts.Widen = map[string]column.Type{was.Name: now.Type}
	}
	if indexed := next.Field(m.random.IntN(next.Len())); !indexed.Type.Kind().Nested() {
		switch m.random.IntN(6) {
		case 0:
			opts.Indexes = []string{indexed.Name}
		case 1:
			opts.Blooms = []string{indexed.Name}
		}
	}
	_, err := f.Alter(ctx, opts)
	if errors.Is(err, table.ErrNeedsUpgrade) {
		return errors.ErrUnsupported
	}
	require.NoError(m.t, err)
	require.True(m.t, next.Identical(f.Schema()))
	must(m.handles[0].Refresh(ctx)) // which tells the layout
	return nil
}

// rowsIn returns the rows that a version had, in a later schema.
func (m *modelTable) rowsIn(schema *block.Schema, version int64) []testkit.Row {
	return testkit.EvolveRows(m.seen[version], m.schemas[version], schema)
}

// recordsIn returns the records of a version, in a later schema.
func (m *modelTable) recordsIn(schema *block.Schema, version int64) (records []flushtest.Record) {
	for _, r := range m.logged[version] {
		r.Row = testkit.EvolveRows([]testkit.Row{r.Row}, m.schemas[version], schema)[0]
		records = append(records, r)
	}
	return records
}
