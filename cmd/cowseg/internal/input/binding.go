package input

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/column"
)

// binding says where each column of a batch comes from.
type binding struct {
	all      []target         // the table's columns, then the delete column
	find     func(string) int // the place in all of one of the file's names; see finder
	passOver bool             // a name that has no place is no error

	targets []*target     // those of all that the load reads
	schema  *block.Schema // of the batches: the targets without the delete column
	sampled bool          // the types were inferred from a sample
}

// target is a column that a load may fill.
type target struct {
	block.Field
	key          bool
	marksDeletes bool // it is Options.DeleteColumn
	forDelete    bool // a delete needs it too

	source   int     // the file's column, or -1
	folder   *Folder // that gives its value, or nil
	expected bool    // rows are taken to have it, even without a source
	optional bool    // the file may lack it

	place int // among the targets; or else record.Ignored or record.Unknown
	plan  *convert.Plan
}

// defaults returns the column for a target that the file lacks.
func (t *target) defaults(rows int) (*column.Column, []convert.Problem, error) {
	return t.plan.Cells(t.Type, nil, make([]record.Cell, rows))
}

// bind matches the file's columns to the table's, and plans how to read each.
func (f *File) bind() error {
	o := &f.opts
	switch {
	case o.DeleteColumn != "" && f.table.Index(o.DeleteColumn) >= 0:
		return f.errorf("", "the delete column %q is a column of the table, but would not be stored", o.DeleteColumn)
	case (o.Partial || o.PartialRows || o.Delete || o.DeleteColumn != "" && !o.Changes) && len(f.table.Key()) == 0:
		return f.errorf("", "a table without a key takes only whole new rows from a load")
	case o.PartialRows && !f.isJSON():
		return f.errorf("--partial updates the columns that a whole file has", "only in JSON can each row name its own columns")
	}
	b := f.newBinding()
	f.binding = b
	unknown, err := f.format.match(b)
	if err != nil {
		return err
	}
	if err := f.matchFolders(b); err != nil {
		return err
	}
	if missing := b.choose(o); len(missing)+len(unknown) > 0 {
		return f.mismatch(unknown, missing)
	}

	var stored []block.Field
	style := f.styles()
	for _, t := range b.targets {
		t.plan = f.plan(t, style)
		f.format.advise(t)
		if !t.marksDeletes {
			// Neither a delete nor a partial row need fill a NOT NULL column.
			mayBeEmpty := !t.key && (o.DeleteColumn != "" || o.PartialRows)
			stored = append(stored, block.Field{Name: t.Name, Type: t.Type, Nullable: t.Nullable || mayBeEmpty, ID: t.ID})
		}
	}
	b.schema, err = block.NewSchema(stored...)
	return err
}

// newBinding returns a binding in which no column has a source yet.
func (f *File) newBinding() *binding {
	b := &binding{sampled: f.inference != nil && !f.inference.whole}
	sequence := f.table.Sequence()
	if f.opts.Changes {
		sequence = -1 // records apply in their order, so a delete needs no value
	}
	for i, field := range f.table.Fields() {
		key := slices.Contains(f.table.Key(), i)
		b.all = append(b.all, target{Field: field, source: -1, key: key, forDelete: key || i == sequence})
	}
	if name := f.opts.DeleteColumn; name != "" {
		field := block.Field{Name: name, Type: column.Bool.Type(), Nullable: true}
		if f.opts.Changes {
			field.Type = column.String.Type()
		}
		b.all = append(b.all, target{Field: field, source: -1, marksDeletes: true, forDelete: true})
	}
	b.find = f.finder(b.names())
	// A delete reads few columns, but an unknown name may be the sequence column
	// misspelt, without which a stale delete would remove a newer row.
	hasSequence := sequence < 0 || slices.ContainsFunc(f.names, func(name string) bool { return b.find(name) == sequence })
	b.passOver = f.opts.IgnoreUnknown || f.opts.Delete && hasSequence
	return b
}

func (b *binding) names() (names []string) {
	for _, t := range b.all {
		names = append(names, t.Name)
	}
	return names
}

// choose picks the targets, and returns the names of those that the file must have but lacks.
func (b *binding) choose(o *Options) (missing []string) {
	for i := range b.all {
		t := &b.all[i]
		t.place = record.Ignored
		needed := t.key || t.marksDeletes
		switch {
		case o.Delete && !t.forDelete:
			continue
		case t.source >= 0 || t.expected:
		case !needed && (o.Partial || o.Delete):
			// The load leaves it out, so a later JSON row must not bring it in silence.
			if o.Columns == nil {
				t.place = record.Unknown
			}
			continue
		case t.optional:
		case !o.FillMissing || needed || !t.Nullable && t.Default.IsNull():
			missing = append(missing, t.Name)
		}
		t.place = len(b.targets)
		b.targets = append(b.targets, t)
	}
	return missing
}

// checkChosen refuses a name in Options.Columns that would choose nothing: the
// column that was meant would be left out in silence.
func (f *File) checkChosen(b *binding, mustBeInFile bool) error {
	if f.opts.Exact || f.inference != nil {
		return nil
	}
	inTable := newMatcher(b.names())
	inFile := newMatcher(f.names)
	for _, name := range f.opts.Columns {
		switch {
		case inFile.find(name) >= 0, f.hasFolder(name):
		case inTable.find(name) < 0:
			return f.errorf("", "--columns names %s, which the table lacks", listNames([]string{name}, b.names()))
		case mustBeInFile:
			return f.errorf("", "--columns names %s, which the input lacks", listNames([]string{name}, f.names))
		}
	}
	return nil
}

// finder returns the function that places one of the file's names among names.
// It gives record.Unknown or record.Ignored for one that has no place.
func (f *File) finder(names []string) func(string) int {
	m := newMatcher(names)
	chosen := newMatcher(f.opts.Columns)
	if f.isJSON() && f.inference != nil {
		m.loose = nil // a key that the sample did not show is a new column
	}
	return func(name string) int {
		if f.opts.Changes && isAboutCommit(name) {
			return record.Ignored
		}
		if f.opts.Columns != nil && chosen.find(name) < 0 && !strings.EqualFold(name, f.opts.DeleteColumn) {
			return record.Ignored
		}
		at := m.find(name)
		if at >= 0 && isChangeType(names[at]) && f.opts.Changes && !isChangeType(name) {
			return record.Unknown
		}
		return at
	}
}

// columnName returns the name of the file's column i in a table.
func (f *File) columnName(i int) string {
	if f.names[i] == "" {
		return fmt.Sprintf("column_%d", i+1)
	}
	return f.names[i]
}

// matchByName is format.match for a file whose rows all have the same columns.
func (f *File) matchByName(b *binding) (unknown []int, err error) {
	for source := range f.names {
		name := f.columnName(source)
		switch i := b.find(name); {
		case i >= 0 && b.all[i].source >= 0:
			return nil, f.errorf("", "%q and %q both stand for the column %q", f.columnName(b.all[i].source), name, b.all[i].Name)
		case i >= 0:
			b.all[i].source = source
		case i == record.Unknown && !b.passOver:
			unknown = append(unknown, source)
		}
	}
	return unknown, nil
}

// unknownHint says what to do about names that the table lacks. what is the format's word for them.
func (f *File) unknownHint(what string, names ...string) string {
	switch {
	case f.opts.Changes:
		return "if the source has gained or renamed a column, do the same with 'cowseg alter --add' or '--rename'; --ignore-unknown passes over such " + what
	case slices.ContainsFunc(names, isChangeType):
		return notChangesHint
	}
	return "--ignore-unknown passes over such " + what
}

// mismatch explains unknown and missing columns, each with the nearest unmatched name.
func (f *File) mismatch(unknown []int, missing []string) error {
	all := f.binding.all
	var strangers, unfilled, spare, reasons, hints []string
	for _, t := range all {
		if t.source < 0 {
			unfilled = append(unfilled, t.Name)
		}
	}
	for i, name := range f.names {
		if !slices.ContainsFunc(all, func(t target) bool { return t.source == i }) {
			spare = append(spare, name)
		}
		if slices.Contains(unknown, i) {
			strangers = append(strangers, f.columnName(i))
		}
	}
	if f.opts.Changes && slices.Contains(missing, block.ChangeType) {
		return f.errorf(changesHint, "the input has no column %q", block.ChangeType)
	}
	if len(unknown) > 0 {
		reasons = append(reasons, "the table has no column "+listNames(strangers, unfilled))
		hints = append(hints, f.unknownHint("columns", strangers...))
	}
	if len(missing) > 0 {
		reasons = append(reasons, "the input has no column "+listNames(missing, spare))
		switch {
		case slices.ContainsFunc(all, func(t target) bool { return t.key && slices.Contains(missing, t.Name) }):
			hints = append(hints, "every load needs the key")
		case slices.Contains(missing, f.opts.DeleteColumn): // no flag can stand in for it
		case f.opts.FillMissing:
			hints = append(hints, "a NOT NULL column with no default cannot be left out")
		case len(f.table.Key()) > 0 && !f.opts.Replace:
			hints = append(hints, "--partial keeps the stored values of missing columns, and --fill-missing sets them to their default or NULL")
		default:
			hints = append(hints, "--fill-missing sets missing columns to their default or NULL")
		}
	}
	return f.errorf(strings.Join(hints, "; "), "%s", strings.Join(reasons, ", and "))
}
