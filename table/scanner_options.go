package table

import (
	"cmp"
	"slices"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/feed"
)

// ChangeMode says which records a [Scanner] gives.
type ChangeMode uint8

const (
	// Detail gives every record, in commit order.
	Detail ChangeMode = iota
	// AppendOnly gives the inserts, in commit order.
	AppendOnly
	// MinDelta gives each key's net change over the range, in key order, and
	// nothing for a row that ends as it began. It needs a full or linked binlog. A scanner
	// that follows nets whatever was committed since it last caught up.
	MinDelta
)

// String returns "detail", "append-only" or "min-delta".
func (m ChangeMode) String() string { return feed.Mode(m).String() }

// MarshalText returns [ChangeMode.String].
func (m ChangeMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText undoes MarshalText. After an error m is unchanged.
func (m *ChangeMode) UnmarshalText(text []byte) error {
	mode, err := feed.ParseMode(string(text))
	if err == nil {
		*m = ChangeMode(mode)
	}
	return err
}

// ScannerOptions apply to every table of a [Scanner]. The zero value reads every
// record, with all columns, up to the newest version.
type ScannerOptions struct {
	Mode ChangeMode
	// Shard, if set, leaves out the changes of all other shards, and their files
	// unread. The positions that the scanner hands out then fit only that shard.
	Shard Shard
	// Columns are those of [Table.ChangeSchema] to return, in this order. Nil
	// means all the table's, including those that are added while the scanner
	// runs. _change_type and _commit_version follow unless they are named.
	//
	// Here and in Filters, a name means the column that has it at [Scanner.Add]. That column is
	// followed when it is renamed or widened. If it is dropped, the error is ErrProjection.
	Columns []string
	// Filters must all hold for a record, and may name any column of
	// ChangeSchema. They apply after netting and to each image by itself, so they
	// may keep one image of an update.
	Filters []segment.Filter
	// Limit ends a table's range after so many records, or one more where that
	// completes an update. Zero means no limit.
	Limit int64
	// BatchRows is the most records in a batch, though an update always fits. The
	// default is binlog.DefaultBatchRows.
	BatchRows int

	// Follow makes Poll wait for new commits instead of ending at the newest.
	Follow bool
	// PollInterval is the least time between two looks at the store's log, for
	// the commits of other handles or the reason that a file is missing. Commits
	// through the same Table are seen at once. The default is 250 ms.
	PollInterval time.Duration
	// RetryFor is how long a read is retried, with back-off, after a fault that
	// storage.IsTransient. The default is 3 s; a negative value means never.
	RetryFor time.Duration
	// Memory is about the most bytes that the scanner uses, shared evenly among the
	// tables. It cuts batches of long rows short. MinDelta borrows its share from the
	// table's pool, and makes do with less while loads need that: see [flush.Pool.Lend].
	// The default is binlog.DefaultNetMemory.
	Memory int64
}

const (
	defaultPollInterval = 250 * time.Millisecond
	defaultRetryFor     = 3 * time.Second
)

// forFeeds returns a copy of o with the defaults filled in.
func (o ScannerOptions) forFeeds() feed.Options {
	return feed.Options{
		Mode:         feed.Mode(o.Mode),
		Shard:        feed.Shard(o.Shard),
		Columns:      slices.Clone(o.Columns),
		Filters:      slices.Clone(o.Filters),
		Limit:        o.Limit,
		BatchRows:    cmp.Or(o.BatchRows, binlog.DefaultBatchRows),
		Follow:       o.Follow,
		PollInterval: cmp.Or(o.PollInterval, defaultPollInterval),
		RetryFor:     cmp.Or(o.RetryFor, defaultRetryFor),
		Memory:       cmp.Or(o.Memory, binlog.DefaultNetMemory),
	}
}

// ChangeSchema returns the columns that a [Scanner] can return and filter on:
// the table's, at the newest version that the handle has seen, then _change_type,
// _commit_version and _commit_timestamp. With a binlog in After mode, every
// column outside the key is nullable.
func (t *Table) ChangeSchema() *block.Schema { return feed.Schema(t.versions.Seen().Def) }
