package input

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/literal"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/column"
)

const (
	// hiveNull is how Hive, Spark and Arrow name the folder of the rows whose value is NULL.
	hiveNull   = "__HIVE_DEFAULT_PARTITION__"
	folderHint = "--no-folder-columns takes no values from the names of folders"
)

// Folder is a folder such as region=eu, which gives a column its value for the files below it.
type Folder struct {
	name, value string
	// typed is set if the user's own path has the folder, which may then have nothing to
	// do with the data. It yields to a file that has the column, to a table that lacks it, and
	// to a flag that says what becomes of missing columns.
	typed bool
}

// Folders returns those of a file's path. The last depth folders were found by listing.
func Folders(path string, depth int) ([]Folder, error) {
	parts := strings.Split(filepath.ToSlash(filepath.Dir(path)), "/")
	var folders []Folder
	for i, part := range parts {
		name, value, ok := strings.Cut(part, "=")
		if !ok || name == "" {
			continue
		}
		folder := Folder{name: unescapeFolder(name), value: unescapeFolder(value), typed: i < len(parts)-depth}
		switch outer := slices.IndexFunc(folders, func(f Folder) bool { return sameName(f.name, folder.name) }); {
		case outer < 0:
			folders = append(folders, folder)
		case folders[outer].typed:
			folders[outer] = folder
		case folders[outer].value != folder.value:
			return nil, fmt.Errorf("%s: its folders give the column %q two values; %s", path, folder.name, folderHint)
		}
	}
	return folders, nil
}

// unescapeFolder undoes escapes such as %2F. As in Hive, a % that begins none stands for itself.
func unescapeFolder(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// cell returns the folder's value, as the one cell of a chunk.
func (d *Folder) cell() ([]byte, record.Cell) {
	if d.value == hiveNull {
		return nil, record.NewCell(record.Null, 0, 0)
	}
	return []byte(d.value), record.NewCell(record.Quoted, 0, len(d.value))
}

// chosenFolders returns the folders that Options.Columns does not leave out. In CSV that
// option names the fields, and chooses nothing.
func (f *File) chosenFolders() []Folder {
	return slices.DeleteFunc(slices.Clone(f.folders), func(d Folder) bool {
		return f.choosesColumns() && newMatcher(f.opts.Columns).find(d.name) < 0
	})
}

func (f *File) choosesColumns() bool { return f.separator == "" && f.opts.Columns != nil }

// partitionNames returns the folders that a new table takes for columns: those found by listing,
// those whose values tell the sources apart, and those that the design names. Any other, such as
// run=3 above all the files, may be no more than where they are kept.
func (in *Inference) partitionNames() []string {
	names := append([]string{in.design.Sequence}, in.design.Key...)
	for _, field := range in.design.Fields {
		names = append(names, field.Name)
	}
	firstValues := map[string]string{}
	for _, source := range in.sources {
		for _, d := range source.Folders {
			first, seen := firstValues[d.name]
			if !seen {
				firstValues[d.name] = d.value
			}
			if (!d.typed || seen && d.value != first) && !slices.Contains(names, d.name) {
				names = append(names, d.name)
			}
		}
	}
	return names
}

func (f *File) hasFolder(name string) bool {
	return slices.ContainsFunc(f.folders, func(d Folder) bool { return sameName(d.name, name) })
}

// addFolderColumns adds to a new table the columns that only the file's folders have.
func (f *File) addFolderColumns(columns []*candidate, partitions []string) []*candidate {
	for _, d := range f.chosenFolders() {
		if !f.choosesColumns() && newMatcher(partitions).find(d.name) < 0 {
			continue
		}
		if newMatcher(f.names).find(d.name) >= 0 || f.opts.isDeleteColumn(d.name) {
			continue
		}
		at := newMatcher(namesOf(columns)).find(d.name)
		if at < 0 {
			at = len(columns)
			columns = append(columns, &candidate{shape: new(shape), file: f})
			columns[at].Name = d.name
			f.noticef("column %q is taken from the names of folders; %s", d.name, folderHint)
		}
		columns[at].shape.merge(f.folderShape(d), func(*literal.Guess) literal.Style { return f.folderStyle() })
		columns[at].Nullable = true
	}
	return columns
}

// folderShape returns what a folder's value looks like. A number that is not whole counts as text,
// since version=1.1 and version=1.10 are two folders.
func (f *File) folderShape(d Folder) *shape {
	chunk, cell := d.cell()
	value := new(shape)
	value.observe(chunk, f.opts.rules().Clean(chunk, cell), 0)
	settled := value.guess.Settled(f.folderStyle())
	if kind := settled.Verdict().Type.Kind(); kind == column.Float64 || kind == column.Decimal {
		value = new(shape)
		value.observe(chunk, record.NewCell(record.String, 0, len(chunk)), 0)
	}
	return value
}

func (f *File) folderStyle() literal.Style {
	return literal.Style{Mark: literal.Point, Order: f.opts.DateOrder, FirstYear: f.opts.FirstYear, KnownZone: f.opts.Zone != nil}
}

// matchFolders gives each folder to its column, once the file's own columns are matched.
func (f *File) matchFolders(b *binding) error {
	for _, d := range f.chosenFolders() {
		switch i := newMatcher(b.names()).find(d.name); {
		case i < 0 && b.passOver:
		case i < 0 && d.typed && f.inference != nil:
			f.noticef("the folder %s=%s is not made a column, since no other file has another value for it; --schema '%[1]q string' makes it one", d.name, d.value)
		case i < 0 && d.typed:
			f.noticef("the table has no column %q, so the folder of that name is passed over", d.name)
		case i < 0:
			return f.errorf("--ignore-unknown passes over such columns", "the table has no column %s, which a folder names", listNames([]string{d.name}, b.names()))
		case d.typed && b.all[i].source >= 0:
			f.noticef("column %q is taken from the file, and not from the folder of that name", d.name)
		case d.typed && f.mayLeaveOut(&b.all[i]):
			f.noticef("column %q is left out as the flags allow, and not taken from the folder of that name", d.name)
		default:
			if d.typed && f.inference == nil {
				f.noticef("column %q is taken from the names of folders; %s", d.name, folderHint)
			}
			b.all[i].folder = &d
			b.all[i].expected = true
			b.all[i].Default = column.Value{}
			if b.all[i].Type.Kind() == column.String && strings.EqualFold(d.value, "null") && !slices.Contains(f.opts.Nulls, d.value) {
				f.noticef("column %q is text, so its folder's %q is kept as it is; --null %[2]q reads it as NULL", d.name, d.value)
			}
		}
	}
	return nil
}

// mayLeaveOut reports whether the options say what becomes of t if the file lacks it.
func (f *File) mayLeaveOut(t *target) bool {
	if t.key || t.marksDeletes || f.inference != nil || f.choosesColumns() {
		return false
	}
	return f.opts.Partial || f.opts.PartialRows || f.opts.Delete || f.opts.FillMissing
}

// withFolder returns the converter of a target that has a folder. own converts what the
// file has of that column, which must be NULL or agree.
func (s *sieve) withFolder(own converter) converter {
	o := &s.file.opts
	rules := convert.Rules{Nulls: o.Nulls, NullWords: true, LeadingZeros: true, Zone: o.Zone} // month=01 is usual
	plan := convert.Plan{Rules: rules, Style: s.file.folderStyle()}
	return func(t *target) (*column.Column, []convert.Problem, error) {
		if t.Type.Kind().Nested() {
			return nil, nil, errors.New("the name of a folder cannot give a nested value")
		}
		inFile, problems, err := own(t)
		if err != nil {
			return nil, nil, err
		}
		defer inFile.Release()
		problems = slices.DeleteFunc(problems, func(p convert.Problem) bool { return errors.Is(p.Err, errAbsentKey) })

		chunk, cell := t.folder.cell()
		c, faults, err := plan.Cells(t.Type, chunk, slices.Repeat([]record.Cell{cell}, s.rows))
		if err != nil || len(faults) > 0 {
			return c, append(problems, faults...), err
		}
		values := inFile.View()
		differs := fmt.Errorf("its folder says %q; %s", t.folder.value, folderHint)
		for row := range s.rows {
			if !values.IsNull(row) && !values.Value(row).Equal(c.View().Value(row)) {
				problems = append(problems, convert.Problem{Row: row, Value: convert.Show(values, row), Err: differs})
			}
		}
		return c, problems, nil
	}
}
