package input

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/literal"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/limits"
)

// jsonFile is JSON objects. Each names its own columns, so a key that is unknown
// or missing is the fault of a row and not of the file.
type jsonFile struct {
	*textFile
	byLine bool
}

func (t *textFile) openJSON(format Format) error {
	o := &t.opts
	if err := t.skipLines(record.Dialect{}, o.SkipLines); err != nil {
		return err
	}
	j := &jsonFile{t, isByLine(bytes.TrimSpace(t.sample.Data), format)}
	t.format = j
	t.syntax = j
	if o.Exact && t.table != nil && (o.Columns != nil || !o.Partial && !o.Delete) {
		return nil // neither spellings nor the load's columns depend on the sample
	}
	return t.observeSample()
}

func (f *File) isJSON() bool {
	_, isJSON := f.format.(*jsonFile)
	return isJSON
}

// isByLine reports whether text has an object on each line. A broken line costs one
// row, while a broken document cannot be read on, so lines win where in doubt.
func isByLine(text []byte, format Format) bool {
	beginsWithObject := func(text []byte, byLine bool) bool {
		o := record.NewObjects(bytes.Clone(text), byLine)
		return o.Next() && o.Fault.Reason == ""
	}
	first, rest, _ := bytes.Cut(text, []byte{'\n'})
	second, _, _ := bytes.Cut(rest, []byte{'\n'})
	spansLines := beginsWithObject(text[:min(len(text), 64<<10)], false) || string(bytes.TrimSpace(first)) == "{"
	isDocument := spansLines || bytes.HasPrefix(text, []byte{'['})
	return beginsWithObject(first, true) || !isDocument && (format == JSONLines || beginsWithObject(second, true))
}

func (j *jsonFile) cutter(rows int) record.Cutter {
	if j.byLine {
		return record.JSONLines{Rows: rows}
	}
	return &record.JSONDocument{Rows: rows}
}

func (j *jsonFile) rowMark() byte { return '{' }

func (j *jsonFile) observe(s *scratch) *shape {
	rows := new(shape)
	rules := j.opts.rules()
	for o := record.NewObjects(s.chunk, j.byLine); o.Next(); {
		for i := 0; i < len(o.Members) && o.Fault.Reason == "" && len(rows.fields) <= limits.Columns; i++ {
			m := o.Members[i]
			rows.field(m.Key.Text(s.chunk)).observe(s.chunk, rules.Clean(s.chunk, m.Value), 0)
		}
	}
	return rows
}

func (j *jsonFile) match(b *binding) ([]int, error) {
	for source := range j.names {
		if i := b.find(j.columnName(source)); i >= 0 {
			b.all[i].source = source
		}
	}
	chosen := newMatcher(j.opts.Columns)
	for i := range b.all {
		t := &b.all[i]
		t.expected = t.key || t.marksDeletes || chosen.find(t.Name) >= 0
		t.optional = j.opts.Columns == nil || j.opts.FillMissing || j.opts.PartialRows
	}
	return nil, j.checkChosen(b, false)
}

// targetOf returns a key's place among the targets, record.Ignored or record.Unknown.
func (j *jsonFile) targetOf(key string) int {
	if key == "" && slices.Contains(j.names, "") {
		key = j.columnName(slices.Index(j.names, ""))
	}
	switch i := j.binding.find(key); {
	case i >= 0:
		return j.binding.all[i].place
	case i == record.Ignored || j.binding.passOver:
		return record.Ignored
	}
	return record.Unknown
}

func (j *jsonFile) describe(i int, c *candidate, style styler) error {
	return j.textFile.describe(i, c, func(g *literal.Guess) literal.Style {
		s := style(g)
		s.Mark = literal.Point // a JSON number has no other
		return s
	})
}

func (j *jsonFile) advise(t *target) {
	if t.source < 0 && len(j.names) > 0 && j.inference == nil && !t.forDelete && !j.opts.FillMissing && !j.opts.PartialRows {
		advice := "; --partial would keep the stored values"
		if j.opts.Replace {
			advice = ""
		}
		j.noticef("the first rows have no %q, so it takes its default or NULL%s", t.Name, advice)
	}
}

var errAbsentKey = errors.New("the row lacks a key that others have, and a partial update needs the same columns in every row")

func (j *jsonFile) parse(s *scratch) piece {
	g := &s.grid
	record.JSON{ByLine: j.byLine, Width: len(j.binding.targets), Column: j.targetOf}.Tokenize(g, s.chunk)
	sieve := j.newSieve(g.Rows())
	p := sieve.run(func(t *target) (*column.Column, []convert.Problem, error) {
		s.cells = g.Column(s.cells[:0], t.place)
		if j.opts.PartialRows {
			sieve.noteAbsent(t, s.cells)
		}
		var absent []convert.Problem
		if j.opts.Partial && !t.key && !t.marksDeletes {
			for row, c := range s.cells {
				if c.Kind() == record.Absent {
					absent = append(absent, convert.Problem{Row: row, Err: errAbsentKey})
				}
			}
		}
		c, problems, err := t.plan.Cells(t.Type, g.Data, s.cells)
		return c, append(problems, absent...), err
	})
	return j.addFaults(p, g, j.explain)
}

func (j *jsonFile) explain(e *Error, fault record.Fault) {
	switch {
	case fault.Key == "":
	case j.table.Index(fault.Key) >= 0:
		e.Column = fault.Key
		e.Reason = "the first rows lack this key, and a load has the same columns in every row"
	default:
		e.Column = record.Excerpt([]byte(fault.Key))
		e.Reason = "the table has no such column" + suggest(fault.Key, j.table.Names())
		e.Hint = j.hint(j.unknownHint("keys", fault.Key))
	}
}

// firstFault returns the error of the first malformed record, or nil.
func (j *jsonFile) firstFault(ctx context.Context) error {
	j.opts.Reject = nil
	j.binding = &binding{find: func(string) int { return record.Ignored }}
	for _, err := range j.Batches(ctx) {
		return err
	}
	return nil
}
