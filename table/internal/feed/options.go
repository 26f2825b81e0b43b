package feed

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Mode says which records a feed gives. Its values are those of table.ChangeMode.
type Mode uint8

// The modes, which table.ChangeMode describes.
const (
	Detail Mode = iota
	AppendOnly
	MinDelta
)

var modeNames = []string{Detail: "detail", AppendOnly: "append-only", MinDelta: "min-delta"}

func (m Mode) String() string {
	if m > MinDelta {
		return fmt.Sprintf("ChangeMode(%d)", uint8(m))
	}
	return modeNames[m]
}

// ParseMode undoes String.
func ParseMode(text string) (Mode, error) {
	i := slices.Index(modeNames, text)
	if i < 0 {
		return 0, fmt.Errorf("%q is not a mode: use detail, append-only or min-delta", text)
	}
	return Mode(i), nil
}

// Options are those of table.ScannerOptions, with the defaults filled in.
type Options struct {
	Mode         Mode
	Shard        Shard
	Columns      []string
	Filters      []segment.Filter
	Limit        int64
	BatchRows    int
	Follow       bool
	PollInterval time.Duration
	RetryFor     time.Duration
	Memory       int64 // of all the scanner's feeds together
	// NamedIn is the schema whose columns Columns and Filters name. If nil, it is the table's when
	// the feed is made.
	NamedIn *block.Schema
}

// check returns why a table of this definition cannot be read with o.
func (o Options) check(def versions.Definition) error {
	switch {
	case o.Mode > MinDelta:
		return fmt.Errorf("%v is not a mode", o.Mode)
	case o.Limit < 0 || o.BatchRows < 0 || o.PollInterval < 0 || o.Memory < 0:
		return errors.New("a scanner's limit, batch size, poll interval and memory cannot be negative")
	case def.Binlog == binlog.Off:
		return fmt.Errorf("%w: it is off, so no changes were kept; scan the table instead", ErrBinlogMode)
	case !def.Binlog.HasBeforeImages() && o.Mode == MinDelta:
		return fmt.Errorf("%w: %v needs the before images of a full or linked binlog, and this one is %q; use %v", ErrBinlogMode, MinDelta, def.Binlog, Detail)
	}
	return o.Shard.check(def.Layout.Buckets)
}
