package main

import (
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table"
)

// A columnWatch warns, once for each, of the changes to a table's columns that output with a header
// cannot show. The scanner keeps to the header's columns, whatever they are called by now.
type columnWatch struct {
	app     *app
	table   *table.Table
	header  *block.Schema
	warnAdd bool // the header was meant to have all the table's columns

	tableSchema *block.Schema // as of the last batch
	batchSchema *block.Schema // of the last batch
}

// check looks at the schema of the batch that follows a position. w may be nil.
func (w *columnWatch) check(batch *block.Schema, before table.Position) {
	if w == nil {
		return
	}
	if now := w.table.Schema(); w.warnAdd && now != w.tableSchema {
		for _, f := range schemachange.Between(w.tableSchema, now).Added() {
			w.app.notef("warning: column %q was added, and is not printed, though the position moves on: to get its values, "+
				"run again with --since %d and no saved position; --format jsonl follows added columns", f.Name, before.Version())
		}
		w.tableSchema = now
	}
	if batch == w.batchSchema {
		return
	}
	for i, name := range batch.Names() {
		if was := w.batchSchema.Field(i).Name; name != was {
			w.app.notef("warning: column %q was renamed to %q, and is still printed as %q; --format jsonl follows new names",
				was, name, w.header.Field(i).Name)
		}
	}
	w.batchSchema = batch
}
