package feed

import (
	"math"

	"github.com/cowseg/cowseg/binlog"
)

// Position is the inside of a table.Position, whose comment says what it means.
// It is an immutable value that works with ==.
type Position struct {
	stage stage
	table string // the table's id; empty if the position fits any
	shard Shard  // whose records alone are behind; zero if those of all shards are
	since int64  // the last version that is wholly behind, or the snapshot's
	end   int64  // the last version to read, plus one, so that the zero value has no end
	// anchor is the checksum of the id of commit reach(), or 0 if that is unknown.
	// It exposes a log that has the table's id but other commits, such as one that
	// was restored from a backup and then written to.
	anchor uint32

	file    int          // of the commit's change files, or of the snapshot's segments
	place   binlog.Place // in that file; in a segment, After counts the live rows read
	through int64        // the last version of the range being netted
	key     string       // the last key that was netted, encoded in the types of version through
}

// stage is what a position is in the middle of. Its values are stored in tokens.
type stage uint8

const (
	atOldest   stage = iota
	atVersion        // between two commits
	inDetail         // in commit since+1
	inInserts        // in commit since+1, counting only its after images
	inNet            // in the net changes of (since, through]
	inSnapshot       // in the rows of version since
)

// Since returns the position just after a version.
func Since(version int64) Position { return Position{stage: atVersion, since: version} }

// FromSnapshot returns the position before the rows of a version, which may be versions.Latest.
func FromSnapshot(version int64) Position { return Position{stage: inSnapshot, since: version} }

// Until returns p with the last version to read, which may be versions.Latest.
func (p Position) Until(version int64) Position {
	p.end = min(version, math.MaxInt64-1) + 1
	return p
}

// Version returns the last version whose changes are all behind p, or the
// version of the snapshot that p is in.
func (p Position) Version() int64 { return p.since }

// Partial reports whether p is inside a commit, a snapshot or a netted range.
func (p Position) Partial() bool { return p.stage > atVersion }

func (p Position) until() int64 { return p.end - 1 }

// reach returns the newest version that anything behind p came from.
func (p Position) reach() int64 {
	switch p.stage {
	case inDetail, inInserts:
		return p.since + 1
	case inNet:
		return p.through
	}
	return p.since
}

// moved returns a position of p's table, shard and range, at the start of a stage.
func (p Position) moved(s stage, since int64, commitID string) Position {
	return Position{stage: s, table: p.table, shard: p.shard, since: since, end: p.end, anchor: anchorOf(commitID)}
}

// within returns p at a place in one of its files.
func (p Position) within(file int, place binlog.Place) Position {
	p.file = file
	p.place = place
	return p
}

func anchorOf(commitID string) uint32 {
	if commitID == "" {
		return 0
	}
	return checksum([]byte(commitID))
}
