package repair

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// A lost vector is rebuilt from rows that are proved to be hidden. The log has their number, so
// it shows when all are found. The vector is then written back where it was, and nothing is lost.

// complete reports whether all the hidden rows are known.
func (r *rows) complete() bool { return r.damage == nil || int64(r.hidden.Len()) == r.Hidden() }

// hiddenOf returns what is known of the hidden rows of f.
func (s *surveyor) hiddenOf(ctx context.Context, f *deltalog.File) (*rows, error) {
	if f.Vector != nil && s.vectors[f.Vector.Place()] != nil {
		return s.vectors[f.Vector.Place()], nil
	}
	r := &rows{File: f}
	return r, s.readHidden(ctx, r)
}

// checkVectors reads the vectors that c adds, and rebuilds what it can of those that are damaged.
func (s *surveyor) checkVectors(ctx context.Context, c *deltalog.Commit, before, after *deltalog.State) error {
	var damaged []*rows
	for _, f := range c.Added {
		if f.Vector == nil || s.Head.LostVector(f) || s.vectors[f.Vector.Place()] != nil {
			continue
		}
		r := &rows{File: f}
		if err := s.readHidden(ctx, r); err != nil {
			return err
		}
		if r.damage == nil {
			continue
		}
		s.vectors[f.Vector.Place()] = r
		damaged = append(damaged, r)
		if err := s.proveFromCommit(ctx, r, c, before, after); err != nil {
			return err
		}
	}
	return s.proveFromVersion(ctx, damaged, after)
}

// proveFromCommit hides the rows that were hidden before c, and those that c's records show it
// to have hidden. before is nil for the oldest version.
func (s *surveyor) proveFromCommit(ctx context.Context, r *rows, c *deltalog.Commit, before, after *deltalog.State) error {
	if r.LiveRows() == 0 { // it stays only for its tombstones
		r.hidden = segment.FirstRows(uint32(r.Rows))
		return nil
	}
	if before == nil {
		return nil
	}
	previous := before.Files.Find(r.Path)
	if c.Operation == deltalog.OperationAlter {
		// A copy has the place of its source, and the same rows hidden.
		for _, removed := range c.Removed {
			if source := before.Files.Find(removed.Path); source.Order == r.Order {
				previous = source
			}
		}
	}
	if previous != nil {
		known, err := s.hiddenOf(ctx, previous)
		if err != nil {
			return err
		}
		r.hidden = known.hidden
	}
	var changes []string
	for _, f := range c.Changes {
		if f.Tablet == r.Tablet && !f.Dropped {
			changes = append(changes, f.Path)
		}
	}
	if !s.Head.Keyed() {
		if c.Operation != deltalog.OperationDelete {
			return nil
		}
		return s.hideEqualRows(ctx, []*rows{r}, changes)
	}
	k, err := s.keysOf(after)
	if err != nil {
		return err
	}
	if previous == nil && c.Operation == deltalog.OperationCompact {
		var inputs []*rows
		for _, removed := range c.Removed {
			input, err := s.hiddenOf(ctx, before.Files.Find(removed.Path))
			if err != nil {
				return err
			}
			inputs = append(inputs, input)
		}
		return k.hideAllBut(ctx, r, inputs)
	}
	// Any change hides an older row, but only a delete hides one of the commit's own.
	return k.hideChanged(ctx, r, changes, func(op binlog.Op) bool { return previous != nil || op == binlog.Delete })
}

// proveFromVersion hides the rows whose key is live, or was deleted later, in another segment of a version.
func (s *surveyor) proveFromVersion(ctx context.Context, damaged []*rows, version *deltalog.State) error {
	damaged = slices.DeleteFunc(slices.Clone(damaged), (*rows).complete)
	if len(damaged) == 0 || !s.Head.Keyed() {
		return nil
	}
	var all, certain []*rows
	for f := range version.Files.All() {
		r, err := s.hiddenOf(ctx, f)
		if err != nil {
			return err
		}
		all = append(all, r)
		if r.complete() {
			certain = append(certain, r)
		}
	}
	k, err := s.keysOf(version)
	if err != nil {
		return err
	}
	// A vector that is completed may complete an older one.
	slices.SortFunc(damaged, func(a, b *rows) int { return cmp.Compare(b.Order, a.Order) })
	for _, r := range damaged {
		if err := k.hideDeleted(ctx, r, all); err != nil {
			return err
		}
		if err := k.hideLiveElsewhere(ctx, r, certain); err != nil {
			return err
		}
		if r.complete() {
			certain = append(certain, r)
		}
	}
	return nil
}

// settleVectors writes back the vectors that are complete, and gives up the others. A live
// segment then keeps the rows that are not proved to be hidden, but no key twice.
func (s *surveyor) settleVectors(ctx context.Context) error {
	var live []*rows
	for f := range s.Head.Files.All() {
		if f.Vector != nil && s.vectors[f.Vector.Place()] != nil {
			live = append(live, s.vectors[f.Vector.Place()])
		}
	}
	// A key that was deleted may have been loaded again since, which proves its old row hidden.
	if err := s.proveFromVersion(ctx, live, s.Head.State); err != nil {
		return err
	}

	outcomes := map[string]string{}
	for _, place := range slices.Sorted(maps.Keys(s.vectors)) {
		r := s.vectors[place]
		restored, err := s.restore(ctx, r)
		if err != nil {
			return err
		}
		outcomes[place] = "the vector was rebuilt exactly"
		if !restored {
			outcomes[place] = "the vector was given up"
			s.giveUp(place)
		}
	}

	live = slices.DeleteFunc(live, func(r *rows) bool { return !s.givenUp[r.Vector.Place()] })
	if s.Head.Keyed() {
		if _, err := (keys{s.examiner, s.Head.Def.Schema}).hideRepeats(ctx, live); err != nil {
			return err
		}
	}
	for _, r := range live {
		revived := max(0, r.Hidden()-int64(r.hidden.Len()))
		s.Revived += revived
		s.Replacements = append(s.Replacements, &Replacement{Old: r.File, Hidden: r.hidden})
		outcomes[r.Vector.Place()] = fmt.Sprintf("it was the vector of %s; %d of the %d rows that it hid are back, as no other file tells them", r.Path, revived, r.Hidden())
	}
	for _, place := range slices.Sorted(maps.Keys(s.vectors)) {
		s.noteDamage(s.vectors[place].Vector.File(), s.vectors[place].damage, outcomes[place])
	}
	return nil
}

func (s *surveyor) restore(ctx context.Context, r *rows) (bool, error) {
	if !r.complete() {
		return false, nil
	}
	bitmap, err := r.hidden.MarshalBinary()
	if err != nil {
		return false, err
	}
	return s.log.RestoreVector(ctx, r.Vector, bitmap)
}
