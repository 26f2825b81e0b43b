package table

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/segment"
)

// ChangeMode says which records a [Scanner] gives.
type ChangeMode uint8

const (
	// Detail gives every record, in commit order.
	Detail ChangeMode = iota
	// AppendOnly gives the inserts, in commit order.
	AppendOnly
	// MinDelta gives each key's net change over the range, in key order, and
	// nothing for a row that ends as it began. It needs a full binlog. A scanner
	// that follows nets whatever was committed since it last caught up.
	MinDelta
)

var changeModeNames = []string{Detail: "detail", AppendOnly: "append-only", MinDelta: "min-delta"}

// String returns "detail", "append-only" or "min-delta".
func (m ChangeMode) String() string {
	if m > MinDelta {
		return fmt.Sprintf("ChangeMode(%d)", uint8(m))
	}
	return changeModeNames[m]
}

// MarshalText returns [ChangeMode.String].
func (m ChangeMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText undoes MarshalText. After an error m is unchanged.
func (m *ChangeMode) UnmarshalText(text []byte) error {
	i := slices.Index(changeModeNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a mode: use detail, append-only or min-delta", text)
	}
	*m = ChangeMode(i)
	return nil
}

// ScannerOptions apply to every table of a [Scanner]. The zero value reads every
// record, with all columns, up to the newest version.
type ScannerOptions struct {
	Mode ChangeMode
	// Columns are those of [Table.ChangeSchema] to return, in this order. Nil
	// means all the table's, including those that are added while the scanner
	// runs. _change_type and _commit_version follow unless they are named.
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
	// Memory is about the most bytes that MinDelta uses, shared evenly among the
	// tables. The default is binlog.DefaultNetMemory.
	Memory int64
}

const (
	defaultPollInterval = 250 * time.Millisecond
	defaultRetryFor     = 3 * time.Second
)

// settled returns a copy of o with the defaults filled in.
func (o ScannerOptions) settled() ScannerOptions {
	o.Columns, o.Filters = slices.Clone(o.Columns), slices.Clone(o.Filters)
	o.BatchRows = cmp.Or(o.BatchRows, binlog.DefaultBatchRows)
	o.PollInterval = cmp.Or(o.PollInterval, defaultPollInterval)
	o.RetryFor = cmp.Or(o.RetryFor, defaultRetryFor)
	o.Memory = cmp.Or(o.Memory, binlog.DefaultNetMemory)
	return o
}

// check returns why a table of this definition cannot be read with o.
func (o ScannerOptions) check(def Definition) error {
	switch {
	case o.Mode > MinDelta:
		return fmt.Errorf("%v is not a mode", o.Mode)
	case o.Limit < 0 || o.BatchRows < 0 || o.PollInterval < 0 || o.Memory < 0:
		return errors.New("a scanner's limit, batch size, poll interval and memory cannot be negative")
	case def.Binlog == binlog.Off:
		return fmt.Errorf("%w: it is off, so no changes were kept; scan the table instead", ErrBinlogMode)
	case def.Binlog != binlog.Full && o.Mode == MinDelta:
		return fmt.Errorf("%w: %v needs the before images of a full binlog, and this one is %q; use %v", ErrBinlogMode, MinDelta, def.Binlog, Detail)
	}
	return nil
}
