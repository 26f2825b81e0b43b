package deltalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/column"
)

// Definition is what the log must be told of a table.
type Definition struct {
	Format  Format
	Columns []column.Field
	// ChangeFeed lets other engines read the change files, which must then hold before images.
	ChangeFeed bool
	// Properties are stored beside the protocol's own.
	Properties map[string]string
}

// forEver is a retention that never ends: only cowseg's own vacuum removes files.
const forEver = "interval 36500 days"

// Properties returns a copy of the Properties of the Definition that m was made from.
func (m *Metadata) Properties() map[string]string {
	properties := maps.Clone(m.Configuration)
	maps.DeleteFunc(properties, func(key, _ string) bool { return strings.HasPrefix(key, "delta.") })
	return properties
}

// Define makes c create the table, or change its definition. before is the state that c follows.
func (c *Commit) Define(before *State, def Definition) {
	var schema schemaWriter
	schema.writeStruct(def.Columns)
	configuration := map[string]string{
		"delta.enableDeletionVectors":   "true",
		"delta.enableExpiredLogCleanup": "false",
		"delta.logRetentionDuration":    forEver,
	}
	if def.Format == Format2 {
		// Spark 4.2 refuses to read a version that is older than this, a week by default.
		configuration["delta.deletedFileRetentionDuration"] = forEver
		// Other engines would otherwise ignore the statistics of all but the first 32 leaves.
		configuration["delta.dataSkippingNumIndexedCols"] = "-1"
	}
	if def.ChangeFeed {
		configuration["delta.enableChangeDataFeed"] = "true"
	}
	maps.Copy(configuration, def.Properties)

	id := NewID(c.Timestamp).String()
	created := c.Timestamp
	if m := before.Metadata; m != nil {
		id = m.ID
		created = m.CreatedTime
	}
	c.Metadata = newMetadata(id, created, schema.String(), configuration)
	// A feature stays when the last column that needed it is dropped: files still have that column.
	ntz := schema.usesNTZ || before.Protocol != nil && slices.Contains(before.Protocol.ReaderFeatures, featureNTZ)
	if p := newProtocol(def.Format, ntz, def.ChangeFeed); !reflect.DeepEqual(p, before.Protocol) {
		c.Protocol = p
	}
}

// schemaWriter writes the protocol's JSON form of the types that segments store.
type schemaWriter struct {
	strings.Builder
	usesNTZ bool
}

func (w *schemaWriter) writeStruct(fields []column.Field) {
	w.WriteString(`{"type":"struct","fields":[`)
	for i, f := range fields {
		if i > 0 {
			w.WriteByte(',')
		}
		name, _ := json.Marshal(f.Name) // a string cannot fail
		fmt.Fprintf(w, `{"name":%s,"type":`, name)
		w.writeType(f.Type)
		fmt.Fprintf(w, `,"nullable":%t,"metadata":{}}`, f.Nullable)
	}
	w.WriteString(`]}`)
}

func (w *schemaWriter) writeType(t column.Type) {
	switch t.Kind() {
	case column.Struct:
		w.writeStruct(t.Fields())
	case column.List:
		w.WriteString(`{"type":"array","elementType":`)
		w.writeType(t.Field(0).Type)
		fmt.Fprintf(w, `,"containsNull":%t}`, t.Field(0).Nullable)
	case column.Map:
		entry := t.Field(0).Type
		w.WriteString(`{"type":"map","keyType":`)
		w.writeType(entry.Field(0).Type)
		w.WriteString(`,"valueType":`)
		w.writeType(entry.Field(1).Type)
		fmt.Fprintf(w, `,"valueContainsNull":%t}`, entry.Field(1).Nullable)
	default:
		name := primitiveName(t)
		w.usesNTZ = w.usesNTZ || name == typeNTZ
		fmt.Fprintf(w, "%q", name)
	}
}

const typeNTZ = "timestamp_ntz"

// primitiveName returns the Delta type in which a segment stores t. Delta has no
// unsigned integers, no time of day and no nanoseconds.
func primitiveName(t column.Type) string {
	switch t.Kind() {
	case column.Bool:
		return "boolean"
	case column.Int8:
		return "byte"
	case column.Int16, column.Uint8:
		return "short"
	case column.Int32, column.Uint16:
		return "integer"
	case column.Int64, column.Uint32, column.Time:
		return "long"
	case column.Uint64:
		return "decimal(20,0)"
	case column.Float32:
		return "float"
	case column.Float64:
		return "double"
	case column.Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision(), t.Scale())
	case column.Date:
		return "date"
	case column.Timestamp:
		if t.Unit() == column.Nanosecond {
			return "long"
		}
		if t.Zone() == "" {
			return typeNTZ
		}
		return "timestamp"
	case column.String:
		return "string"
	case column.Binary, column.FixedBinary:
		return "binary"
	}
	panic(fmt.Sprintf("deltalog: %v has no Delta type", t))
}
