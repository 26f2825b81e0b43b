package input

import (
	"maps"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/schemachange"
)

// Under calls write with the batch as a load takes it that began after the file was opened, when the
// table's columns had gone through change. A dropped column is left out. An added one is NULL if
// the load writes whole rows, and is left out if not. The new batch lasts until write returns.
func (b Batch) Under(change schemachange.Change, wholeRows bool, write func(Batch) error) error {
	added := change.Added()
	if len(added)+len(change.Altered()) == 0 {
		return write(b)
	}
	rows, err := change.Rows(b.Rows)
	if err != nil {
		return err
	}
	defer rows.Release()
	if !wholeRows {
		// The added columns come last.
		fields := rows.Schema().Fields()
		schema, err := block.NewSchema(fields[:len(fields)-len(added)]...)
		if err != nil {
			return err
		}
		rows, err = rows.View().Conform(schema)
		if err != nil {
			return err
		}
		defer rows.Release()
	}

	b.Rows = rows.View()
	b.Absent = maps.Clone(b.Absent)
	for _, f := range change.Dropped() {
		delete(b.Absent, f.Name)
	}
	return write(b)
}
