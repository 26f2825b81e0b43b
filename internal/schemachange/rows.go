package schemachange

import (
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/widen"
)

// Rows takes rows that were made for the old schema, and are matched to it by name, into a load of
// the new one. It borrows them, and the caller owns the result.
//
// A dropped column is left out. An added one is NULL, as it is in a load that was already open.
// A column that does not fit the old schema stays as it is, for the load to refuse.
func (c Change) Rows(rows block.View) (*block.Block, error) {
	if c.was == c.now {
		return rows.Share(), nil
	}
	return c.RowsBy(rows, func(f block.Field) (block.Field, bool) {
		at := c.was.Index(f.Name)
		if at < 0 {
			return f, false
		}
		return c.was.Field(at), c.was.Field(at).Type.Equal(f.Type)
	})
}

// RowsBy is Rows for a caller that knows better which of the table's columns, past or present, each
// of the rows' is. Of the field that identify returns, only the id counts. The two schemas differ.
func (c Change) RowsBy(rows block.View, identify func(block.Field) (block.Field, bool)) (*block.Block, error) {
	var fields []block.Field
	var columns []*column.Column
	defer func() {
		for _, col := range columns {
			col.Release()
		}
	}()
	for i, f := range rows.Schema().Fields() {
		if meant, known := identify(f); known {
			now, kept := c.withID(meant.ID)
			if !kept {
				continue
			}
			f.Name = now.Name
			f.Type = now.Type
		}
		col, err := widen.Column(rows.Column(i), f.Type)
		if err != nil {
			return nil, err
		}
		fields = append(fields, block.Field{Name: f.Name, Type: f.Type, Nullable: f.Nullable})
		columns = append(columns, col)
	}
	for _, f := range c.Added() {
		if slices.ContainsFunc(fields, func(given block.Field) bool { return strings.EqualFold(given.Name, f.Name) }) {
			continue
		}
		nulls := column.New(f.Type)
		nulls.Edit().AppendNulls(rows.Len())
		col, err := nulls.Freeze()
		if err != nil {
			return nil, err
		}
		fields = append(fields, block.Field{Name: f.Name, Type: f.Type, Nullable: true})
		columns = append(columns, col)
	}
	schema, err := block.NewSchema(fields...)
	if err != nil {
		return nil, err
	}
	return block.Of(schema, columns...)
}

// Keys returns keys that were encoded under one schema in the encoding of another, whose key has
// the same columns. That may be an earlier one, if the values fit its types. Keys borrows keys, and
// may return them.
func Keys(keys [][]byte, from, to *block.Schema) ([][]byte, error) {
	if to.SameKeyEncoding(from) {
		return keys, nil
	}
	decoded, err := from.DecodeKeys(keys)
	if err != nil {
		return nil, err
	}
	defer decoded.Release()
	keyColumns, err := to.Project(to.KeyNames()...)
	if err != nil {
		return nil, err
	}
	// No widening of a key changes a column.Value.
	rows := make([][]column.Value, decoded.Len())
	for i := range rows {
		rows[i] = decoded.View().Row(i)
	}
	converted, err := block.FromRows(keyColumns, rows...)
	if err != nil {
		return nil, err
	}
	defer converted.Release()
	return to.EncodeKeys(converted.View())
}
