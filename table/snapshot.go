package table

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// Snapshot is one version of a table. Until it is closed, it stays readable
// whatever its Table loads, compacts or vacuums. It is safe for concurrent use.
type Snapshot struct {
	table  *Table
	v      *versions.Version
	closed atomic.Bool
}

// Snapshot returns the newest version. The caller closes it.
func (t *Table) Snapshot(ctx context.Context) (*Snapshot, error) {
	v, err := t.versions.PinNewest(ctx)
	if err != nil {
		return nil, err
	}
	return &Snapshot{table: t, v: v}, nil
}

// SnapshotAt returns the table as it was at a version, with the schema that it
// had. The caller closes it. The error is ErrExpired if vacuum has dropped the
// version, and ErrFutureVersion if there is none yet.
func (t *Table) SnapshotAt(ctx context.Context, version int64) (*Snapshot, error) {
	v, err := t.versions.PinAt(ctx, version)
	if err != nil {
		return nil, err
	}
	return &Snapshot{table: t, v: v}, nil
}

// Version returns the snapshot's version.
func (s *Snapshot) Version() int64 { return s.v.Number() }

// Time returns when the version was committed.
func (s *Snapshot) Time() time.Time { return s.v.Head.Time() }

// Schema returns the schema at this version.
func (s *Snapshot) Schema() *block.Schema { return s.v.Def.Schema }

// Rows returns the number of rows. It reads nothing.
func (s *Snapshot) Rows() int64 { return s.v.LiveRows() }

// Horizon returns the tombstone horizon, or NULL if none was set.
func (s *Snapshot) Horizon() column.Value { return s.v.Horizon }

// Offset returns a source's offset, and false if no load has carried one.
func (s *Snapshot) Offset(source string) (offset int64, ok bool) {
	offset, ok = s.v.Txns[deltalog.SourceTxn(source)]
	return offset, ok
}

// Close lets vacuum remove the version's files. A second call does nothing.
func (s *Snapshot) Close() {
	if !s.closed.Swap(true) {
		s.table.versions.Unpin(s.v)
	}
}

func (s *Snapshot) checkOpen() error {
	if s.closed.Load() {
		return errSnapshotClosed
	}
	return context.Cause(s.table.closed)
}

// Description is what the log says of a version.
type Description struct {
	ID            string           `json:"id"`
	Format        int              `json:"format"` // 1 or 2; see [Table.Upgrade]
	Version       int64            `json:"version"`
	OldestVersion int64            `json:"oldest_version"`          // that could be read, as of Version
	OldestCommit  int64            `json:"oldest_commit,omitempty"` // that History has, as of Version
	Definition    Definition       `json:"definition"`
	Horizon       string           `json:"horizon,omitempty"` // as text
	Sources       map[string]int64 `json:"sources"`
	Rows          int64            `json:"rows"`
	Size          int64            `json:"size"` // of the segments
	Segments      []SegmentInfo    `json:"segments"`
}

// SegmentInfo describes one segment of a version.
type SegmentInfo struct {
	Name       string `json:"name"` // in the table's store
	Size       int64  `json:"size"`
	Rows       int64  `json:"rows"` // hidden ones included
	Hidden     int64  `json:"hidden"`
	Tombstones int64  `json:"tombstones"`
	// Tablet is zero in a table with neither partitions nor buckets.
	Tablet flush.Tablet `json:"tablet,omitzero"`
}

// Describe returns the definition, the offsets and the segments. It reads nothing.
func (s *Snapshot) Describe() Description {
	v := s.v
	d := Description{
		ID: v.Metadata.ID, Format: int(v.Format()), Version: v.Number(), OldestVersion: v.OldestVersion(),
		OldestCommit: v.LogStart(), Definition: exportDefinition(v.Def),
		Horizon: v.Def.FormatHorizon(v.Horizon), Sources: v.Sources(), Rows: s.Rows(), Segments: make([]SegmentInfo, 0, v.SegmentCount()),
	}
	for f := range v.Segments() {
		d.Size += f.Size
		d.Segments = append(d.Segments, SegmentInfo{Name: f.Path, Size: f.Size, Rows: f.Rows, Hidden: f.Hidden(), Tombstones: f.Tombstones, Tablet: f.Tablet})
	}
	return d
}
