package versions

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/segment"
)

// A FormerColumn is a column as it was until a commit dropped, renamed or widened it.
//
// A definition keeps every one for good. A load that began before that commit may still bring a
// file with the name, and a position may hold a key of the type.
type FormerColumn struct {
	Until int64 // the version of that commit
	ID    int
	Name  string
	Type  column.Type
}

// storedFormerColumn is a FormerColumn as the log has it.
type storedFormerColumn struct {
	Until int64  `json:"until"`
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Type  string `json:"type"`
}

func encodeFormer(former []FormerColumn) string {
	stored := make([]storedFormerColumn, len(former))
	for i, f := range former {
		stored[i] = storedFormerColumn{Until: f.Until, ID: f.ID, Name: f.Name, Type: f.Type.String()}
	}
	text, _ := json.Marshal(stored) // strings and numbers cannot fail
	return string(text)
}

func decodeFormer(text string) ([]FormerColumn, error) {
	var stored []storedFormerColumn
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return nil, err
	}
	var former []FormerColumn
	for _, f := range stored {
		typ, err := column.ParseType(f.Type)
		if err != nil {
			return nil, fmt.Errorf("the former column %q: %w", f.Name, err)
		}
		former = append(former, FormerColumn{Until: f.Until, ID: f.ID, Name: f.Name, Type: typ})
	}
	return former, nil
}

// WithSchema returns d as it is once a version has given the table another schema. The layout and
// the indexes follow their columns by id, and the index of a dropped column goes with it.
func (d Definition) WithSchema(schema *block.Schema, version int64) (Definition, error) {
	change := schemachange.Between(d.Schema, schema)
	layout, err := d.Layout.Evolve(d.Schema, schema)
	if err != nil {
		return d, err
	}
	next := d
	next.Schema = schema
	next.Layout = layout
	next.Indexes = change.FollowNames(d.Indexes)
	next.Blooms = change.FollowNames(d.Blooms)
	next.Former = slices.Clip(d.Former)
	for _, f := range change.Altered() {
		next.Former = append(next.Former, FormerColumn{Until: version, ID: f.ID, Name: f.Name, Type: f.Type})
	}
	return next, nil
}

// ClashSince says why a reader that matches columns by name may misread, under d, a file that was
// written under this version or a later one. It returns nil if columns have only been added and
// dropped since, and no name has come back.
func (d Definition) ClashSince(version int64) error {
	for _, former := range d.Former {
		if former.Until <= version {
			continue
		}
		was := block.Field{ID: former.ID, Name: former.Name, Type: former.Type}
		if clash := schemachange.ClashOf(was, d.Schema); clash != nil {
			return clash
		}
	}
	return nil
}

// KeyAt returns a schema of the key's columns alone, with the names and types that they had at a
// version. The table has a key.
func (d Definition) KeyAt(version int64) (*block.Schema, error) {
	var fields []block.Field
	var names []string
	for _, at := range d.Schema.Key() {
		now := d.Schema.Field(at)
		then := block.Field{ID: now.ID, Name: now.Name, Type: now.Type}
		// The first change after the version tells how the column was at it.
		i := slices.IndexFunc(d.Former, func(f FormerColumn) bool { return f.ID == now.ID && f.Until > version })
		if i >= 0 {
			then.Name = d.Former[i].Name
			then.Type = d.Former[i].Type
		}
		fields = append(fields, then)
		names = append(names, then.Name)
	}
	schema, err := block.NewSchema(fields...)
	if err != nil {
		return nil, err
	}
	return schema.WithKey(names...)
}

// HasDroppedColumn reports whether the segment that r reads holds a column that d has dropped.
func (d Definition) HasDroppedColumn(r *segment.Reader) bool {
	return len(schemachange.Between(r.Schema(), d.Schema).Dropped()) > 0
}

// LacksIndex reports whether the segment that r reads holds a column without the inverted index or
// the Bloom filter that d gives it.
func (d Definition) LacksIndex(r *segment.Reader) bool {
	if r.Info().Rows == 0 || len(d.Indexes)+len(d.Blooms) == 0 {
		return false
	}
	toFile := schemachange.Between(d.Schema, r.Schema())
	described := r.Describe().Columns
	lacks := func(name, kind string) bool {
		stored, ok := toFile.Follow(name)
		if !ok || kind == "bloom" && stored.Type.Kind() == column.Bool { // Parquet has none for booleans
			return false
		}
		c := described[r.Schema().Index(stored.Name)]
		return c.Nulls < r.Info().Rows && !slices.Contains(c.Indexes, kind)
	}
	return slices.ContainsFunc(d.Indexes, func(name string) bool { return lacks(name, "inverted") }) ||
		slices.ContainsFunc(d.Blooms, func(name string) bool { return lacks(name, "bloom") })
}
