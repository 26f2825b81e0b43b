package feed

import (
	"cmp"
	"context"
	"fmt"

	"github.com/cowseg/cowseg/table/internal/versions"
)

// seek checks p against the table as it is now, and puts the feed there.
func (f *Feed) seek(ctx context.Context, p Position) error {
	unborn := f.versions.Unborn()
	v, err := f.refresh(ctx)
	if err != nil {
		return err
	}
	if p.table != "" && p.table != v.Metadata.ID {
		return foreignPosition(fmt.Sprintf("the position is another table's, or this one was deleted and made anew (its id is %s, not %s)", v.Metadata.ID, p.table))
	}
	if err := f.opts.check(v.Def); err != nil {
		return err
	}
	// Behind a shard's position lie only that shard's records, so any other reader would lose some.
	if p.shard.isPart() && p.shard != f.opts.Shard {
		return fmt.Errorf("%w: it was taken in shard %v, and only that shard can go on from there", ErrPosition, p.shard)
	}
	if f.opts.Shard.isPart() {
		p.shard = f.opts.Shard
	}
	f.opts.NamedIn = cmp.Or(f.opts.NamedIn, v.Def.Schema)
	if err := f.fit(v); err != nil {
		return err
	}
	f.last = p.until()
	if f.last == versions.Latest && !f.opts.Follow {
		f.last = v.Number()
	}
	p, err = f.resolve(p, v)
	if err != nil {
		return err
	}
	// An unborn table may yet take the id of another handle's, so no position is tied to it.
	if !unborn {
		p.table = v.Metadata.ID
		if p.reach() == v.Number() {
			err = checkAnchor(p, v.Head.ID)
			p.anchor = anchorOf(v.Head.ID)
		}
	}
	f.at = p
	return err
}

// resolve replaces "the oldest" and "the latest" in p by versions, and fails unless
// the feed can read on from there in the table at v.
func (f *Feed) resolve(p Position, v *versions.Version) (Position, error) {
	newest := v.Number()
	if p.until() >= 0 {
		newest = min(newest, p.until())
	}
	switch {
	case p.stage == atOldest:
		p.stage = atVersion
		p.since = min(v.OldestVersion(), newest)
	case p.stage == inSnapshot && p.since == versions.Latest:
		p.since = newest
	}
	switch {
	case p.since < 0 || p.until() < versions.Latest:
		return p, fmt.Errorf("%w: a version cannot be negative", ErrPosition)
	case p.since > v.Number():
		return p, versions.InFuture(p.since, v.Number())
	case p.reach() > v.Number():
		return p, versions.InFuture(p.reach(), v.Number())
	case f.last > v.Number() && !f.opts.Follow:
		return p, versions.InFuture(f.last, v.Number())
	case f.last != versions.Latest && f.last < p.reach():
		return p, fmt.Errorf("%w: the range ends at version %d, but the position has reached version %d", ErrPosition, f.last, p.reach())
	case p.since < v.OldestVersion():
		return p, errChangesExpired(p, v)
	case p.Partial() && p.stage != inSnapshot && p.stage != f.stage(v):
		mode := map[stage]Mode{inDetail: Detail, inInserts: AppendOnly, inNet: MinDelta}[p.stage]
		return p, fmt.Errorf("%w: it was taken part of the way through version %d in mode %v, and only that mode can go on from there", ErrPosition, p.reach(), mode)
	}
	return p, nil
}
