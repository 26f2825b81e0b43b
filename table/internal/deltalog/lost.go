package deltalog

import (
	"errors"
	"fmt"
	"slices"
)

// ErrLost means that a repair has given up what was asked for.
var ErrLost = errors.New("lost to damage")

// The operations that the log itself must tell apart, besides those of prepared loads.
const (
	OperationCompact = "compact"
	OperationAlter   = "alter"
	OperationDelete  = "delete"
	OperationRepair  = "repair"
)

// Evidence is what a repair had to go by when it wrote a commit in the place of a lost one.
type Evidence string

const (
	// FromCheckpoint means that the version's rows are exactly what they were.
	FromCheckpoint Evidence = "checkpoint"
	// FromFiles means that they were worked out from the table's files and the later commits.
	FromFiles Evidence = "files"
	// FromNothing means that the commit only fills the place, and the version is lost.
	FromNothing Evidence = "nothing"
)

const lostPrefix = "cowseg:lost:"

// LostTxn returns the application id that marks a file, or a vector's Place, as given up.
func LostTxn(name string) string { return lostPrefix + name }

// Place names a vector that is in a file, apart from the others there.
func (v *Vector) Place() string { return fmt.Sprintf("%s@%d", v.File(), v.Offset) }

// Lost reports whether a repair up to s has given up a file, or a vector's Place.
func (s *State) Lost(name string) bool {
	_, lost := s.Txns[LostTxn(name)]
	return lost
}

// LostVector is Lost for the vector of f, if it has one.
func (s *State) LostVector(f *File) bool { return f.Vector != nil && s.Lost(f.Vector.Place()) }

// LostRows reports whether f has live rows that can no longer be told, as of s.
func (s *State) LostRows(f *File) bool {
	return f.LiveRows() > 0 && (s.Lost(f.Path) || s.LostVector(f))
}

// LostVersion reports whether the repairs up to s have left an earlier state without some of its rows.
func (s *State) LostVersion(earlier *State) bool {
	for f := range earlier.Files.All() {
		if s.LostRows(f) {
			return true
		}
	}
	return earlier.Head.Rebuilt == FromNothing
}

// LostChanges reports whether the binlog lacks records of c, as of s.
func (s *State) LostChanges(c *Commit) bool {
	return c.Unlogged() || slices.ContainsFunc(c.Changes, s.LostRecords)
}

// LostRecords reports whether a change file can no longer be read, as of s.
func (s *State) LostRecords(f ChangeFile) bool {
	return s.Lost(f.Path) || f.Vector != nil && s.Lost(f.Vector.Place())
}

// Unlogged reports whether a repair wrote the commit, and rows may have changed with no record of it.
func (i Info) Unlogged() bool {
	if i.Rebuilt != "" {
		// A stand-in has the operation repair unless the lost commit is known to have been no load.
		mayHaveLoaded := i.Version > 0 && i.Operation == OperationRepair && i.Rebuilt != FromCheckpoint
		return mayHaveLoaded || i.Counts.Changed() > 0
	}
	return i.Operation == OperationRepair && i.Counts.Changed() > 0
}
