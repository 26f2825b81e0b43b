package table

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// check refuses what no table could take.
func (o AlterOptions) check() error {
	if len(o.Add) == 0 && o.Horizon.IsNull() && o.Binlog == nil && o.needsFormat2() == "" {
		return errors.New("there is nothing to alter")
	}
	for _, f := range o.Add {
		if !f.Nullable || !f.Default.IsNull() {
			return fmt.Errorf("column %q: an added column is NULL in the rows that exist, so it must be nullable and have no default", f.Name)
		}
	}
	return nil
}

// needsFormat2 names the first change of columns that format 1 cannot take, or returns "".
func (o AlterOptions) needsFormat2() string {
	switch {
	case len(o.Drop) > 0:
		return "dropping a column"
	case len(o.Rename) > 0:
		return "renaming a column"
	case len(o.Widen) > 0:
		return "widening a column"
	case o.addsIndexes():
		return "adding an index or a Bloom filter"
	}
	return ""
}

func (o AlterOptions) addsIndexes() bool { return len(o.Indexes)+len(o.Blooms) > 0 }

// definitionAfter returns the definition that o gives to the version after v.
func (o AlterOptions) definitionAfter(v *versions.Version) (def versions.Definition, err error) {
	if what := o.needsFormat2(); what != "" {
		if err := v.RequireFormat2(what); err != nil {
			return def, err
		}
	}
	schema, err := o.schemaAfter(v.Def.Schema)
	if err != nil {
		return def, err
	}
	def, err = v.Def.WithSchema(schema, v.Number()+1)
	if err != nil {
		return def, err
	}
	def.Indexes, err = withColumns(def.Indexes, o.Indexes, schema)
	if err != nil {
		return def, fmt.Errorf("the index: %w", err)
	}
	def.Blooms, err = withColumns(def.Blooms, o.Blooms, schema)
	if err != nil {
		return def, fmt.Errorf("the Bloom filter: %w", err)
	}
	if o.Binlog != nil {
		if !def.Binlog.HasBeforeImages() || !o.Binlog.HasBeforeImages() {
			return def, fmt.Errorf("the binlog cannot be changed from %v to %v: only full and linked keep the same records", def.Binlog, *o.Binlog)
		}
		def.Binlog = *o.Binlog
	}
	return def, def.Check()
}

func (o AlterOptions) schemaAfter(schema *block.Schema) (_ *block.Schema, err error) {
	schema, err = schema.Drop(o.Drop...)
	if err != nil {
		return nil, err
	}
	schema, err = renameAtOnce(schema, o.Rename)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(o.Widen)) {
		schema, err = schema.Widen(name, o.Widen[name])
		if err != nil {
			return nil, err
		}
	}
	if len(o.Add) == 0 {
		return schema, nil
	}
	added := make([]block.Field, len(o.Add))
	for i, f := range o.Add {
		added[i] = block.Field{Name: f.Name, Type: f.Type, Nullable: true} // another schema's id means nothing here
	}
	return schema.Add(added...)
}

// renameAtOnce first moves each column aside, so that a name is free for another to take.
func renameAtOnce(schema *block.Schema, renames map[string]string) (_ *block.Schema, err error) {
	oldNames := slices.Sorted(maps.Keys(renames))
	if len(oldNames) == 0 {
		return schema, nil
	}
	if _, err := schema.Project(oldNames...); err != nil {
		return nil, fmt.Errorf("renaming: %w", err)
	}
	aside := make([]string, len(oldNames))
	for i, name := range oldNames {
		if schema.Field(schema.Index(name)).Name == renames[name] {
			return nil, fmt.Errorf("column %q has that name already", renames[name])
		}
		aside[i] = name + "'"
		for schema.Index(aside[i]) >= 0 || slices.ContainsFunc(oldNames, func(old string) bool { return strings.EqualFold(renames[old], aside[i]) }) {
			aside[i] += "'"
		}
		schema, err = schema.Rename(name, aside[i])
		if err != nil {
			return nil, err
		}
	}
	for i, name := range oldNames {
		if at := schema.Index(renames[name]); at >= 0 {
			return nil, fmt.Errorf("column %q cannot be renamed to %q, since there is a column %q", name, renames[name], schema.Field(at).Name)
		}
		schema, err = schema.Rename(aside[i], renames[name])
		if err != nil {
			return nil, fmt.Errorf("renaming %q: %w", name, err)
		}
	}
	return schema, nil
}

// withColumns returns names with those of more that it lacks, spelt as in the schema.
func withColumns(names, more []string, schema *block.Schema) ([]string, error) {
	for _, name := range more {
		at, err := schema.Find(name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(names, func(listed string) bool { return schema.Index(listed) == at }) {
			names = append(slices.Clip(names), schema.Field(at).Name)
		}
	}
	return names, nil
}

// horizonAfter returns the horizon of d, whose definition is def.
func (o AlterOptions) horizonAfter(d *draft, def versions.Definition) (column.Value, error) {
	stored := d.base.Horizon // no widening of the sequence column changes a column.Value
	if o.Horizon.IsNull() {
		return stored, nil
	}
	typ, err := def.SequenceType()
	if err != nil {
		return stored, err
	}
	if err := typ.CheckValue(o.Horizon); err != nil {
		return stored, fmt.Errorf("horizon: %w", err)
	}
	if column.Compare(o.Horizon, stored) < 0 {
		return stored, fmt.Errorf("the horizon is %s and cannot be lowered to %s: the tombstones below it may be gone",
			typ.Format(stored), typ.Format(o.Horizon))
	}
	if !o.Horizon.Equal(stored) {
		if err := checkStrandsNone(d); err != nil {
			return stored, err
		}
	}
	return o.Horizon, nil
}

// clashOf says why files that were written up to the definition was may be misread under now, by a
// reader that matches columns by name. It returns nil if none can be.
func clashOf(was, now versions.Definition) error {
	if clash := schemachange.Between(was.Schema, now.Schema).Clash(); clash != nil {
		return clash
	}
	for _, former := range was.Former {
		if was.Schema.Index(former.Name) < 0 && now.Schema.Index(former.Name) >= 0 {
			return fmt.Errorf("the name %q came back", former.Name)
		}
	}
	return nil
}
