package flush

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/loadcolumns"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

const (
	defaultMemtableSize = 128 << 20
	defaultQueueDepth   = 4
	defaultMaxTablets   = 20_000
)

// Options describes one load. Schema and Store are required.
type Options struct {
	// Schema is the table's. Without a key, the load only appends.
	Schema *block.Schema
	// Store receives the files, and serves them back for a repair.
	Store storage.Files
	// History is the table as the load begins, and must stay readable until
	// Finish returns. Nil is an empty table.
	History History
	// UnchangedSince, unless nil, is the version from which the load's rows were worked out: History,
	// or an earlier one. Finish and Rebase return [ErrConflict] if a key that the load writes or
	// deletes differs between that version and the one that they resolve against. Rows are compared
	// by all their values, so a compaction is no conflict, nor is a change that was undone.
	// UnchangedSince must stay readable until the last Rebase returns. The load cannot be prepared.
	UnchangedSince History
	// Binlog says which images the change files hold.
	Binlog binlog.Mode
	// WriteOnce lets each segment serve as the after images of its change file, which then
	// holds only before images, or is not needed at all. [Change.Segments] says what a change
	// file depends on. A Linked binlog always does this.
	WriteOnce bool

	// Layout divides the table into tablets, and each file of the load then belongs to one.
	Layout Layout
	// MaxTablets is the most tablets that the load may touch: 20,000 if 0. One more fails it
	// with a [*column.LimitError].
	MaxTablets int

	// Columns names the columns of a partial update, the key among them; nil is
	// all. The others keep their values. In a new row they take their default,
	// else NULL. If the sequence column is not named, every row applies and the
	// stored value is kept.
	Columns []string
	// PartialRows lets each row have its own columns, among Columns: the key and any of the others.
	// A block may then lack columns, and [Writer.ApplyPartial] marks those that single rows lack.
	// Each row is a partial update of just the columns that it has, and a NULL is stored as any
	// value is. The table needs a key.
	PartialRows bool
	// IgnoreSequence treats the sequence column as any other: every row applies, in the order of
	// arrival, and a delete leaves no tombstone. It is for the changes of another table, which has
	// judged them already, and in which a key's value can fall. The table's tombstones stay as they are.
	IgnoreSequence bool
	// UpdateOnly fails the load with [ErrNewKey] if it would insert a key.
	UpdateOnly bool
	// SkipUnchanged leaves a key alone if the load's net result for it is the stored row. It is
	// neither written nor logged, and counts in [Result.Unchanged]. Values are compared by their bits,
	// so -0 differs from 0, but all NaNs are alike. Such rows are scratch data until Close, since a
	// Rebase may have to write them after all.
	SkipUnchanged bool
	// Replace is for a load that is to be all that the table holds. Its rows come to what they would in
	// an empty table, so no stored sequence value or tombstone holds one back, and with a key it skips
	// unchanged rows. The same commit must delete every other row that is not in [Result.Kept], with
	// [Pool.Delete], and drop every older tombstone, with [MergeOptions.DropTombstones].
	// The load has whole rows, and neither UpdateOnly nor UnchangedSince.
	Replace bool
	// Sorted promises that keys arrive strictly ascending. The rows then skip the memtable:
	// nothing sorts or folds them, and blocks reach the writers as they are, once there
	// are MemtableSize bytes of them. A key that breaks the promise fails the load.
	// With a Layout or PartialRows the promise is only checked, and the rows go through memtables.
	Sorted bool

	// MemtableSize is how many bytes are gathered for a flush, in each partition. If 0 it is 128 MiB
	// times the buckets, but at most a quarter of the budget and 1.5 GiB, and never under 128 MiB.
	MemtableSize int64
	// MaxSegmentRows, unless 0, flushes a memtable before it has more rows than this for one
	// tablet, and so bounds a segment's delete bitmap. Only a larger block given to
	// [Writer.TryApply], which takes all of it or none, can pass it.
	MaxSegmentRows int
	// QueueDepth is how many flushes may be queued or running before writes pause.
	// They resume at half of it. It is 4 if 0.
	QueueDepth int

	// Segment is how segments are encoded, with any footer metadata.
	Segment segment.Options
	// Change is how change files are encoded. If it is nil, or has the Codec and
	// PageRows of Segment, the after images that they hold are encoded once for both
	// files. Both always have the row groups of Segment, and a change file has no indexes.
	Change *segment.Options
	// Name names the nth file of the load, from any goroutine. The name must be new
	// to the store. The default holds the load's start time and a random id.
	Name func(kind FileKind, n int) string
}

// FileKind tells the files of a load apart.
type FileKind uint8

// The kinds of file.
const (
	SegmentFile FileKind = iota
	ChangeFile
	SpillFile // scratch space or a token, which no Result names
)

// complete fills in the defaults, for a budget of this size, and checks the rest.
func (o *Options) complete(budget int64) error {
	switch {
	case o.Schema == nil || o.Store == nil:
		return errors.New("a load needs a Schema and a Store")
	case o.MemtableSize < 0 || o.QueueDepth < 0 || o.MaxTablets < 0 || o.MaxSegmentRows < 0:
		return errors.New("MemtableSize, MaxSegmentRows, QueueDepth and MaxTablets cannot be negative")
	case !slices.Contains([]binlog.Mode{binlog.Full, binlog.After, binlog.Off, binlog.Linked}, o.Binlog):
		return fmt.Errorf("unknown binlog mode %d", o.Binlog)
	case o.Replace && (o.Columns != nil || o.PartialRows || o.UpdateOnly || o.UnchangedSince != nil):
		return errors.New("a load that replaces the table has whole rows, and neither UpdateOnly nor UnchangedSince")
	case len(o.Schema.Key()) == 0 && (o.UpdateOnly || o.Sorted || o.UnchangedSince != nil):
		return errors.New("UpdateOnly, Sorted and UnchangedSince need a table with a key")
	case len(o.Schema.Key()) == 0 && o.SkipUnchanged:
		return errors.New("only a table with a key can skip unchanged rows")
	case len(o.Schema.Key()) == 0 && o.PartialRows:
		return errors.New("only a table with a key can take partial rows")
	}
	if _, err := block.NewSchema(o.Schema.Fields()...); err != nil { // such as a reserved name
		return err
	}
	if o.History == nil {
		o.History = &segmentHistory{schema: o.Schema}
	}
	if err := checkCarriesOver(o.Schema, o.History.Schema()); err != nil {
		return err
	}
	if o.UnchangedSince != nil {
		if err := checkCarriesOver(o.UnchangedSince.Schema(), o.History.Schema()); err != nil {
			return fmt.Errorf("UnchangedSince is not an earlier version of the History that it can be compared with: %w", err)
		}
	}
	o.WriteOnce = o.WriteOnce && o.Binlog != binlog.Off || o.Binlog == binlog.Linked
	o.SkipUnchanged = o.SkipUnchanged || o.Replace && len(o.Schema.Key()) > 0
	if o.MemtableSize == 0 {
		o.MemtableSize = memtableSizeFor(o.Layout.Buckets, budget)
	}
	if o.QueueDepth == 0 {
		o.QueueDepth = defaultQueueDepth
	}
	if o.MaxSegmentRows == 0 {
		o.MaxSegmentRows = math.MaxInt
	}
	if o.MaxTablets == 0 {
		o.MaxTablets = defaultMaxTablets
	}
	if o.Segment.RowGroupRows == 0 {
		o.Segment.RowGroupRows = segment.DefaultRowGroupRows
	}
	if o.Name == nil {
		o.Name = defaultNames()
	}
	o.Segment.Unordered = false
	o.Change = new(o.changeOptions())
	return nil
}

// loadColumns returns the columns of the load. If they have no sequence column, the memtables
// fold rows by their order alone.
func (o *Options) loadColumns() (*loadcolumns.Set, error) {
	if !o.IgnoreSequence {
		return loadcolumns.New(o.Schema, o.Columns)
	}
	unsequenced, err := o.Schema.WithSequence("")
	if err != nil {
		return nil, err
	}
	return loadcolumns.New(unsequenced, o.Columns)
}

// memtableSizeFor returns the default MemtableSize. A memtable makes a file for each bucket,
// so with buckets it is as large as lets one fill while another is flushed.
func memtableSizeFor(buckets int, budget int64) int64 {
	if budget == math.MaxInt64 { // which means that it is unknown
		budget = defaultBudget
	}
	// A memtable is charged some 1.7 times its size, so two of these take 0.85 of the budget.
	twoThatFit := budget / 4
	// All the long values may lie in one row group, where a column holds at most 2 GiB, and a
	// memtable can pass its size by a quarter.
	const fitsARowGroup = 1536 << 20
	return max(min(twoThatFit, fitsARowGroup, defaultMemtableSize*int64(buckets)), defaultMemtableSize)
}

func (o *Options) changeOptions() segment.Options {
	change := segment.Options{Codec: o.Segment.Codec, PageRows: o.Segment.PageRows, Metadata: o.Segment.Metadata}
	if o.Change != nil {
		change = *o.Change
	}
	change.RowGroupRows = o.Segment.RowGroupRows
	change.Unordered = true
	change.Indexes = nil
	change.Blooms = nil
	change.Statistics = nil
	return change
}

func defaultNames() func(FileKind, int) string {
	load := time.Now().UTC().Format("20060102T150405Z-") + strings.ToLower(rand.Text())
	endings := [...]string{SegmentFile: ".parquet", ChangeFile: ".changes.parquet", SpillFile: ".spill"}
	return func(kind FileKind, n int) string { return fmt.Sprintf("%s-%d%s", load, n, endings[kind]) }
}
