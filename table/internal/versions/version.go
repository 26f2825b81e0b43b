// Package versions holds a table's versions as one handle sees them: each
// commit's state decoded, which version is the newest, which are pinned, and how
// their segments are read. Loads, snapshots, the scanner and verify all start here.
package versions

import (
	"errors"
	"fmt"

	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// Latest stands for the newest version wherever a range of versions ends.
const Latest = -1

// Package table exports these errors, and says what they mean.
var (
	ErrExists       = errors.New("a table already exists here")
	ErrExpired      = deltalog.ErrExpired
	ErrNeedsUpgrade = errors.New("needs format 2")
	ErrFuture       = errors.New("no such version yet")
)

// Expired returns the ErrExpired of a version that is below the oldest one kept.
func Expired(version, oldest int64) error {
	return fmt.Errorf("version %d has %w: vacuum has kept the versions from %d on", version, ErrExpired, oldest)
}

// InFuture returns the ErrFuture of a version that is above the newest one.
func InFuture(version, newest int64) error {
	return fmt.Errorf("version %d: %w: the newest is %d", version, ErrFuture, newest)
}

// NeedsUpgrade returns the ErrNeedsUpgrade of what, which is the subject of a sentence.
func NeedsUpgrade(what string) error {
	return fmt.Errorf("%s %w, and the table is in format 1: run `cowseg upgrade` on it, or call Table.Upgrade", what, ErrNeedsUpgrade)
}

// Version is the table at one commit: the log's state, decoded. It is immutable.
type Version struct {
	*deltalog.State
	Def     Definition
	Horizon column.Value // NULL if none was set
	index   index        // a segment for each of State.Files
}

// Decode returns the version of state. It shares the definition and the segments
// that have not changed since an earlier version, which may be nil.
func Decode(state *deltalog.State, earlier *Version) (*Version, error) {
	v := &Version{State: state}
	if earlier != nil && earlier.Metadata == state.Metadata {
		v.Def = earlier.Def
		v.Horizon = earlier.Horizon
	} else {
		var err error
		v.Def, v.Horizon, err = decodeDefinition(state.Metadata.Configuration)
		if err != nil {
			return nil, &deltalog.CorruptionError{File: deltalog.CommitName(state.Head.Version), Err: err}
		}
	}

	if earlier == nil || earlier.SegmentCount() == 0 {
		v.index = newIndex(state.Files)
	} else {
		v.index = earlier.index.changed(earlier.Files.Diff(state.Files))
	}
	return v, nil
}

// Number returns the version's number.
func (v *Version) Number() int64 { return v.Head.Version }

// Keyed reports whether the table has a key.
func (v *Version) Keyed() bool { return len(v.Def.Schema.Key()) > 0 }

// RequireFormat2 returns an ErrNeedsUpgrade unless v is in format 2. what names the
// thing that needs it, as the subject of a sentence.
func (v *Version) RequireFormat2(what string) error {
	if v.Format() == deltalog.Format1 {
		return NeedsUpgrade(what)
	}
	return nil
}
