package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// surveyor reads the files of the versions that are kept.
type surveyor struct {
	*examiner
	damage  map[string]error // for each segment and change file that was read; nil if it is sound
	vectors map[string]*rows // those that are damaged, by their Place
	givenUp map[string]bool
}

func (e *examiner) survey(ctx context.Context) error {
	s := &surveyor{examiner: e, damage: map[string]error{}, vectors: map[string]*rows{}, givenUp: map[string]bool{}}
	var before *deltalog.State
	err := s.replayKept(ctx, func(c *deltalog.Commit, after *deltalog.State) error {
		defer func() { before = after }()
		for _, f := range c.Added {
			if err := s.checkFile(ctx, f.Path, func() error { return s.verifySegment(ctx, f) }); err != nil {
				return err
			}
		}
		for _, f := range c.Changes {
			if f.Dropped {
				continue // it was checked as a segment of the version before
			}
			if err := s.checkFile(ctx, f.Path, func() error { return s.verifyChanges(ctx, f) }); err != nil {
				return err
			}
		}
		return s.checkVectors(ctx, c, before, after)
	})
	if err != nil {
		return err
	}

	// Vectors come first, since a segment is salvaged without its hidden rows.
	if err := s.settleVectors(ctx); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.damage)) {
		if err := s.settleFile(ctx, name); err != nil {
			return err
		}
	}
	if err := s.checkPrepared(ctx); err != nil {
		return err
	}
	if len(s.Replacements) == 0 {
		if err := s.checkRepeats(ctx); err != nil {
			return err
		}
	}
	if len(s.GivenUp)+s.standIns == 0 {
		return nil
	}
	return s.listLosses(ctx)
}

func (s *surveyor) replayKept(ctx context.Context, visit func(*deltalog.Commit, *deltalog.State) error) error {
	return s.log.Replay(ctx, s.Head.OldestVersion(), s.Head.Number(), visit)
}

func (s *surveyor) giveUp(name string) {
	s.givenUp[name] = true
	s.GivenUp = append(s.GivenUp, name)
}

// checkFile verifies a file once, unless an earlier repair has given it up.
func (s *surveyor) checkFile(ctx context.Context, name string, verify func() error) error {
	if _, done := s.damage[name]; done || s.Head.Lost(name) {
		return ctx.Err()
	}
	// The bytes may have been damaged only on their way here.
	err := verify()
	if versions.IsDamage(err) {
		err = verify()
	}
	s.damage[name] = err
	return ignoreDamage(err)
}

func (s *surveyor) verifySegment(ctx context.Context, f *deltalog.File) error {
	info, err := versions.VerifyFile(ctx, s.store, f.Path)
	if err != nil {
		return err
	}
	return versions.MatchLog(f, info)
}

func (s *surveyor) verifyChanges(ctx context.Context, f deltalog.ChangeFile) error {
	if _, err := versions.VerifyFile(ctx, s.store, f.Path); err != nil {
		return err
	}
	r, err := binlog.Open(ctx, s.store, binlog.File{Name: f.Path, Size: f.Size, Records: f.Records})
	if err != nil {
		return err
	}
	defer r.Close()
	for _, name := range r.Segments() {
		if s.damage[name] != nil || s.Head.Lost(name) {
			return deltalog.Corruption(f.Path, "some of its images lie in %s", name)
		}
	}
	return nil
}

// settleFile gives up a file if it is damaged, and salvages it if it is a live segment.
func (s *surveyor) settleFile(ctx context.Context, name string) error {
	if s.damage[name] == nil {
		return nil
	}
	s.giveUp(name)
	f := s.Head.Files.Find(name)
	if f == nil {
		s.noteDamage(name, s.damage[name], "it was given up; the newest version does not need it")
		return nil
	}
	known, err := s.hiddenOf(ctx, f)
	if err != nil {
		return err
	}
	s.Replacements = slices.DeleteFunc(s.Replacements, func(r *Replacement) bool { return r.Old.Path == name })
	r := &Replacement{Old: f, Hidden: known.hidden, Rewritten: true}
	s.Replacements = append(s.Replacements, r)
	lost, err := s.assess(ctx, r)
	live := f.Rows - int64(known.hidden.Len())
	s.noteDamage(name, s.damage[name], fmt.Sprintf("%d of its %d live rows were kept", live-lost, live))
	return err
}

// checkPrepared finds the prepared loads whose files would fail their commit.
func (s *surveyor) checkPrepared(ctx context.Context) error {
	for _, p := range s.Head.PendingAt(s.now.UnixMilli()) {
		_, err := flush.VerifyToken(ctx, s.store, p.Token)
		if versions.IsDamage(err) {
			s.Aborted = append(s.Aborted, p.ID)
			s.noteDamage(p.Token, errors.New(err.Error()), fmt.Sprintf("the prepared load %d, of %d rows, was aborted", p.ID, p.Rows))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// listLosses lists the versions and the changes that this repair gives up.
func (s *surveyor) listLosses(ctx context.Context) error {
	// This state has the repair's marks and no others.
	marks := deltalog.Empty()
	marks.Txns = map[string]int64{}
	for _, name := range s.GivenUp {
		marks.Txns[deltalog.LostTxn(name)] = 0
	}
	lostSegments := map[string]bool{} // of the version being visited
	return s.replayKept(ctx, func(c *deltalog.Commit, _ *deltalog.State) error {
		for _, r := range c.Removed {
			delete(lostSegments, r.Path)
		}
		for _, f := range c.Added {
			if marks.LostRows(f) {
				lostSegments[f.Path] = true
			}
		}
		_, rebuiltNow := s.store.exists[deltalog.CommitName(c.Version)]
		if len(lostSegments) > 0 || rebuiltNow && c.Rebuilt == deltalog.FromNothing {
			s.LostVersions = append(s.LostVersions, c.Version)
		}
		if c.Version > s.Head.OldestVersion() && marks.LostChanges(c) && (rebuiltNow || !c.Unlogged()) {
			s.LostChanges = append(s.LostChanges, c.Version)
		}
		return nil
	})
}
