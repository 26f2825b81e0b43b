package input

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/sniff"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
)

// sampleSize is how much text is looked at to guess its layout and types.
const sampleSize = 1 << 20

// textFile is what CSV and JSON have in common.
type textFile struct {
	*File
	syntax syntax
	r      io.Reader    // from the first record that has not been passed over
	sample sniff.Sample // the beginning of r
}

// syntax is what a textFile needs from the CSV or JSON that it is part of.
type syntax interface {
	// cutter returns a Cutter for r. If rows is not 0, it may cut after so many.
	cutter(rows int) record.Cutter
	// rowMark returns a byte that every row has.
	rowMark() byte
	// observe returns the shape of a chunk's rows. Malformed ones are passed over.
	observe(s *scratch) *shape
	// parse converts a chunk's rows.
	parse(s *scratch) piece
}

var looksLikeJSON = regexp.MustCompile(`^\s*(\[\s*(\]\s*$|[\[{])|\{\s*["}])`)

func (f *File) openText(r io.Reader, format Format) error {
	encoding := f.opts.Encoding
	stated := f.opts.Exact || f.opts.Dialect.Dump != 0
	if stated {
		encoding = cmp.Or(encoding, "utf-8")
	}
	r, err := unpack.Text(r, encoding, func() {
		f.noticef("not UTF-8, so read as Windows-1252; --encoding names another encoding")
	})
	if err != nil {
		return err
	}
	f.shape = new(shape)
	t := &textFile{File: f, r: r}
	if err := t.peek(cmp.Or(f.opts.chunkSize, sampleSize)); err != nil {
		return err
	}
	f.blank = t.sample.Whole && len(bytes.TrimSpace(t.sample.Data)) == 0
	// An empty text has no header, but is valid as JSON lines.
	if (f.opts.PartialRows || f.opts.Changes) && format == "" && f.blank {
		format = JSONLines
	}
	if format == JSON || format == JSONLines || format == "" && !stated && looksLikeJSON.Match(t.sample.Data) {
		return t.openJSON(format)
	}
	return t.openCSV(format)
}

func (t *textFile) peek(size int) (err error) {
	t.sample.Data, t.r, err = unpack.Peek(t.r, size)
	t.sample.Whole = len(t.sample.Data) < size
	return err
}

func (t *textFile) canGrow() bool { return !t.sample.Whole && len(t.sample.Data) < record.MaxRecord }

// grow makes the sample longer, for a record that does not end in it.
func (t *textFile) grow() error {
	return t.peek(min(record.MaxRecord, 4*len(t.sample.Data)+64))
}

// skip passes over the first size bytes of the sample, which hold so many line ends.
func (t *textFile) skip(size, lines int) error {
	t.sample.Data = t.sample.Data[size:]
	t.line += int64(lines)
	_, err := io.CopyN(io.Discard, t.r, int64(size))
	return err
}

func (t *textFile) skipLines(d record.Dialect, n int) (err error) {
	for err == nil && n > 0 && (len(t.sample.Data) > 0 || !t.sample.Whole) {
		switch size := d.SkipLines(t.sample.Data, 1); {
		case size < len(t.sample.Data) || t.sample.Whole:
			n--
			err = t.skip(size, 1)
		case size >= record.MaxRecord:
			err = errors.New("a line to skip has no end")
		default:
			err = t.peek(min(record.MaxRecord, max(sampleSize, 4*size)))
		}
	}
	return err
}

// observeSample takes the file's shape from the sample, which grows until it holds
// a record. What is wrong with the sample is reported when the rows are read.
func (t *textFile) observeSample() error {
	for {
		if done, err := t.tryToObserveSample(); done || err != nil {
			return err
		}
		if err := t.grow(); err != nil {
			return err
		}
	}
}

// tryToObserveSample reports false if the sample has to grow first.
func (t *textFile) tryToObserveSample() (done bool, err error) {
	const perByte = 6 // its copy, and a cell of 8 bytes for a field of 2
	release, err := t.opts.Memory.Piece(perByte * int64(len(t.sample.Data)))
	if err != nil {
		return false, err
	}
	defer release()
	chunk := bytes.Clone(t.sample.Data)
	end, fault := t.syntax.cutter(0).Cut(chunk, t.sample.Whole) // the load comes to a fault, and knows its line
	done = fault != nil || !t.canGrow() || len(bytes.TrimSpace(chunk[:end])) > 0
	if done {
		t.setShape(t.syntax.observe(&scratch{chunk: chunk[:end]}))
	}
	return done, nil
}

// setShape also takes the shape's names, if it has any: those of JSON are its keys.
func (f *File) setShape(s *shape) {
	f.shape = s
	if s != nil && s.names != nil {
		f.names = s.names
	}
}

// survey replaces the shape of the sample by that of all rows.
func (t *textFile) survey(ctx context.Context) error {
	if t.sample.Whole {
		return nil
	}
	all := t.syntax.observe(new(scratch)) // for CSV, its columns with no values yet
	for s, err := range inParallel(ctx, t, t.syntax.observe, func(*shape) {}) {
		if _, broken := errors.AsType[*record.SyntaxError](err); broken {
			break // the load comes to the fault, and knows its line
		} else if err != nil {
			return t.wrap(err)
		}
		all.merge(s, nil)
	}
	t.setShape(all)
	return nil
}

func (t *textFile) describe(i int, c *candidate, style styler) error {
	c.shape.merge(t.shape.fields[i], style)
	c.Nullable = true
	return nil
}

func (t *textFile) pieces(ctx context.Context) iter.Seq2[piece, error] {
	t.sample.Data = nil // t.r has it too, until it is read
	return inParallel(ctx, t, t.syntax.parse, func(p piece) { p.rows.Release() })
}

// addFaults adds a chunk's malformed records to the piece that was made of its rows,
// and places all rejects by line. explain completes the error for a record.
func (t *textFile) addFaults(p piece, g *record.Grid, explain func(*Error, record.Fault)) piece {
	for _, e := range p.rejects {
		e.Line = int64(g.Lines[e.Line])
	}
	for _, fault := range g.Faults {
		if fault.Key != "" && t.binding.sampled {
			p.err = ErrWiden
		}
		e := &Error{File: t.name, Line: int64(fault.Line), Value: fault.Text, Reason: fault.Reason, rejectable: !fault.Fatal}
		explain(e, fault)
		p.rejects = append(p.rejects, e)
	}
	slices.SortStableFunc(p.rejects, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	p.height = g.Height
	p.blank = g.Blank
	return p
}
