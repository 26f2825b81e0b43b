package binlog

import (
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/block"
)

// Mode says how much a binlog keeps.
type Mode uint8

const (
	// Full keeps before and after images.
	Full Mode = iota
	// After keeps no before images: an update has only its after image, and a
	// delete only its key.
	After
	// Off keeps no binlog.
	Off
	// Linked keeps what Full does, but copies no row: each image is a [Link] to a row of a
	// segment. Readers get the same records, for as long as those segments are kept.
	Linked
)

var modeNames = []string{Full: "full", After: "after", Off: "off", Linked: "linked"}

// String returns "full", "after", "off" or "linked".
func (m Mode) String() string {
	if m > Linked {
		return fmt.Sprintf("Mode(%d)", uint8(m))
	}
	return modeNames[m]
}

// HasBeforeImages reports whether a binlog of this mode keeps the rows that a change took away,
// as Full and Linked do.
func (m Mode) HasBeforeImages() bool { return m == Full || m == Linked }

// MarshalText returns [Mode.String], or an error if m is no mode.
func (m Mode) MarshalText() ([]byte, error) {
	if m > Linked {
		return nil, fmt.Errorf("%v is not a binlog mode", m)
	}
	return []byte(m.String()), nil
}

// UnmarshalText undoes MarshalText. After an error m is unchanged.
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(modeNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a binlog mode: use full, linked, after or off", text)
	}
	*m = Mode(i)
	return nil
}

// FileSchema returns the schema of the images that a binlog of this mode keeps
// for a table. It is the table's own, except that in After mode every column
// outside the key is nullable, since a delete has only its key.
func FileSchema(table *block.Schema, mode Mode) *block.Schema {
	if !keepsOnlyKeys(table, mode) {
		return table
	}
	fields := table.Fields()
	for i := range fields {
		fields[i].Nullable = true
	}
	s, err := withFields(table, fields)
	if err != nil {
		// The schema has a reserved column, which no table may have. NewWriter reports that.
		return table
	}
	return s
}

// keepsOnlyKeys reports whether a delete has only its key. Without a key it takes the whole row to
// say what went.
func keepsOnlyKeys(table *block.Schema, mode Mode) bool { return mode == After && len(table.Key()) > 0 }

// withFields returns a schema of fields, with the key and sequence column of like.
func withFields(like *block.Schema, fields []block.Field) (*block.Schema, error) {
	s, err := block.NewSchema(fields...)
	if err != nil {
		return nil, err
	}
	s, err = s.WithKey(like.KeyNames()...)
	if err != nil || like.Sequence() < 0 {
		return s, err
	}
	return s.WithSequence(like.Field(like.Sequence()).Name)
}
