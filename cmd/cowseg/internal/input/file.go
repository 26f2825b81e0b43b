package input

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/quota"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
)

// File is one input, ready to be read for a table. It is not safe for
// concurrent use.
type File struct {
	name      string
	folders   []Folder
	opts      Options
	table     *block.Schema // nil while its schema is being inferred
	inference *Inference    // nil unless the table's schema comes from this file
	closers   []io.Closer

	format  format
	names   []string // of the file's columns; "" for one with no name
	shape   *shape   // what the values look like; nil unless the file is text
	line    int64    // the lines above the first row
	blank   bool     // it is a text of nothing but white space
	binding *binding

	separator string // of CSV; empty in the other formats
}

// format is all that differs between CSV, JSON and the typed formats.
type format interface {
	// match sets the source of each of the table's columns, and returns the places
	// of the file's columns that must fail the load for having no column in the table.
	match(b *binding) (unknown []int, err error)
	// advise tells the user what they may not expect of how a planned target is read.
	advise(t *target)
	// pieces converts the rows, once the file is bound.
	pieces(ctx context.Context) iter.Seq2[piece, error]

	// survey reads as much as it takes to know the type of every value.
	survey(ctx context.Context) error
	// describe adds what the file knows of its column i to a column of a new table.
	describe(i int, c *candidate, style styler) error
}

// RandomAccess is a Source's reader that Parquet and Arrow files can be read from in
// place. Any other is first copied to a temporary file.
type RandomAccess interface {
	io.ReaderAt
	Size() int64
}

// Open reads the beginning of r and matches its columns to the table's. name is
// for messages, and its extension hints at the format. The File reads r only
// during its own calls, on the caller's goroutine, and never closes it.
func Open(name string, r io.Reader, table *block.Schema, opts Options) (*File, error) {
	return Source{Name: name, Open: func() (io.ReadCloser, error) { return io.NopCloser(r), nil }}.OpenFor(table, opts)
}

// Source is an input that can be read more than once.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error) // from the beginning

	Folders []Folder // that give columns their values
}

// OpenFor is like Open, except that closing the File closes the source's reader.
func (s Source) OpenFor(table *block.Schema, opts Options) (*File, error) {
	f := &File{name: s.Name, opts: opts, table: table}
	return f.bound(f.begin(s))
}

// bound takes the error of beginning f. It returns f bound to its table, or closes it.
func (f *File) bound(err error) (*File, error) {
	if err == nil {
		err = f.bind()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Close frees the decoders and temporary files.
func (f *File) Close() error {
	var errs []error
	for _, c := range slices.Backward(f.closers) {
		errs = append(errs, c.Close())
	}
	f.closers = nil
	return errors.Join(errs...)
}

// Blank reports whether the file is a text with nothing in it, not even a header or an empty array.
func (f *File) Blank() bool { return f.blank }

// Columns returns the table's columns that the batches hold, or nil for all.
func (f *File) Columns() []string {
	if f.binding.schema.Len() == f.table.Len() {
		return nil
	}
	return f.binding.schema.Names()
}

// begin reads up to the first row. f must be closed even after an error.
func (f *File) begin(s Source) error {
	if err := f.opts.Check(); err != nil {
		return err
	}
	f.folders = s.Folders
	if f.opts.Changes {
		f.opts.DeleteColumn = block.ChangeType
	}
	if f.opts.Memory == nil {
		f.opts.Memory = quota.New(1<<30).Open(context.Background(), 1)
	}
	r, err := s.Open()
	if err != nil {
		return err
	}
	f.closers = append(f.closers, r)
	return f.wrap(f.openFormat(r))
}

// openFormat undoes any compression, and sets f.format by what lies under it.
func (f *File) openFormat(source io.Reader) error {
	head, r, err := unpack.Peek(source, unpack.MagicSize)
	if err != nil {
		return err
	}
	inPlace, _ := source.(RandomAccess)
	if compression := cmp.Or(f.opts.Compression, unpack.Detect(head)); compression != unpack.None {
		plain, err := unpack.Decompress(r, compression)
		if err != nil {
			return err
		}
		f.closers = append(f.closers, plain)
		inPlace = nil
		head, r, err = unpack.Peek(plain, unpack.MagicSize)
		if err != nil {
			return err
		}
	}

	format := f.opts.Format
	if format == "" && !f.opts.Exact {
		if kind := foreignFormat(head); kind != "" {
			return f.errorf("save it as CSV, JSON, Arrow or Parquet", "this is %s, which cannot be loaded", kind)
		}
		format = cmp.Or(binaryFormat(head), formatOfName(f.name))
	}
	if format == Parquet || format == Arrow {
		f.opts.Dialect.Dump = 0
		return f.openTyped(format, r, inPlace, head)
	}
	return f.openText(r, format)
}

func binaryFormat(head []byte) Format {
	switch {
	// A header may begin with PAR1 too, but no control character follows it there.
	case bytes.HasPrefix(head, []byte("PAR1")) && (len(head) == 4 || head[4] < ' ' && !strings.ContainsRune("\t\n\r", rune(head[4]))):
		return Parquet
	case bytes.HasPrefix(head, []byte(arrowMagic)), bytes.HasPrefix(head, []byte("\xff\xff\xff\xff")):
		return Arrow
	}
	return ""
}

func foreignFormat(head []byte) string {
	for magic, kind := range map[string]string{
		"PK\x03\x04":       "a zip archive or a spreadsheet",
		"\xd0\xcf\x11\xe0": "an old Excel workbook",
		"\xfd7zXZ":         "an xz archive",
		"\x04\x22\x4d\x18": "an lz4 archive",
		"Obj\x01":          "an Avro file",
		"%PDF-":            "a PDF",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return kind
		}
	}
	return ""
}

func formatOfName(name string) Format {
	name = strings.ToLower(name)
	for _, suffix := range []string{".gz", ".zst", ".zstd", ".bz2"} {
		name = strings.TrimSuffix(name, suffix)
	}
	return map[string]Format{
		".csv": CSV, ".tsv": TSV, ".tab": TSV, ".json": JSON, ".jsonl": JSONLines, ".ndjson": JSONLines,
		".parquet": Parquet, ".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow,
	}[filepath.Ext(name)]
}
