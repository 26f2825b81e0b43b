package input

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/arrowdata"
)

// Design is what the user says about a new table.
type Design struct {
	Key      []string
	Sequence string
	Fields   []block.Field // in place of the inferred columns of those names
}

// Inference is the schema for a new table, taken from its first inputs.
//
// It begins with a sample of each, which is right as a rule and costs next to
// nothing. The rows are checked against it as they are loaded. If one would have
// led to another type, the reading ends with ErrWiden, and Widen looks at every
// row. So the schema does not depend on where in a file a value stands.
type Inference struct {
	sources []Source
	opts    Options
	design  Design
	whole   bool

	schema  *block.Schema
	hasJSON bool
	files   []*shape          // of each source, once all its rows were read; nil for one that is not text
	shapes  map[string]*shape // of the columns that were inferred from text
}

// Infer reads the beginning of each source.
func Infer(ctx context.Context, sources []Source, design Design, opts Options) (*Inference, error) {
	in := &Inference{sources: sources, opts: opts, design: design}
	err := in.infer(ctx)
	// A JSON key, or a sequence value, may first show in a later row.
	if _, unknown := errors.AsType[*block.UnknownColumnError](err); unknown && in.hasJSON || errors.Is(err, errNoSequenceValue) {
		err = in.Widen(ctx)
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}

// Widen infers the schema again, from every row. After it, no reading ends with ErrWiden.
func (in *Inference) Widen(ctx context.Context) error {
	in.whole = true
	return in.infer(ctx)
}

// Schema returns the schema, with its key and sequence column.
func (in *Inference) Schema() *block.Schema { return in.schema }

// Open opens source i for a table of the inferred schema.
func (in *Inference) Open(i int) (*File, error) {
	// The file begins with no table, so that it finds the same header as before.
	f := &File{name: in.sources[i].Name, opts: in.opts, inference: in}
	err := f.begin(in.sources[i])
	f.table = in.schema
	if in.whole {
		f.setShape(in.files[i])
	}
	return f.bound(err)
}

// candidate is a column of the new table.
type candidate struct {
	block.Field        // with a Type only if Arrow or Parquet gave one before any text had a value
	shape       *shape // settled
	file        *File  // the first that has it

	typed *arrowdata.Field // as the files of Arrow and Parquet have it, or nil
}

func (in *Inference) infer(ctx context.Context) error {
	in.files = nil
	in.shapes = map[string]*shape{}
	var columns []*candidate
	offered := map[string]bool{}
	partitions := in.partitionNames()
	for i, source := range in.sources {
		f := &File{name: source.Name, opts: in.opts, inference: in}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		err := f.begin(source)
		if err == nil && in.whole {
			err = f.format.survey(ctx)
		}
		if err == nil {
			columns, err = f.addColumns(columns)
		}
		if err == nil {
			columns = f.addFolderColumns(columns, partitions)
		}
		for c := range f.names {
			offered[f.columnName(c)] = true
		}
		for _, d := range f.folders {
			offered[d.name] = true
		}
		// If --columns chose nothing, the check below has the better message.
		if err == nil && i == len(in.sources)-1 && len(columns) == 0 && (in.opts.Columns == nil || len(offered) == 0) {
			err = f.noColumns(ctx)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		in.hasJSON = in.hasJSON || f.shape != nil && f.shape.names != nil
		if in.whole {
			in.files = append(in.files, f.shape)
		}
		f.format = nil // the candidates keep f, but need not keep its sample
	}
	names := slices.Sorted(maps.Keys(offered))
	for _, name := range in.opts.Columns {
		if !slices.ContainsFunc(names, func(has string) bool { return sameName(has, name) }) {
			return fmt.Errorf("%s: --columns: %w", in.sources[0].Name, &block.UnknownColumnError{Name: name, Nearest: nearest(name, names)})
		}
	}
	return in.decide(columns)
}

// noColumns explains an input with no columns, by its first fault if it has one.
func (f *File) noColumns(ctx context.Context) error {
	if j, ok := f.format.(*jsonFile); ok {
		if err := j.firstFault(ctx); err != nil {
			return err
		}
	}
	return f.errorf("", "the input has no columns to make a table from")
}

// addColumns merges the file's columns into those of the files before it.
func (f *File) addColumns(columns []*candidate) ([]*candidate, error) {
	find := f.finder(namesOf(columns))
	style := f.styles()
	own := map[string]bool{}
	for i := range f.names {
		name := f.columnName(i)
		at := find(name)
		// A column with neither a name nor a value comes from a separator at the end of each line.
		empty := f.shape != nil && f.names[i] == "" && f.opts.Header != NoHeader && !f.shape.fields[i].seen() && f.shape.fields[i].guess.NullWord() == ""
		switch {
		case at == record.Ignored, empty, f.opts.isDeleteColumn(name):
			continue
		case isChangeType(name):
			return nil, f.errorf(notChangesHint, "the column name %q is reserved for records of change", name)
		case own[strings.ToLower(name)]:
			return nil, f.errorf("for CSV, --header with --columns a,b gives other names", "two columns are named %q", name)
		case at < 0:
			at = len(columns)
			columns = append(columns, &candidate{Field: block.Field{Name: name, Nullable: true}, shape: new(shape), file: f})
		}
		own[strings.ToLower(name)] = true
		if err := f.format.describe(i, columns[at], style); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

func namesOf(columns []*candidate) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// decide makes the schema. The design's names are matched as those of a header are.
func (in *Inference) decide(columns []*candidate) error {
	names := namesOf(columns)
	fields := make([]block.Field, len(columns))
	m := newMatcher(names)
	find := func(name string) (int, error) {
		if i := m.find(name); i >= 0 {
			return i, nil
		}
		return 0, fmt.Errorf("%s: %w", in.sources[0].Name, &block.UnknownColumnError{Name: name, Nearest: nearest(name, names)})
	}
	for _, field := range in.design.Fields {
		i, err := find(field.Name)
		if err != nil {
			return err
		}
		fields[i] = block.Field{Name: names[i], Type: field.Type, Nullable: field.Nullable, Default: field.Default}
	}
	var key []string
	for _, name := range in.design.Key {
		i, err := find(name)
		if err != nil {
			return err
		}
		key = append(key, names[i])
	}
	// The columns that the design leaves open are inferred.
	for i, c := range columns {
		if fields[i].Name == "" {
			fields[i] = in.field(c, slices.Contains(key, c.Name))
		}
	}
	schema, err := block.NewSchema(fields...)
	if err != nil {
		return fmt.Errorf("%s: %w", in.sources[0].Name, err)
	}
	in.schema, err = schema.WithKey(key...)
	if err != nil || in.design.Sequence == "" {
		return err
	}
	i, err := find(in.design.Sequence)
	if err != nil {
		return err
	}
	stated := slices.ContainsFunc(in.design.Fields, func(f block.Field) bool { return m.find(f.Name) == i })
	if kind := fields[i].Type.Kind(); !stated && (kind == column.String || kind == column.Binary) {
		return in.refuseTextSequence(columns[i])
	}
	in.schema, err = in.schema.WithSequence(names[i])
	return err
}

var errNoSequenceValue = errors.New("has no value to tell its type by")

// refuseTextSequence explains why a sequence column is not made text unasked.
func (in *Inference) refuseTextSequence(c *candidate) error {
	reason := errors.New(`would be text, in which "10" is lower than "9"`)
	if in.shapes[c.Name] != nil && !c.shape.seen() {
		reason = errNoSequenceValue
	}
	hint := fmt.Sprintf(`name its type, as in --schema '%q int64', or string if the order of text is meant`, c.Name)
	return c.file.errorf(hint, "the sequence column %q %w", c.Name, reason)
}

func (in *Inference) field(c *candidate, key bool) block.Field {
	// Text and typed files fill in for each other the parts of a nested column that have no values.
	if c.Type.Kind() != 0 {
		if hasNullType(c.typed.Type) {
			in.shapes[c.Name] = c.shape
			c.Type = fillNullTypes(*c.typed, c.shape.asField("")).Type.Column
		}
		return c.Field
	}
	in.shapes[c.Name] = c.shape
	c.Type = c.shape.typ()
	if c.typed != nil {
		c.Type = fillNullTypes(c.shape.asField(""), *c.typed).Type.Column
	}
	if c.Type.Kind() == column.String {
		c.Type = c.typeOfText(in.opts.Dialect.Dump)
	}
	floatKey := key && c.Type.Kind() == column.Float64
	switch v := c.shape.guess.Verdict(); {
	case floatKey && v.Whole:
		c.Type = column.Int64.Type()
	case floatKey:
		c.Type = column.String.Type()
		c.file.noticef("the key %q has fractions, so it is text: 1.1 and 1.10 are two keys; --schema can make it a decimal", c.Name)
	case v.ShortYears:
		c.file.noticef("column %q is text because its years have two digits; %s", c.Name, centuryHint)
	case v.Spoiler != "":
		c.file.noticef("column %q is text because of values such as %q; --null or --schema can change that", c.Name, v.Spoiler)
	}
	return c.Field
}
