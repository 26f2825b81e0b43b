package deltalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
)

// Commit is the content of one commit file.
type Commit struct {
	Info
	Protocol *Protocol // nil unless it changes
	Metadata *Metadata // nil unless it changes
	// Removed and Added both name a file whose deletion vector changes.
	Removed []Removal
	Added   []*File
	Changes []ChangeFile
	// Txns are source offsets and vacuum's marks, by application id.
	Txns map[string]int64
}

// Info is what a commit says about itself. It is the file's first line, so it
// can be had without decoding the actions.
type Info struct {
	// ID tells whose commit this is after a lost reply. Parent, the ID of the
	// version before, tells one table's log from another's.
	ID        string `json:"txnId"`
	Parent    string `json:"cowsegParent,omitempty"`
	Version   int64  `json:"cowsegVersion"`
	Timestamp int64  `json:"timestamp"`             // Unix milliseconds; never falls
	Clock     int64  `json:"cowsegClock,omitempty"` // its writer's time, if that is far behind Timestamp
	Operation string `json:"operation"`
	Label     string `json:"cowsegLabel,omitempty"`
	Source    string `json:"cowsegSource,omitempty"`
	Offset    int64  `json:"cowsegOffset,omitempty"`
	Counts    Counts `json:"cowsegCounts,omitzero"`
	// Prepared is the load that this commit prepares, commits or aborts, if any.
	Prepared Prepared `json:"cowsegPrepared,omitzero"`
	// Restored is the version whose rows a restore has brought back.
	Restored int64 `json:"cowsegRestored,omitempty"`
	// Rebuilt is set if a repair wrote this commit in the place of one that was lost.
	Rebuilt Evidence `json:"cowsegRebuilt,omitempty"`
}

// Counts are the rows that a load was given and what came of them.
type Counts struct {
	Rows     int64 `json:"rows"`
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	Stale    int64 `json:"stale"`

	Unchanged int64 `json:"unchanged,omitempty"`
}

// Changed returns the number of keys that the commit changed.
func (c Counts) Changed() int64 { return c.Inserted + c.Updated + c.Deleted }

// File is a segment with its deletion vector. It is immutable.
type File struct {
	Path    string
	Size    int64
	Created int64 // Unix milliseconds
	// Order places the file among the live ones, which gives a table without
	// a key its row order. No two live files share a value.
	Order            int64
	Rows, Tombstones int64
	MinKey, MaxKey   []byte
	Tablet           flush.Tablet // zero in a table without partitions and buckets
	Vector           *Vector      // nil if no row is hidden
	// Statistics is the JSON of the columns' bounds and NULL counts, as package filestats
	// writes it. The log passes it on unparsed. It is empty in format 1, and without rows.
	Statistics string
}

// Hidden returns the number of rows that the deletion vector hides.
func (f *File) Hidden() int64 {
	if f.Vector == nil {
		return 0
	}
	return f.Vector.Cardinality
}

// LiveRows returns the number of rows that are not hidden.
func (f *File) LiveRows() int64 { return f.Rows - f.Hidden() }

// EmptiedBy reports whether nothing of f would count with these rows hidden. A tombstone always counts.
func (f *File) EmptiedBy(hidden segment.RowSet) bool {
	return f.Tombstones == 0 && int64(hidden.Len()) == f.Rows
}

// Removal returns the action that takes f out of the table.
func (f *File) Removal() Removal { return Removal{Path: f.Path, Size: f.Size, Vector: f.Vector} }

// Removal names a file that leaves the table, with the vector that it had.
type Removal struct {
	Path   string
	Size   int64
	Vector *Vector
}

// The application ids of vacuum's marks.
const (
	TxnOldestVersion = "cowseg:oldest-version"
	TxnOrphanCutoff  = "cowseg:orphan-cutoff"
	TxnLogStart      = "cowseg:log-start"
)

// TxnLastRestore is the application id that holds the version of the latest restore.
const TxnLastRestore = "cowseg:last-restore"

const (
	labelPrefix  = "label:"
	sourcePrefix = "source:"
)

// SourceTxn returns the application id that holds a source's offset.
func SourceTxn(source string) string { return sourcePrefix + source }

const commitStart = `{"commitInfo":{"cowsegChecksum":"`

// commitInfo is the action in a commit's first line. The protocol lets it hold
// anything, so it is where cowseg keeps what other engines are not to act on.
type commitInfo struct {
	Info
	Changes []ChangeFile `json:"cowsegChanges,omitempty"` // in format 2
}

// Encode returns the bytes of the commit file, in the format that the table has after c.
func (c *Commit) Encode(format Format) ([]byte, error) {
	first := commitInfo{Info: c.Info}
	if format == Format2 {
		first.Changes = c.Changes
	}
	info, err := json.Marshal(first)
	if err != nil {
		return nil, err
	}
	// The checksum comes first, where a reader finds it without parsing. The fields of
	// info follow it, without their opening brace.
	var buf bytes.Buffer
	buf.WriteString(commitStart + blankChecksum + `","engineInfo":"cowseg",`)
	buf.Write(info[1:])
	buf.WriteString("}\n")

	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false) // '<', '>' and '&' are digits of Z85
	for _, a := range c.actions() {
		if err := enc.Encode(a); err != nil {
			return nil, err
		}
	}
	seal(buf.Bytes(), len(commitStart))
	return buf.Bytes(), nil
}

func (c *Commit) actions() []action {
	var out []action
	if c.Protocol != nil {
		out = append(out, action{Protocol: c.Protocol})
	}
	if c.Metadata != nil {
		out = append(out, action{Metadata: c.Metadata})
	}
	if c.Label != "" {
		out = append(out, action{Txn: &txnAction{AppID: labelPrefix + c.Label, Version: c.Version, LastUpdated: c.Timestamp}})
	}
	out = appendTxns(out, c.Txns)
	// A reader of the change feed falls back on the file actions of a commit
	// without cdc actions, unless they say that no data changed.
	dataChange := c.Counts.Changed() > 0
	for _, r := range c.Removed {
		out = append(out, action{Remove: &removeAction{
			Path: r.Path, DeletionTimestamp: c.Timestamp, DataChange: dataChange,
			ExtendedFileMetadata: true, PartitionValues: noPartitions, Size: r.Size, DeletionVector: r.Vector,
		}})
	}
	for _, f := range c.Added {
		out = append(out, action{Add: newAddAction(f, dataChange)})
	}
	for _, f := range c.cdcFiles(c.Changes) {
		out = append(out, action{CDC: newCDCAction(f)})
	}
	return out
}

func appendTxns(out []action, txns map[string]int64) []action {
	for _, id := range slices.Sorted(maps.Keys(txns)) {
		out = append(out, action{Txn: &txnAction{AppID: id, Version: txns[id]}})
	}
	return out
}

// decodeInfo checks the whole of a commit file, decodes its first line and
// returns the others.
func decodeInfo(data []byte, version int64) (commitInfo, []byte, error) {
	if !bytes.HasPrefix(data, []byte(commitStart)) {
		return commitInfo{}, nil, errors.New("it is damaged or was not written by cowseg")
	}
	if err := checkSeal(data, len(commitStart)); err != nil {
		return commitInfo{}, nil, err
	}
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	var line struct {
		Info commitInfo `json:"commitInfo"`
	}
	if err := json.Unmarshal(first, &line); err != nil {
		return commitInfo{}, nil, err
	}
	if line.Info.Version != version {
		return commitInfo{}, nil, fmt.Errorf("it holds version %d", line.Info.Version)
	}
	return line.Info, rest, nil
}

func decodeCommit(data []byte, version int64) (*Commit, error) {
	info, rest, err := decodeInfo(data, version)
	if err != nil {
		return nil, err
	}
	c := &Commit{Info: info.Info}
	for line := range bytes.Lines(rest) {
		var a action
		if err := json.Unmarshal(line, &a); err != nil {
			return nil, err
		}
		if err := c.take(a); err != nil {
			return nil, err
		}
	}
	if len(info.Changes) > 0 {
		if err := c.adoptChanges(info.Changes); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// take adds a decoded action to c. As the protocol asks, it ignores those
// that it does not know.
func (c *Commit) take(a action) error {
	switch {
	case a.Protocol != nil:
		c.Protocol = a.Protocol
	case a.Metadata != nil:
		c.Metadata = a.Metadata
	case a.Txn != nil && !strings.HasPrefix(a.Txn.AppID, labelPrefix):
		if c.Txns == nil {
			c.Txns = map[string]int64{}
		}
		c.Txns[a.Txn.AppID] = a.Txn.Version
	case a.Remove != nil:
		c.Removed = append(c.Removed, Removal{Path: a.Remove.Path, Size: a.Remove.Size, Vector: a.Remove.DeletionVector})
	case a.Add != nil:
		f, err := a.Add.file()
		if err != nil {
			return fmt.Errorf("add %s: %w", a.Add.Path, err)
		}
		c.Added = append(c.Added, f)
	case a.CDC != nil:
		f, err := a.CDC.file()
		if err != nil {
			return fmt.Errorf("cdc %s: %w", a.CDC.Path, err)
		}
		c.Changes = append(c.Changes, f)
	}
	return nil
}
