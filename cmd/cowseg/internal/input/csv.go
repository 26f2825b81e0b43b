package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/literal"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/sniff"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/limits"
)

// csvFile is delimited text. Its first rows settle the columns of all.
type csvFile struct {
	*textFile
	tokenizer record.CSV
	allQuoted bool  // the writer quotes every field, so "" is NULL
	unnamed   []int // columns with no name and no target, which must stay empty
}

// openCSV settles the dialect and the names, and passes over all that stands
// before the data.
func (t *textFile) openCSV(format Format) error {
	c := &csvFile{textFile: t}
	t.format = c
	t.syntax = c
	if t.table != nil {
		names := newMatcher(t.table.Names())
		t.sample.Known = func(name string) bool { return names.find(name) >= 0 }
	}
	d, err := c.readDialect(format)
	if err != nil {
		return err
	}
	if err := c.settleDeleteColumn(d); err != nil {
		return err
	}
	if err := c.readNames(d); err != nil {
		return err
	}
	c.separator = d.Separator
	c.tokenizer = record.CSV{Dialect: d, Width: len(t.names), Lenient: c.guesses(), KeepEmptyLines: c.keepsEmptyLines()}
	if t.opts.Exact && t.table != nil {
		return nil // nothing depends on the sample
	}
	return t.observeSample()
}

// guesses reports whether the file may have been saved in any way, as by a spreadsheet.
func (c *csvFile) guesses() bool { return !c.opts.Exact && c.opts.Dialect.Dump == 0 }

// keepsEmptyLines reports whether an empty line is a NULL, in a file of one column.
func (c *csvFile) keepsEmptyLines() bool {
	return c.opts.Dialect.Dump != 0 || !c.opts.Exact && (c.table == nil || c.table.Field(0).Nullable && len(c.table.Key()) == 0)
}

// readDialect completes the dialect of the options, and passes over the lines to skip.
func (c *csvFile) readDialect(format Format) (record.Dialect, error) {
	o := &c.opts
	d := o.Dialect
	// Nothing can be told from a part of the first line.
	for !o.Exact && c.canGrow() && !bytes.ContainsAny(c.sample.Data, cmp.Or(d.Newline, "\r\n")) {
		if err := c.grow(); err != nil {
			return d, err
		}
	}
	if d.Dump != 0 {
		return c.dumpDialect(format)
	}
	if !o.Exact {
		d.Newline = cmp.Or(d.Newline, c.sample.Newline())
		if !o.NoQuote {
			d.Quote = cmp.Or(d.Quote, '"')
		}
	}
	if err := c.skipLines(d, o.SkipLines); err != nil {
		return d, err
	}
	if separator, ok := c.sample.Hint(); ok && !o.Exact {
		d.Separator = cmp.Or(d.Separator, separator)
		if err := c.skipLines(d, 1); err != nil {
			return d, err
		}
	}
	if d.Separator == "" {
		d.Separator = ","
		if format == TSV {
			d.Separator = "\t"
		}
		// The extension .tsv only breaks a tie, while --format tsv is final.
		if !o.Exact && o.Format != TSV {
			d.Separator = c.sample.Separator(d)
		}
	}
	if err := d.Check(); err != nil {
		return d, err
	}
	d.Padded = d.Padded || !o.Exact && c.sample.Padded(d)
	return d, nil
}

// settleDeleteColumn drops an optional delete column if more of the first rows lack its
// field than have it. One damaged row then does not decide for all.
func (c *csvFile) settleDeleteColumn(d record.Dialect) error {
	const rowsAsked = 100
	o := &c.opts
	if !o.DeleteOptional {
		return nil
	}
	rows := d.Head(c.sample.Data, rowsAsked, c.sample.Whole)
	for len(rows) == 0 && c.canGrow() {
		if err := c.grow(); err != nil {
			return err
		}
		rows = d.Head(c.sample.Data, rowsAsked, c.sample.Whole)
	}
	rowsOfWidth := map[int]int{}
	for _, row := range rows {
		rowsOfWidth[len(row.Fields)]++
	}
	if width := len(o.Columns); rowsOfWidth[width-1] > rowsOfWidth[width] {
		o.dropDeleteColumn()
	}
	return nil
}

// readNames takes the names of the fields from the options, the header or the table.
func (c *csvFile) readNames(d record.Dialect) error {
	o := &c.opts
	c.names = o.Columns
	var first []string
	if rows := d.Head(c.sample.Data, 1, c.sample.Whole); len(rows) > 0 && o.Header == 0 && !o.Exact {
		first = rows[0].Fields // to be compared with the names given
	}
	switch {
	case o.Header == WithHeader, o.Header == 0 && o.Columns == nil, first != nil && slices.EqualFunc(first, o.Columns, sameName):
		return c.readHeader(d, true)
	case first != nil && hasHalfOf(first, o.Columns):
		err := c.errorf("in CSV, --columns names all the fields in order: add --header to replace that row, or --no-header to load it",
			"the first row looks like a header, but differs from --columns")
		err.Line = c.line + 1
		return err
	case c.names != nil:
	case c.table == nil:
		return c.readHeader(d, false)
	default:
		// The files of a partitioned folder leave out the columns that its folders give.
		c.names = slices.DeleteFunc(c.table.Names(), func(name string) bool {
			return slices.ContainsFunc(c.folders, func(d Folder) bool { return !d.typed && sameName(d.name, name) })
		})
		if o.DeleteColumn != "" {
			c.names = append(c.names, o.DeleteColumn)
		}
	}
	return nil
}

// hasHalfOf reports whether at least half of names are among fields.
func hasHalfOf(fields, names []string) bool {
	m := newMatcher(fields)
	lacking := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return m.find(name) >= 0 })
	return 2*len(lacking) <= len(names)
}

// readHeader takes the names from the first record. If that is no header, it takes
// only the number of fields.
func (c *csvFile) readHeader(d record.Dialect, isHeader bool) error {
	o := &c.opts
	findTitles := isHeader && c.guesses() && !o.NoTitles
	layout, ok := c.sample.Layout(d, findTitles)
	for !ok && c.canGrow() {
		if err := c.grow(); err != nil {
			return err
		}
		layout, ok = c.sample.Layout(d, findTitles)
	}
	switch {
	case !ok && !c.guesses() && c.table != nil && c.sample.Whole: // an empty body or dump is a load of no rows
		if c.names == nil {
			c.names = c.table.Names()
		}
		return nil
	case !ok:
		return c.errorf("", "the file has no rows, not even a header")
	case layout.Header.Width > len(layout.Header.Fields):
		return &column.LimitError{Limit: "columns", Max: limits.Columns, Got: int64(layout.Header.Width)}
	case !isHeader:
		c.names = make([]string, len(layout.Header.Fields))
		return nil
	}
	return c.takeHeader(layout)
}

// takeHeader passes over the header and the titles above it.
func (c *csvFile) takeHeader(layout sniff.Layout) error {
	if err := c.checkHeader(layout); err != nil {
		return err
	}
	if c.names == nil {
		for _, name := range layout.Header.Fields {
			// A name in quotes keeps its spaces only if the table's name has them too.
			if layout.Header.Quoted == 0 || c.table == nil || c.table.Index(name) < 0 {
				name = strings.TrimSpace(name)
			}
			c.names = append(c.names, name)
		}
	}
	if len(layout.Titles) > 0 {
		c.noticef("the header is taken from line %d, passing over %q; --skip-lines N says where it is",
			c.line+int64(layout.Header.Line)+1, record.Excerpt([]byte(layout.Titles[0].Fields[0])))
	}
	if layout.Total != nil {
		c.noticef("line %d looks like a row of totals, but is read as data", c.line+int64(layout.Total.Line)+1)
	}
	if line := c.repeatOf(layout.Header); line > 0 {
		c.noticef("line %d repeats the header, but is read as data; if files were joined, name each of them instead", line)
	}
	if c.opts.Dialect.Dump != 0 && c.opts.Header == 0 && c.opts.Columns == nil && c.inference != nil {
		c.noticef("the first row is taken for a header; if the dump has none, name its columns with --columns a,b")
	}
	c.allQuoted = layout.AllQuoted && c.guesses()
	return c.skip(layout.Header.End, layout.Header.NextLine)
}

// repeatOf returns the first later line of the sample that is the same as the header, or 0.
func (c *csvFile) repeatOf(header record.Row) int64 {
	text := c.sample.Data[header.Start:header.End]
	end := text[len(text)-1:]
	line := c.line + int64(header.NextLine)
	for other := range bytes.SplitAfterSeq(c.sample.Data[header.End:], end) {
		line++
		if bytes.Equal(bytes.TrimPrefix(other, []byte("\ufeff")), text) {
			return line
		}
	}
	return 0
}

func (c *csvFile) checkHeader(layout sniff.Layout) error {
	names := layout.Header.Fields
	binary := func(name string) bool {
		return !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
	}
	// A dump has no header unless one was asked for, and may begin with any bytes.
	headlessDump := c.opts.Dialect.Dump != 0 && (slices.ContainsFunc(names, binary) || c.table != nil && !slices.ContainsFunc(names, c.sample.Known))
	var err *Error
	switch {
	case slices.ContainsFunc(names, binary) && !headlessDump:
		err = c.errorf("name its --format, or "+encodingHint, "the header is not text")
	case layout.Header.Malformed:
		err = c.errorf("--separator and --quote say how fields are written", "the header has a stray quote")
	case (layout.Headless || headlessDump) && c.opts.Header == 0 && !c.opts.Exact:
		err = c.errorf("name the columns with --columns a,b, or pass --no-header; --header takes it for names all the same",
			"the first row looks like data, not like the names of columns")
	default:
		return nil
	}
	err.Line = c.line + int64(layout.Header.Line) + 1
	err.Value = record.Excerpt([]byte(strings.Join(names, ",")))
	return err
}

func (c *csvFile) cutter(rows int) record.Cutter {
	if rows == 0 {
		return c.tokenizer.Dialect
	}
	return record.CSVRows{Dialect: c.tokenizer.Dialect, Rows: rows}
}

func (c *csvFile) rowMark() byte { return cmp.Or(c.tokenizer.Newline, "\n")[0] }

func (c *csvFile) observe(s *scratch) *shape {
	rows := new(shape)
	rules := c.opts.rules()
	c.tokenizer.Tokenize(&s.grid, s.chunk)
	for col := range c.names {
		values := new(shape)
		s.cells = s.grid.Column(s.cells[:0], col)
		for _, cell := range s.cells {
			cell = rules.Clean(s.chunk, cell)
			if rules.Dump != 0 && !rules.NullText(s.chunk, cell) && literal.IsNull(bytes.TrimSpace(cell.Text(s.chunk))) {
				// In a dump, NA and the empty string are values, which only text can hold.
				values.opaque = true
				values.spellings |= otherSpelling
			}
			values.observe(s.chunk, cell, 0)
		}
		rows.fields = append(rows.fields, values)
	}
	return rows
}

func (c *csvFile) match(b *binding) (unknown []int, err error) {
	c.tokenizer.KeepEmptyLines = c.keepsEmptyLines() // an inferred table is known only now
	if c.allQuoted {
		c.opts.Nulls = append(slices.Clip(c.opts.Nulls), "")
	}
	spare, err := c.matchByName(b)
	for _, col := range spare {
		if c.names[col] == "" {
			c.unnamed = append(c.unnamed, col)
		} else {
			unknown = append(unknown, col)
		}
	}
	return unknown, err
}

func (c *csvFile) advise(t *target) {
	own := c.shapeOf(t)
	switch kind := t.Type.Kind(); {
	case c.opts.Dialect.Dump != 0, t.marksDeletes:
	case kind == column.String && own.guess.NullWord() != "" && own.guess.NullWord() != `\N`:
		c.noticef("column %q is text, so %q is kept as it is; --null %[2]q reads it as NULL", t.Name, own.guess.NullWord())
	case kind == column.String && own.spaced:
		c.noticef("column %q keeps the spaces around its text; --trim removes them", t.Name)
	case kind >= column.Int8 && kind <= column.Decimal && c.opts.Mark == 0 && t.plan.Style.Mark == literal.Comma:
		c.noticef("numbers are read with a decimal comma; --decimal point says otherwise")
	}
}

var errUnnamed = errors.New("a value stands in a column that has no name")

func (c *csvFile) parse(s *scratch) piece {
	g := &s.grid
	c.tokenizer.Tokenize(g, s.chunk)
	sieve := c.newSieve(g.Rows())
	for _, col := range c.unnamed {
		for row := range g.Rows() {
			if text := bytes.TrimSpace(g.Cells[row*g.Width+col].Text(g.Data)); len(text) > 0 {
				sieve.widen = c.binding.sampled
				sieve.reject(c.columnName(col), convert.Problem{Row: row, Value: record.Excerpt(text), Err: errUnnamed})
			}
		}
	}
	// The chunk is searched once for a backslash, which most lack, ahead of any search of its cells.
	var note string
	mayBeDump := c.guesses() && c.opts.Dialect.Escape == 0 && bytes.IndexByte(g.Data, '\\') >= 0
	p := sieve.run(func(t *target) (*column.Column, []convert.Problem, error) {
		if t.source < 0 {
			return t.defaults(g.Rows())
		}
		s.cells = g.Column(s.cells[:0], t.source)
		if mayBeDump && note == "" {
			if sign := c.signOfDump(t, g.Data, s.cells); sign != "" {
				note = fmt.Sprintf("column %q %s; %s", t.Name, sign, dialectHint)
			}
		}
		return t.plan.Cells(t.Type, g.Data, s.cells)
	})
	p.note = note
	return c.addFaults(p, g, func(e *Error, fault record.Fault) {
		e.Hint = c.hint(fmt.Sprintf("a field that holds the separator %q needs quotes, and --separator names another", c.separator))
		if strings.Contains(fault.Reason, "quote") {
			e.Hint = c.hint(`--escape '\' or --quote none reads other ways of quoting`)
		}
		if c.guesses() && strings.Contains(fault.Text, `\`) {
			e.Hint += "; " + dialectHint
		}
	})
}
