package block

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/recent"
)

// String returns the fields of s in the form that [ParseSchema] reads. The key,
// the sequence column and the ids are not part of it.
func (s *Schema) String() string {
	parts := make([]string, len(s.fields))
	for i, f := range s.fields {
		parts[i] = column.Field{Name: f.Name, Type: f.Type, Nullable: f.Nullable}.String()
		if !f.Default.IsNull() {
			text := f.Type.Format(f.Default)
			if f.Type.Kind() > column.Decimal { // every kind but bool and the numbers is quoted
				text = "'" + strings.ReplaceAll(text, "'", "''") + "'"
			}
			parts[i] += " default " + text
		}
	}
	return strings.Join(parts, ", ")
}

// ParseSchema reads fields such as
//
//	id int64 not null, "full name" string default 'n/a', qty int32 default 0
//
// See [column.ParseType] for the types and [column.Type.Parse] for defaults.
func ParseSchema(text string) (*Schema, error) {
	var fields []Field
	for _, part := range splitOutside(text, func(r rune) bool { return r == ',' }) {
		f, err := parseField(splitOutside(part, unicode.IsSpace))
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return NewSchema(fields...)
}

// splitOutside splits text where cut holds outside of quotes and brackets, and
// drops blank parts.
func splitOutside(text string, cut func(rune) bool) []string {
	var parts []string
	var quote rune
	start := 0
	depth := 0
	add := func(end int) {
		if part := strings.TrimSpace(text[start:end]); part != "" {
			parts = append(parts, part)
		}
	}
	for i, r := range text {
		switch {
		case quote != 0:
			if r == quote {
				quote = 0
			}
		case r == '"' || r == '\'':
			quote = r
		case r == '<' || r == '(':
			depth++
		case r == '>' || r == ')':
			depth--
		case depth == 0 && cut(r):
			add(i)
			start = i + len(string(r))
		}
	}
	add(len(text))
	return parts
}

func parseField(words []string) (Field, error) {
	literal := "null"
	// Take out "default" and its value. The first two words are the name and the type.
	for i := 2; i < len(words)-1; i++ {
		if strings.EqualFold(words[i], "default") {
			literal = words[i+1]
			words = slices.Concat(words[:i], words[i+2:])
			break
		}
	}
	parsed, err := column.ParseField(strings.Join(words, " "))
	f := Field{Name: parsed.Name, Type: parsed.Type, Nullable: parsed.Nullable}
	if err != nil || strings.EqualFold(literal, "null") {
		return f, err
	}
	if inner, quoted := strings.CutPrefix(literal, "'"); quoted {
		inner, quoted = strings.CutSuffix(inner, "'")
		if !quoted {
			return f, fmt.Errorf("the default of column %q has no closing quote", f.Name)
		}
		literal = strings.ReplaceAll(inner, "''", "'")
	}
	f.Default, err = f.Type.Parse(literal)
	if err != nil {
		return f, fmt.Errorf("the default of column %q: %w", f.Name, err)
	}
	return f, nil
}

type schemaJSON struct {
	Fields   []fieldJSON `json:"fields"`
	Key      []string    `json:"key,omitempty"`
	Sequence string      `json:"sequence,omitempty"`
	LastID   int         `json:"lastId,omitempty"` // only if the schema has evolved
}

type fieldJSON struct {
	ID      int     `json:"id"`
	Name    string  `json:"name"`
	Type    string  `json:"type"`
	NotNull bool    `json:"notNull,omitempty"`
	Default *string `json:"default,omitempty"`
}

// A statedSchema is a schema and its JSON.
type statedSchema struct {
	schema Schema
	json   []byte
}

// A table with tablets has thousands of small files, each of which states the schema. With
// a hundred columns, writing or parsing that anew is a tenth of what such a file costs.
var recentlyWritten, recentlyParsed recent.Values[statedSchema]

// MarshalJSON returns all of s, in the form that segments and tables store.
func (s *Schema) MarshalJSON() ([]byte, error) {
	if known := recentlyWritten.Find(func(r *statedSchema) bool { return s.Identical(&r.schema) }); known != nil {
		return bytes.Clone(known.json), nil
	}
	out := schemaJSON{Key: s.KeyNames()}
	if s.Evolved() {
		out.LastID = s.LastID()
	}
	if s.sequence >= 0 {
		out.Sequence = s.fields[s.sequence].Name
	}
	for _, f := range s.fields {
		field := fieldJSON{ID: f.ID, Name: f.Name, Type: f.Type.String(), NotNull: !f.Nullable}
		if !f.Default.IsNull() {
			field.Default = new(f.Type.Format(f.Default))
		}
		out.Fields = append(out.Fields, field)
	}
	text, err := json.Marshal(out)
	if err == nil {
		recentlyWritten.Add(&statedSchema{*s, bytes.Clone(text)})
	}
	return text, err
}

// UnmarshalJSON fills a zero Schema with what [Schema.MarshalJSON] wrote. A
// schema that has fields is immutable, and refuses.
func (s *Schema) UnmarshalJSON(data []byte) error {
	if s.fields != nil {
		return fmt.Errorf("cannot unmarshal into the schema %q, which may be shared", s)
	}
	if known := recentlyParsed.Find(func(r *statedSchema) bool { return bytes.Equal(r.json, data) }); known != nil {
		*s = known.schema
		return nil
	}
	var in schemaJSON
	err := json.Unmarshal(data, &in)
	if err != nil {
		return err
	}
	fields := make([]Field, len(in.Fields))
	for i, f := range in.Fields {
		fields[i] = Field{ID: f.ID, Name: f.Name, Nullable: !f.NotNull, lastID: max(in.LastID, 0)}
		fields[i].Type, err = column.ParseType(f.Type)
		if err == nil && f.Default != nil {
			fields[i].Default, err = fields[i].Type.Parse(*f.Default)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	out, err := (&Schema{sequence: -1}).extend(fields)
	if err == nil {
		out, err = out.WithKey(in.Key...)
	}
	if err == nil {
		out, err = out.WithSequence(in.Sequence)
	}
	if err == nil {
		*s = *out
		recentlyParsed.Add(&statedSchema{*out, bytes.Clone(data)})
	}
	return err
}
