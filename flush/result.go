package flush

import (
	"errors"

	"github.com/cowseg/cowseg/segment"
)

// The errors that a caller acts on. A bad row is a [*column.ValueError], and a
// write that can never fit the budget a [*column.LimitError].
var (
	// ErrClosed is the cause of a load that was closed, or whose pool was, with no
	// earlier cause.
	ErrClosed = errors.New("the load was closed")
	// ErrFinished refuses a write that comes after Finish began.
	ErrFinished = errors.New("the load is finished and takes no more rows")
	// ErrNewKey means that a load with UpdateOnly would insert a key.
	ErrNewKey = errors.New("the key is not in the table, and the load may only update")
	// ErrIncomplete means that a partial update makes a new row, and has no value
	// for a NOT NULL column without a default.
	ErrIncomplete = errors.New("a new row needs a value")
	// ErrConflict means that the load cannot be carried over to a History, and has
	// to be sent again.
	ErrConflict = errors.New("the table changed in a way that the load cannot follow")
)

// Result is what a commit must record. It is plain data, and survives
// encoding/json. The files that it names are durable.
type Result struct {
	// Segments are to be added to the table. Without a key, they are in arrival order.
	Segments []Segment `json:"segments"`
	// Changes hold one net record for each key that the load changed, each key in
	// one file.
	Changes []Change `json:"changes"`
	// Bitmaps has the whole new delete bitmap of each segment of the History in which the
	// load hides a row.
	Bitmaps map[string]segment.RowSet `json:"bitmaps"`

	// Rows counts the rows that were given, and Stale those of them that lost to a
	// greater sequence value. The others count keys, by their net change.
	Rows     int64 `json:"rows"`
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	Stale    int64 `json:"stale"`

	// SegmentCopied and ChangeCopied are the bytes that each writer copied to
	// normalise NaNs and NULLs. A page in both files counts for the one that
	// encoded it.
	SegmentCopied int64 `json:"segment_copied"`
	ChangeCopied  int64 `json:"change_copied"`
}

// Segment describes a data file.
type Segment struct {
	Name       string `json:"name"`
	Size       int64  `json:"size"`
	Rows       int64  `json:"rows"` // hidden ones included
	Tombstones int64  `json:"tombstones"`
	// MinKey and MaxKey are encoded, and bound rows and tombstones.
	MinKey []byte `json:"min_key"`
	MaxKey []byte `json:"max_key"`
	// Deleted is the rows that are hidden.
	Deleted segment.RowSet `json:"deleted"`
}

// Change describes a change file.
type Change struct {
	Name    string `json:"name"`
	Size    int64  `json:"size"`
	Records int64  `json:"records"` // an update with a before image is two
	// MinKey and MaxKey are encoded, and no record's key lies outside of them.
	MinKey []byte `json:"min_key"`
	MaxKey []byte `json:"max_key"`
}
