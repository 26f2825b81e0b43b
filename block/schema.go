package block

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/limits"
)

// The names that no table's column may have, in any case: records of change
// carry them.
const (
	ChangeType      = "_change_type"
	CommitVersion   = "_commit_version"
	CommitTimestamp = "_commit_timestamp"
)

var reservedTypes = map[string]column.Type{
	ChangeType:      column.String.Type(),
	CommitVersion:   column.Int64.Type(),
	CommitTimestamp: column.TimestampOf(column.Microsecond, "UTC"),
}

// Field describes one column of a schema.
type Field struct {
	Name     string
	Type     column.Type
	Nullable bool
	// Default is what a partial update gives the column in a new row. Nested
	// columns have none.
	Default column.Value
	// ID stays with the column through projections and every change of the schema. Leave it
	// 0 to have the next free one assigned.
	ID int

	// lastID is the LastID of the field's schema if that has evolved, and otherwise 0. Every field
	// has it, so that it is not lost when a schema is made from some fields of another.
	lastID int
}

// Schema is an immutable list of fields, with an optional key and sequence
// column. Names match whatever their case. It is safe for concurrent use.
type Schema struct {
	fields   []Field
	index    map[string]int
	byID     map[int]int
	key      []int
	sequence int
}

// NewSchema returns a schema of one or more fields, with no key.
func NewSchema(fields ...Field) (*Schema, error) { return (&Schema{sequence: -1}).Add(fields...) }

// Add returns s with more fields at its end. If s has evolved, none may have an id that s has given.
func (s *Schema) Add(fields ...Field) (*Schema, error) {
	fields = slices.Clone(fields)
	for i, f := range fields {
		if isReserved(f.Name) {
			return nil, fmt.Errorf("the column name %q is reserved for records of change; rename the column", f.Name)
		}
		if s.Evolved() && f.ID > 0 && f.ID <= s.fields[0].lastID {
			return nil, fmt.Errorf("column %q: the id %d has been given before", f.Name, f.ID)
		}
		// A field that starts anew, or joins another schema, leaves the past of its own behind.
		if f.ID == 0 || len(s.fields) > 0 {
			fields[i].lastID = 0
		}
	}
	return s.extend(fields)
}

// WithReserved returns s with some of [ChangeType] (a string), [CommitVersion]
// (an int64) and [CommitTimestamp] (microseconds in UTC) at its end, NOT NULL.
// Such a schema describes records of change, never a table.
func (s *Schema) WithReserved(names ...string) (*Schema, error) {
	fields := make([]Field, len(names))
	for i, name := range names {
		t, ok := reservedTypes[name]
		if !ok {
			return nil, fmt.Errorf("%q is not a reserved column", name)
		}
		fields[i] = Field{Name: name, Type: t}
	}
	return s.extend(fields)
}

// extend is Add without the check for reserved names.
func (s *Schema) extend(more []Field) (*Schema, error) {
	out := &Schema{fields: slices.Concat(s.fields, more), key: s.key, sequence: s.sequence}
	if len(out.fields) == 0 {
		return nil, errors.New("a schema needs a column")
	}
	out.index = make(map[string]int, len(out.fields))
	out.byID = make(map[int]int, len(out.fields))
	// New ids start above every id that is given, even that of a later field.
	lastID := 0
	evolved := false
	for _, f := range out.fields {
		lastID = max(lastID, f.ID, f.lastID)
		evolved = evolved || f.lastID > 0
	}
	own := 0 // the columns that count against the limit, as the reserved ones do not
	for i := range out.fields {
		f := &out.fields[i]
		if f.ID == 0 {
			lastID++
			f.ID = lastID
		}
		if err := f.check(); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		folded := strings.ToLower(f.Name)
		if other, taken := out.index[folded]; taken {
			return nil, fmt.Errorf("columns %q and %q have the same name", out.fields[other].Name, f.Name)
		}
		if _, taken := out.byID[f.ID]; taken || f.ID < 0 {
			return nil, fmt.Errorf("column %q: the id %d is negative or taken", f.Name, f.ID)
		}
		out.index[folded] = i
		out.byID[f.ID] = i
		if _, reserved := reservedTypes[folded]; !reserved {
			own++
		}
	}
	if own > limits.Columns {
		return nil, &column.LimitError{Limit: "columns", Max: limits.Columns, Got: int64(own)}
	}
	if evolved {
		lastID = out.LastID()
		for i := range out.fields {
			out.fields[i].lastID = lastID
		}
	}
	return out, nil
}

func (f *Field) check() error {
	if f.Name == "" || !utf8.ValidString(f.Name) {
		return errors.New("a name must be valid UTF-8 and not empty")
	}
	if err := f.Type.Check(); err != nil || f.Default.IsNull() {
		return err
	}
	if f.Type.Kind().Nested() {
		return errors.New("a nested column cannot have a default")
	}
	err := f.Type.CheckValue(f.Default)
	if err == nil { // keep what will be stored, such as a float32's rounding
		f.Default, err = f.Type.Parse(f.Type.Format(f.Default))
	}
	if err != nil {
		return fmt.Errorf("its default: %w", err)
	}
	return nil
}

func checkOrdered(role string, f Field) error {
	if kind := f.Type.Kind(); kind.Nested() || kind == column.Float32 || kind == column.Float64 {
		return fmt.Errorf("column %q is %v, but a %s cannot be a float or nested", f.Name, f.Type, role)
	}
	return nil
}

// WithKey returns s with these columns as its key, and so NOT NULL, or with no
// key if none is named. The result has no sequence column.
func (s *Schema) WithKey(names ...string) (*Schema, error) {
	key, err := s.findAll(names)
	if err != nil {
		return nil, fmt.Errorf("the key: %w", err)
	}
	out := &Schema{fields: slices.Clone(s.fields), index: s.index, byID: s.byID, key: key, sequence: -1}
	for _, i := range key {
		if err := checkOrdered("key", s.fields[i]); err != nil {
			return nil, err
		}
		out.fields[i].Nullable = false
	}
	return out, nil
}

// WithSequence returns s, which has a key, with name as its sequence column: a
// row then applies only if its value there is at least the stored one. An empty
// name means none.
func (s *Schema) WithSequence(name string) (*Schema, error) {
	out := *s
	out.sequence = -1
	if name == "" {
		return &out, nil
	}
	i, err := s.Find(name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the sequence column: %w", err)
	case len(s.key) == 0:
		return nil, errors.New("a sequence column needs a key")
	case slices.Contains(s.key, i):
		return nil, fmt.Errorf("column %q cannot be both in the key and the sequence column", name)
	}
	if err := checkOrdered("sequence column", s.fields[i]); err != nil {
		return nil, err
	}
	out.sequence = i
	return &out, nil
}

// Project returns the named columns, in that order, with no key. An unknown or
// repeated name is an error.
func (s *Schema) Project(names ...string) (*Schema, error) {
	found, err := s.findAll(names)
	if err != nil {
		return nil, err
	}
	fields := make([]Field, len(found))
	for i, at := range found {
		fields[i] = s.fields[at]
	}
	return (&Schema{sequence: -1}).extend(fields)
}

// Len returns the number of fields.
func (s *Schema) Len() int { return len(s.fields) }

// Field returns field i.
func (s *Schema) Field(i int) Field { return s.fields[i] }

// Fields returns a copy of the fields.
func (s *Schema) Fields() []Field { return slices.Clone(s.fields) }

// Names returns the names of the fields.
func (s *Schema) Names() []string {
	names := make([]string, len(s.fields))
	for i, f := range s.fields {
		names[i] = f.Name
	}
	return names
}

// Key returns the positions of the key's columns, in the key's order.
func (s *Schema) Key() []int { return slices.Clone(s.key) }

// KeyNames returns the names of the key's columns, in the key's order.
func (s *Schema) KeyNames() []string {
	var names []string
	for _, i := range s.key {
		names = append(names, s.fields[i].Name)
	}
	return names
}

// Sequence returns the position of the sequence column, or -1.
func (s *Schema) Sequence() int { return s.sequence }

// Index returns the position of a column, or -1.
func (s *Schema) Index(name string) int {
	if i, ok := s.index[strings.ToLower(name)]; ok {
		return i
	}
	return -1
}

// Find is [Schema.Index] with an [*UnknownColumnError] in place of -1.
func (s *Schema) Find(name string) (int, error) {
	if i := s.Index(name); i >= 0 {
		return i, nil
	}
	err := &UnknownColumnError{Name: name}
	// Suggest the nearest name that is within two edits, or half the length of a longer name,
	// unless the edits would replace all of it.
	nearest := max(2, len(name)/2) + 1
	for _, f := range s.fields {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(f.Name)); d < nearest && d < len(f.Name) {
			nearest = d
			err.Nearest = f.Name
		}
	}
	return -1, err
}

func (s *Schema) findAll(names []string) ([]int, error) {
	var found []int
	seen := make(map[int]bool, len(names))
	for _, name := range names {
		i, err := s.Find(name)
		if err != nil {
			return nil, err
		}
		if seen[i] {
			return nil, fmt.Errorf("column %q is named twice", name)
		}
		found = append(found, i)
		seen[i] = true
	}
	return found, nil
}

// Equal reports whether s and t have the same fields, key and sequence column.
// It does not compare ids, as [Schema.Identical] does.
func (s *Schema) Equal(t *Schema) bool {
	return s == t || s.sequence == t.sequence && slices.Equal(s.key, t.key) && slices.EqualFunc(s.fields, t.fields, func(a, b Field) bool {
		return a.Name == b.Name && a.Nullable == b.Nullable && a.Type.Equal(b.Type) && a.Default.Equal(b.Default)
	})
}

// UnknownColumnError reports a name that a schema lacks.
type UnknownColumnError struct {
	Name    string
	Nearest string // a column with a similar name, if there is one
}

func (e *UnknownColumnError) Error() string {
	if e.Nearest == "" {
		return fmt.Sprintf("there is no column %q", e.Name)
	}
	return fmt.Sprintf("there is no column %q; did you mean %q?", e.Name, e.Nearest)
}
