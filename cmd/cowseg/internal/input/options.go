package input

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/literal"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/quota"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
	"github.com/cowseg/cowseg/internal/datetime"
)

// Format is the name of an input format.
type Format string

// The formats. Each of the two JSON formats also reads the other's layout.
const (
	CSV       Format = "csv"
	TSV       Format = "tsv"
	JSONLines Format = "jsonl"
	JSON      Format = "json"
	Arrow     Format = "arrow" // an IPC stream or file
	Parquet   Format = "parquet"
)

// Header says whether CSV begins with the names of its columns.
type Header uint8

// By default there is a header unless Options.Columns is set.
const (
	WithHeader Header = iota + 1
	NoHeader
)

// Options says how to read. The zero value detects all that it can.
type Options struct {
	Format      Format
	Compression unpack.Compression
	Encoding    string // of text, by a name that unpack.Encoding knows

	// Exact turns all guessing off, for a sender that states what it sends. The
	// format and the dialect are taken as they are, text is UTF-8, the decimal
	// mark is a point, NA is no NULL, and messages name no command-line flag.
	Exact bool

	// Dialect is the syntax of CSV. Unless Exact, what it leaves empty is
	// detected, and the quote is '"' unless NoQuote. With a Dump it is that database's.
	Dialect   record.Dialect
	NoQuote   bool
	SkipLines int  // lines to pass over, ahead of any header
	NoTitles  bool // the header is the first row after them, however it looks
	Header    Header
	// Columns names the fields of CSV, in place of its header. Without Columns and
	// a header, the fields are the table's columns and then DeleteColumn. In the
	// other formats, Columns chooses the columns to load.
	Columns []string

	Nulls        []string // more spellings of NULL; a bare \N always is one
	EmptyIsText  bool     // a bare empty field of a text column is "", not NULL
	Trim         bool     // bare text loses the spaces around it
	LeadingZeros bool     // 007 may be read as the number 7
	Mark         literal.Mark
	DateOrder    datetime.Order
	FirstYear    int // the earliest that a year of two digits may mean
	// Zone, unless nil, overrules the column's zone for a timestamp with no offset.
	// A timestamp with an offset goes into a column with no zone as Zone's clock time.
	Zone *time.Location

	Partial       bool   // the load has the key and some of the other columns
	PartialRows   bool   // each row of JSON has the key and its own columns; see Batch.Absent
	Delete        bool   // every row is a delete: only key and sequence are read
	DeleteColumn  string // a boolean column, not stored, that marks the deletes
	FillMissing   bool   // a column that the input lacks takes its default, or NULL
	IgnoreUnknown bool   // a column that the table lacks is passed over
	Replace       bool   // the load replaces the table, so no message advises a partial one
	// Changes says that the rows are records of change, as the command prints them. It takes the place
	// of DeleteColumn. The batches have all records but the before images.
	Changes bool
	// DeleteOptional says that DeleteColumn is the last of Columns, and that the input
	// may lack it. In CSV the number of fields in the first rows tells.
	DeleteOptional bool
	// Lenient stores NULL for a value that does not convert, if its column allows NULL
	// and is neither the sequence column nor DeleteColumn.
	Lenient bool
	// SeveralStreams lets Arrow streams of one schema follow one another.
	SeveralStreams bool

	// Memory is what decoding draws on. If it is nil, each File has a budget of 1 GiB to itself.
	Memory *quota.Account

	MaxDecoded int64 // bytes of one Arrow batch or Parquet row group; 0 means no limit

	Workers int // goroutines that parse text; 0 means one for each core, up to 8

	// Slots, unless nil, is shared by Files so that no more chunks than its
	// capacity are parsed at once among them.
	Slots chan struct{}

	// Reject is called for each row that cannot be stored, in order, on the
	// goroutine that takes the batches. An error from it ends the reading. If it
	// is nil, the first such row does.
	Reject func(*Error) error
	// Notice, unless nil, is told of what was guessed or passed over.
	Notice func(string)

	chunkSize int // bytes, for tests
}

// Check returns what is wrong with the options, or nil.
func (o *Options) Check() error {
	switch o.Format {
	case "", CSV, TSV, JSONLines, JSON, Arrow, Parquet:
	default:
		return fmt.Errorf("unknown format %q: use csv, tsv, jsonl, json, arrow or parquet", o.Format)
	}
	if o.Dialect.Separator != "" {
		if err := o.Dialect.Check(); err != nil {
			return err
		}
	}
	_, err := unpack.Encoding(cmp.Or(o.Encoding, "utf-8"))
	return err
}

// isDeleteColumn reports whether one of a file's names stands for the delete column.
func (o *Options) isDeleteColumn(name string) bool {
	if o.Changes {
		return isChangeType(name)
	}
	return o.DeleteColumn != "" && sameName(name, o.DeleteColumn)
}

// dropDeleteColumn is for an input that lacks the column which DeleteOptional lets it lack.
func (o *Options) dropDeleteColumn() {
	o.DeleteColumn = ""
	o.Columns = o.Columns[:len(o.Columns)-1]
}

func (o *Options) workers() int {
	if o.Workers > 0 {
		return o.Workers
	}
	return min(runtime.GOMAXPROCS(0), 8)
}

// readAhead returns the memory that chunks may take between being read and being yielded.
func (o *Options) readAhead() int64 {
	return min(128<<20, max(o.Memory.Size()/8, 1))
}

func (o *Options) rules() convert.Rules {
	return convert.Rules{
		Nulls: o.Nulls, NullWords: !o.Exact && o.Dialect.Dump == 0, EmptyIsText: o.EmptyIsText,
		Trim: o.Trim, LeadingZeros: o.LeadingZeros, Zone: o.Zone, Dump: o.Dialect.Dump, RefuseBytea: !o.Exact,
	}
}
