// Package repair finds what is damaged in a table, rebuilds what the other files allow, and
// works out what must be given up.
//
// [Examine] writes nothing. What it rebuilds lies in an overlay, through which each later step
// reads the table:
//
//	commits.go   a stand-in for each lost commit, so that the log replays again (standin.go)
//	survey.go    every file of the versions that are kept
//	vectors.go   lost deletion vectors, from the keys of the other files (keys.go)
//	repeats.go   keys that all this has left with two rows
//	salvage.go   the rows of a damaged segment that still pass their checksums
//
// Package table then writes the overlay out, and commits the rest of the [Plan].
package repair

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// DamagedFile has the fields of table.DamagedFile.
type DamagedFile struct{ Name, Problem, Outcome string }

// LostRows has the fields of table.LostRows.
type LostRows struct {
	Segment                 string
	FirstRow, LastRow, Rows int64
	FromKey, ToKey          string
}

// A Plan is what a repair will do. table.RepairResult documents the fields that it shares.
type Plan struct {
	Head         *versions.Version // the newest version, once the log is mended
	GivenUp      []string          // files, and places of vectors
	Replacements []*Replacement

	Damaged                            []DamagedFile
	LostRows                           []LostRows
	Revived, LostTombstones            int64
	LostVersions, LostChanges, Aborted []int64

	store      *overlay
	standIns   int
	inexact    bool // a stand-in may differ from the commit that it replaces
	unfinished bool // the log ends in the hole of an interrupted backup
}

// A Replacement is a live segment that cannot stay as it is.
type Replacement struct {
	Old    *deltalog.File
	Hidden segment.RowSet
	// Rewritten means that Salvaged takes its place. Otherwise it only gets Hidden as its vector.
	Rewritten bool
	Salvaged  []Salvaged

	readable        []span
	keepsTombstones bool
}

// Salvaged is a segment that holds a part of a damaged one.
type Salvaged struct {
	deltalog.File
	Statistics []segment.ColumnStatistics
}

// Changed returns the rows that the repair's commit brings back and takes away.
func (p *Plan) Changed() deltalog.Counts {
	counts := deltalog.Counts{Inserted: p.Revived}
	for _, lost := range p.LostRows {
		counts.Deleted += lost.Rows
	}
	for _, r := range p.Replacements {
		counts.Deleted += max(0, int64(r.Hidden.Len())-r.Old.Hidden())
	}
	return counts
}

// NeedsFence reports whether an empty commit must follow Head before WriteRebuilt is called.
//
// A handle that read a commit while it was sound could add one that does not fit the stand-in, and
// the log would never replay again. But a handle that meets a repair's commit reads the log anew,
// which fails until the stand-ins are there.
func (p *Plan) NeedsFence() bool {
	// No handle commits after a newest commit that has left no trace, nor in the hole of a backup.
	closed := p.Head.Head.Rebuilt == deltalog.FromNothing || p.unfinished
	return p.inexact && !closed
}

// NeedsCommit reports whether a commit must follow WriteRebuilt. After a stand-in, one tells the
// handles that are open to read the log anew, unless a fence has.
func (p *Plan) NeedsCommit() bool {
	return len(p.GivenUp)+len(p.Replacements) > 0 || p.standIns > 0 && !p.NeedsFence()
}

// CheckOn fails if the commits after Head have made the plan wrong for a later version.
func (p *Plan) CheckOn(v *versions.Version) error {
	added := slices.DeleteFunc(slices.Collect(v.Files.All()), func(f *deltalog.File) bool { return p.Head.Files.Find(f.Path) != nil })
	for _, r := range p.Replacements {
		// A handle that still knew a lost vector may have loaded a key again whose old row is coming back.
		revives := r.Old.Vector != nil && slices.Contains(p.GivenUp, r.Old.Vector.Place())
		overlaps := func(f *deltalog.File) bool { return (&rows{File: f}).mayShareKeys(&rows{File: r.Old}) }
		s := v.Segment(r.Old.Path)
		if s == nil || s.Hidden() != r.Old.Hidden() || revives && slices.ContainsFunc(added, overlaps) {
			return fmt.Errorf("the keys of %s were written to during the repair: run it again", r.Old.Path)
		}
	}
	return nil
}

// WriteRebuilt writes the files that were rebuilt to the table's store.
func (p *Plan) WriteRebuilt(ctx context.Context) error { return p.store.writeOut(ctx) }

// examiner is the state of one look at a table.
type examiner struct {
	*Plan
	log   *deltalog.Log  // over the overlay
	cache *segment.Cache // likewise
	now   time.Time
	start int64 // of the log
}

// Examine reads the table in store, and returns what a repair must do.
func Examine(ctx context.Context, store storage.Store, now time.Time, logger *slog.Logger) (*Plan, error) {
	for {
		over := newOverlay(store)
		e := &examiner{Plan: &Plan{store: over}, log: deltalog.New(over, logger), cache: segment.NewCache(over, 0), now: now}
		startBefore, err := e.log.Start(ctx)
		if err == nil {
			err = e.examine(ctx)
		}
		_ = e.cache.Close() // it only read
		if deltalog.MayBeTrimmed(err) || len(e.Damaged) > 0 {
			// A commit that a vacuum has removed meanwhile is no damage.
			start, err := deltalog.New(store, logger).Start(ctx)
			if err != nil {
				return nil, err
			}
			if start > startBefore {
				continue
			}
		}
		if err != nil || len(e.Damaged) == 0 {
			return e.Plan, err
		}

		// Nor is another file that a vacuum, or the end of a prepared load, has removed.
		newest, err := e.log.Refresh(ctx, e.Head.State)
		if err != nil {
			return nil, err
		}
		settled := slices.ContainsFunc(e.Head.Pending, func(p deltalog.Prepared) bool {
			return slices.Contains(e.Aborted, p.ID) && !slices.Contains(newest.Pending, p)
		})
		if newest.OldestVersion() == e.Head.OldestVersion() && !settled {
			return e.Plan, nil
		}
	}
}

func (e *examiner) examine(ctx context.Context) error {
	head, err := e.mendCommits(ctx)
	if err != nil {
		return err
	}
	e.Head, err = versions.Decode(head, nil)
	if err != nil {
		return err
	}
	if err := e.mendDerived(ctx); err != nil {
		return err
	}
	return e.survey(ctx)
}

func (e *examiner) noteDamage(name string, problem error, outcome string) {
	e.Damaged = append(e.Damaged, DamagedFile{Name: name, Problem: describe(problem), Outcome: outcome})
}
