package versions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/filestats"
)

// Definition has the fields of table.Definition, which documents them, and the columns of the past.
type Definition struct {
	Schema         *block.Schema
	Layout         flush.Layout
	Binlog         binlog.Mode
	Codec          segment.Codec
	Indexes        []string
	Blooms         []string
	LabelRetention time.Duration
	Former         []FormerColumn // oldest first
}

const defaultLabelRetention = 72 * time.Hour

// SegmentOptions returns how the table's segments are written.
func (d Definition) SegmentOptions() segment.Options {
	return segment.Options{
		Codec: d.Codec, Indexes: d.Indexes, Blooms: d.Blooms, Statistics: filestats.Columns(d.Schema, d.Layout.PartitionBy),
		Metadata: d.footerMetadata(),
	}
}

// Check refuses a definition under which no load could succeed.
func (d Definition) Check() error {
	if d.Schema == nil || d.Schema.Len() == 0 {
		return errors.New("it has no schema")
	}
	if d.LabelRetention < 0 {
		return errors.New("the label retention is negative")
	}
	// The schema of a block of changes has reserved names, which NewSchema refuses.
	if _, err := block.NewSchema(d.Schema.Fields()...); err != nil {
		return err
	}
	if err := d.Layout.Check(d.Schema); err != nil {
		return err
	}
	// The writer is the judge of the codec and of which columns can have an index.
	w, err := segment.NewWriter(io.Discard, d.Schema, d.SegmentOptions())
	if err != nil {
		return err
	}
	w.Abort()
	return nil
}

// SequenceType returns the type of the sequence column, and so of the horizon.
func (d Definition) SequenceType() (column.Type, error) {
	if d.Schema.Sequence() < 0 {
		return column.Type{}, errors.New("only a table with a sequence column has a horizon")
	}
	return d.Schema.Field(d.Schema.Sequence()).Type, nil
}

// FormatHorizon returns a horizon as text, or "" for NULL.
func (d Definition) FormatHorizon(horizon column.Value) string {
	if horizon.IsNull() {
		return ""
	}
	return d.Schema.Field(d.Schema.Sequence()).Type.Format(horizon)
}

// The keys of the definition in the log's metadata.
const (
	propertySchema         = "cowseg.schema"
	propertyFormer         = "cowseg.formerColumns"
	propertyLayout         = "cowseg.layout"
	propertyBinlog         = "cowseg.binlog"
	propertyCodec          = "cowseg.codec"
	propertyIndexes        = "cowseg.indexes"
	propertyBlooms         = "cowseg.blooms"
	propertyLabelRetention = "cowseg.labelRetention"
	propertyHorizon        = "cowseg.horizon"
)

// Encode returns the definition and a horizon, which may be NULL, as the log stores them.
func (d Definition) Encode(format deltalog.Format, horizon column.Value) (deltalog.Definition, error) {
	schema, schemaErr := d.Schema.MarshalJSON()
	mode, modeErr := d.Binlog.MarshalText()
	codec, codecErr := d.Codec.MarshalText()
	if err := errors.Join(schemaErr, modeErr, codecErr); err != nil {
		return deltalog.Definition{}, err
	}
	properties := map[string]string{
		propertySchema:         string(schema),
		propertyBinlog:         string(mode),
		propertyCodec:          string(codec),
		propertyLabelRetention: cmp.Or(d.LabelRetention, defaultLabelRetention).String(),
	}
	for key, names := range map[string][]string{propertyIndexes: d.Indexes, propertyBlooms: d.Blooms} {
		if len(names) > 0 {
			text, _ := json.Marshal(names) // strings cannot fail
			properties[key] = string(text)
		}
	}
	if d.Divided() {
		text, _ := json.Marshal(d.storedLayout()) // strings and numbers cannot fail
		properties[propertyLayout] = string(text)
	}
	if len(d.Former) > 0 {
		properties[propertyFormer] = encodeFormer(d.Former)
	}
	if !horizon.IsNull() {
		properties[propertyHorizon] = d.FormatHorizon(horizon)
	}

	columns := make([]column.Field, d.Schema.Len())
	for i, f := range d.Schema.Fields() {
		columns[i] = column.Field{Name: f.Name, Type: f.Type, Nullable: f.Nullable}
	}
	return deltalog.Definition{Format: format, Columns: columns, ChangeFeed: d.Binlog.HasBeforeImages(), Properties: properties}, nil
}

func decodeDefinition(properties map[string]string) (def Definition, horizon column.Value, err error) {
	def.Schema = new(block.Schema)
	def.LabelRetention, err = time.ParseDuration(properties[propertyLabelRetention])
	err = errors.Join(err,
		def.Schema.UnmarshalJSON([]byte(properties[propertySchema])),
		def.Binlog.UnmarshalText([]byte(properties[propertyBinlog])),
		def.Codec.UnmarshalText([]byte(properties[propertyCodec])),
		json.Unmarshal([]byte(cmp.Or(properties[propertyIndexes], "null")), &def.Indexes),
		json.Unmarshal([]byte(cmp.Or(properties[propertyBlooms], "null")), &def.Blooms),
		json.Unmarshal([]byte(cmp.Or(properties[propertyLayout], "null")), &def.Layout))
	if err == nil {
		err = def.Layout.Check(def.Schema)
	}
	if text, ok := properties[propertyFormer]; ok && err == nil {
		def.Former, err = decodeFormer(text)
	}
	if text, ok := properties[propertyHorizon]; ok && err == nil {
		var typ column.Type
		typ, err = def.SequenceType()
		if err == nil {
			horizon, err = typ.Parse(text)
		}
	}
	if err != nil {
		return Definition{}, column.Value{}, fmt.Errorf("the table's definition: %w", err)
	}
	return def, horizon, nil
}
