// Package peer drives the systems that cowseg is measured against: parquet-go,
// Arrow and Pebble in this process, and pyarrow, Polars, DuckDB, Lance and Vortex
// in a Python worker. Converting the input to a peer's own form is never timed.
package peer

// Layout tells a Parquet writer how to lay out its file.
type Layout struct {
	Codec        string `json:"codec"` // "snappy" or "zstd", at its fastest level
	RowGroupRows int    `json:"row_group_rows"`
	// Columns has an entry for each column, or none to leave the choices to
	// the writer. Polars takes no such choices. DuckDB takes none either, but
	// is then allowed the delta encodings.
	Columns []Column `json:"columns,omitempty"`
}

// Column is the choices for one column.
type Column struct {
	Encoding Encoding `json:"encoding"`
	Compress bool     `json:"compress"`
}

// Encoding is a Parquet encoding, by the name that the format gives it.
type Encoding string

// The encodings that a Layout can ask for.
const (
	Plain      Encoding = "PLAIN"
	Dictionary Encoding = "RLE_DICTIONARY"
	Delta      Encoding = "DELTA_BINARY_PACKED"
	Lengths    Encoding = "DELTA_LENGTH_BYTE_ARRAY"
)
