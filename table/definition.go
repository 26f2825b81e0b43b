package table

import (
	"slices"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Definition is what a table stores about itself. Only Schema must be set.
type Definition struct {
	// Schema has the columns, the key and the sequence column. Without a key,
	// a load only appends.
	Schema *block.Schema `json:"schema"`
	// Layout divides the table into partitions and buckets, for good. The zero value
	// leaves it in one piece. docs/tablets.md says how to choose.
	Layout flush.Layout  `json:"layout,omitzero"`
	Binlog binlog.Mode   `json:"binlog"`
	Codec  segment.Codec `json:"codec"`
	// Indexes and Blooms name the columns that get an inverted index and a
	// Bloom filter in each segment.
	Indexes []string `json:"indexes,omitempty"`
	Blooms  []string `json:"blooms,omitempty"`
	// LabelRetention is how long a label makes another load with it a
	// duplicate. The default is three days.
	LabelRetention time.Duration `json:"label_retention_ns"`
}

// exportDefinition returns a copy of def that the caller may change.
func exportDefinition(def versions.Definition) Definition {
	def.Layout.BucketBy = slices.Clone(def.Layout.BucketBy)
	return Definition{
		Schema: def.Schema, Layout: def.Layout, Binlog: def.Binlog, Codec: def.Codec,
		Indexes: slices.Clone(def.Indexes), Blooms: slices.Clone(def.Blooms), LabelRetention: def.LabelRetention,
	}
}

// importDefinition returns the definition of a new table.
func importDefinition(def Definition) versions.Definition {
	return versions.Definition{
		Schema: def.Schema, Layout: def.Layout, Binlog: def.Binlog, Codec: def.Codec,
		Indexes: def.Indexes, Blooms: def.Blooms, LabelRetention: def.LabelRetention,
	}
}
