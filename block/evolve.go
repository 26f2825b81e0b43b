package block

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/widen"
)

// Drop returns s without the named columns, whose ids are never given again. A column of the key,
// the sequence column and the last column cannot be dropped. The result has evolved: see
// [Schema.Evolved].
func (s *Schema) Drop(names ...string) (*Schema, error) {
	if len(names) == 0 {
		return s, nil
	}
	dropped, err := s.findAll(names)
	if err != nil {
		return nil, err
	}
	var kept []Field
	for i, f := range s.fields {
		if !slices.Contains(dropped, i) {
			kept = append(kept, f)
		} else if role := s.role(i); role != "" {
			return nil, fmt.Errorf("column %q cannot be dropped, since it is %s", f.Name, role)
		}
	}
	return s.evolve(kept)
}

// Rename returns s with another name for a column, which keeps its id and its place. The result
// has evolved: see [Schema.Evolved].
func (s *Schema) Rename(old, name string) (*Schema, error) {
	at, err := s.Find(old)
	if err != nil {
		return nil, err
	}
	if other := s.Index(name); other >= 0 && (other != at || s.fields[at].Name == name) {
		return nil, fmt.Errorf("column %q cannot be renamed to %q, since there is a column %q", old, name, s.fields[other].Name)
	}
	fields := s.Fields()
	fields[at].Name = name
	return s.evolve(fields)
}

// Widen returns s with a wider type for a column, and its default in that type. The result has
// evolved: see [Schema.Evolved]. The type must hold every value of the old one exactly:
//
//   - An integer widens to a larger one (signed, or both unsigned), to a float of twice its
//     width or more, and to a decimal with enough digits.
//   - float32 widens to float64, and a string or fixed binary to binary.
//   - A decimal gains digits, ahead of the point or behind it.
//   - A time gains a finer unit, and so does a timestamp, down to microseconds.
//   - A nested type widens where its children do, and they may become nullable.
//
// A column of the key and the sequence column take only the widenings that leave each
// [column.Value] as it is: integer to integer, more digits ahead of the point, and to binary. So no
// key changes its order, partition or bucket. Its encoding may change: see [Schema.SameKeyEncoding].
func (s *Schema) Widen(name string, to column.Type) (*Schema, error) {
	at, err := s.Find(name)
	if err != nil {
		return nil, err
	}
	if err := to.Check(); err != nil {
		return nil, fmt.Errorf("column %q: %w", name, err)
	}
	fields := s.Fields()
	f := &fields[at]
	switch role := s.role(at); {
	case f.Type.Equal(to):
		return nil, fmt.Errorf("column %q is %v already", f.Name, to)
	case !widen.Allowed(f.Type, to):
		return nil, fmt.Errorf("column %q cannot be widened to %v, which does not hold every value of %v", f.Name, to, f.Type)
	case role != "" && !widen.KeepsValues(f.Type, to):
		return nil, fmt.Errorf("column %q cannot be widened from %v to %v, since it is %s, and that must keep its kind, scale and unit", f.Name, f.Type, to, role)
	}
	f.Default = widen.Value(f.Default, f.Type, to)
	f.Type = to
	return s.evolve(fields)
}

// role says for a message what column i is beyond a column, or returns "".
func (s *Schema) role(i int) string {
	switch {
	case slices.Contains(s.key, i):
		return "in the key"
	case i == s.sequence:
		return "the sequence column"
	}
	return ""
}

// evolve returns the successor of s that has these fields, among them its key and sequence column.
func (s *Schema) evolve(fields []Field) (*Schema, error) {
	lastID := s.LastID()
	for i := range fields {
		fields[i].lastID = lastID
	}
	out, err := NewSchema(fields...)
	if err != nil {
		return nil, err
	}
	for _, at := range s.key {
		out.key = append(out.key, out.byID[s.fields[at].ID])
	}
	if s.sequence >= 0 {
		out.sequence = out.byID[s.fields[s.sequence].ID]
	}
	return out, nil
}

// Evolved reports whether s comes of [Schema.Drop], [Schema.Rename] or [Schema.Widen]. Stored
// columns are matched to such a schema by id, and widened as they are read. To any other they are
// matched by name, and must have the same type.
//
// All that is made from an evolved schema has evolved too: a projection, one with added columns,
// its JSON, and a [NewSchema] of its fields with their ids. Its text has no ids, and has not.
func (s *Schema) Evolved() bool { return len(s.fields) > 0 && s.fields[0].lastID > 0 }

// LastID returns the highest id that s has given to a column, even to one that was dropped. The
// reserved columns do not count.
func (s *Schema) LastID() int { return lastIDOf(s.fields) }

func lastIDOf(fields []Field) (lastID int) {
	for _, f := range fields {
		lastID = max(lastID, f.lastID)
		if !isReserved(f.Name) {
			lastID = max(lastID, f.ID)
		}
	}
	return lastID
}

func isReserved(name string) bool {
	if !strings.HasPrefix(name, "_") {
		return false
	}
	_, reserved := reservedTypes[strings.ToLower(name)]
	return reserved
}

// Locate returns the position in s of the column that f is in another version of s, or -1. It goes
// by id if f is a field of a schema that has evolved, and otherwise by name.
func (s *Schema) Locate(f Field) int {
	// A reserved column has the id that the table's next column will get, so only its name tells it.
	if f.lastID == 0 || isReserved(f.Name) {
		return s.Index(f.Name)
	}
	if at, ok := s.byID[f.ID]; ok && !isReserved(s.fields[at].Name) {
		return at
	}
	return -1
}

// Reads reports whether a column that was stored with this type can be read as f. It can if f has
// the same type, or is a field of an evolved schema and has a wider one.
func (f Field) Reads(stored column.Type) bool {
	return stored.Equal(f.Type) || f.lastID > 0 && widen.Allowed(stored, f.Type)
}

// Identical is [Schema.Equal] that also compares the ids, and those that were given before. It tells
// two versions of a table's schema apart even if a column was dropped and one like it added.
func (s *Schema) Identical(t *Schema) bool {
	return s == t || s.Equal(t) && slices.EqualFunc(s.fields, t.fields, func(a, b Field) bool { return a.ID == b.ID && a.lastID == b.lastID })
}

// Evolve returns these rows under s, a later version of their schema or a projection of one. It is
// [View.Conform], but finds columns by [Schema.Locate] and widens them. So the rows must have the
// table's ids, as those that were read from its files do. The caller owns the result.
func (v View) Evolve(s *Schema) (*Block, error) {
	if !s.Evolved() {
		return v.Conform(s)
	}
	return build(s, func(i int) (*column.Column, error) {
		f := s.fields[i]
		at := v.Schema().Locate(f)
		if at < 0 {
			return f.nulls(v.Len())
		}
		c := v.Column(at)
		if !f.Reads(c.Type()) {
			return nil, fmt.Errorf("it is %v, but the schema says %v", c.Type(), f.Type)
		}
		return widen.Column(c, f.Type)
	})
}

// SameKey reports whether s has the key of an earlier version of itself: the same columns in the
// same order, whatever their names and types have become.
func (s *Schema) SameKey(earlier *Schema) bool {
	return slices.EqualFunc(s.key, earlier.key, func(now, was int) bool {
		return earlier.Locate(s.fields[now]) == was
	})
}

// SameKeyEncoding reports whether s encodes every key as an earlier version of itself does. It does
// not once an integer or a fixed binary of the key has been widened. Encoded keys that were stored
// then need [Schema.RecodeKeys], and segments need to be written again before a key is looked up.
func (s *Schema) SameKeyEncoding(earlier *Schema) bool {
	return slices.EqualFunc(s.key, earlier.key, func(now, was int) bool {
		return s.fields[now].Type.Width() == earlier.fields[was].Type.Width()
	})
}

// RecodeKeys returns, in the encoding of s, keys that an earlier version of s encoded. They keep
// their order. It borrows keys, and the caller owns the result.
func (s *Schema) RecodeKeys(earlier *Schema, keys [][]byte) ([][]byte, error) {
	if !s.SameKey(earlier) {
		return nil, fmt.Errorf("the key %q is not an earlier form of the key %q", earlier.KeyNames(), s.KeyNames())
	}
	decoded, err := earlier.DecodeKeys(keys)
	if err != nil {
		return nil, err
	}
	defer decoded.Release()
	keyColumns, err := s.Project(s.KeyNames()...)
	if err != nil {
		return nil, err
	}
	widened, err := decoded.View().Evolve(keyColumns)
	if err != nil {
		return nil, err
	}
	defer widened.Release()
	return s.EncodeKeys(widened.View())
}
