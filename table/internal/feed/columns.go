package feed

import (
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/internal/widen"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// NamedIn returns the schema whose columns the feed's options name. It may be called during a Run.
func (f *Feed) NamedIn() *block.Schema { return f.opts.NamedIn }

// fit gives the batches the columns of v.
func (f *Feed) fit(v *versions.Version) error {
	// Versions share one schema until a commit stores the definition anew.
	if v.Def.Schema == f.def.Schema {
		return nil
	}
	opts, err := f.opts.under(v.Def.Schema)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrProjection, err)
	}
	projection, err := newProjection(v.Def, opts)
	if err != nil {
		return err
	}
	wanted, err := wantedTablets(v.Def, opts)
	if err != nil {
		return err
	}
	f.def = v.Def
	f.projection = projection
	f.wanted = wanted
	return nil
}

// under returns o with the names and types that its columns have in a later schema.
func (o Options) under(schema *block.Schema) (Options, error) {
	if schema == o.NamedIn {
		return o, nil
	}
	change := schemachange.Between(o.NamedIn, schema)
	dropped := func(name string) error {
		return fmt.Errorf("column %q was dropped while it was being read", name)
	}

	// A name that the table did not have is that of a reserved column, which never changes.
	o.Columns = slices.Clone(o.Columns)
	for i, name := range o.Columns {
		if o.NamedIn.Index(name) < 0 {
			continue
		}
		now, kept := change.Follow(name)
		if !kept {
			return o, dropped(name)
		}
		o.Columns[i] = now.Name
	}
	o.Filters = slices.Clone(o.Filters)
	for i := range o.Filters {
		filter := &o.Filters[i]
		at := o.NamedIn.Index(filter.Column)
		if at < 0 {
			continue
		}
		now, kept := change.Follow(filter.Column)
		if !kept {
			return o, dropped(filter.Column)
		}
		filter.Column = now.Name
		filter.Values = slices.Clone(filter.Values)
		for j, v := range filter.Values {
			filter.Values[j] = widen.Value(v, o.NamedIn.Field(at).Type, now.Type)
		}
	}
	return o, nil
}
