package segment

import (
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/recent"
	"github.com/cowseg/cowseg/internal/wire"
	"github.com/cowseg/cowseg/segment/internal/container"
	"github.com/cowseg/cowseg/segment/internal/leaf"
)

// A storedSchema is a schema as the footer states it. It is immutable.
type storedSchema struct {
	schema  *block.Schema
	json    string                   // for us
	parquet *container.ParquetSchema // for other readers
}

// recentSchemas holds the latest few, since a load with tablets writes thousands of small files
// of two schemas, and stating a wide schema takes as long as encoding hundreds of rows.
var recentSchemas recent.Values[storedSchema]

// stored returns s as the footer states it.
func (s *leafSchema) stored() (*storedSchema, error) {
	if known := recentSchemas.Find(func(r *storedSchema) bool { return r.schema.Identical(s.schema) }); known != nil {
		return known, nil
	}
	text, err := s.schema.MarshalJSON()
	if err != nil {
		return nil, err
	}
	stored := &storedSchema{schema: s.schema, json: string(text), parquet: s.parquet()}
	recentSchemas.Add(stored)
	return stored, nil
}

func (s *leafSchema) parquet() *container.ParquetSchema {
	elements := []format.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(s.schema.Len()))}}
	for col := range s.schema.Len() {
		f := s.schema.Field(col)
		at := len(elements)
		elements = leaf.AppendElements(elements, column.Field{Name: f.Name, Type: f.Type, Nullable: s.optional(col)})
		elements[at].FieldID = int32(f.ID)
	}
	p := &container.ParquetSchema{Elements: len(elements), Leaves: make([]container.ParquetLeaf, len(s.leaves))}
	for i := range elements {
		p.EncodedElements = wire.AppendThrift(p.EncodedElements, &elements[i])
	}
	for i := range s.leaves {
		l := &s.leaves[i]
		// DuckDB 1.5 probes the Bloom filter of a binary column wrongly, and loses rows.
		isBinary := l.Width == 0 && l.Type.Kind() != column.String
		p.Leaves[i] = container.ParquetLeaf{Type: l.Physical, Path: l.Names, HideBloom: isBinary}
	}
	for _, col := range s.key {
		p.SortedBy = append(p.SortedBy, s.firstLeaf[col])
	}
	return p
}
