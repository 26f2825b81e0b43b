package repair

import (
	"bytes"
	"context"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// rows is a segment with the rows that are known to be hidden in it.
type rows struct {
	*deltalog.File
	hidden segment.RowSet
	damage error // of its vector, if hidden may lack some
}

func (r *rows) hide(numbers []uint32) { r.hidden = r.hidden.Union(segment.NewRowSet(numbers...)) }

func (r *rows) mayShareKeys(other *rows) bool {
	return r.Path != other.Path && r.Tablet == other.Tablet && bytes.Compare(r.MinKey, other.MaxKey) <= 0 && bytes.Compare(other.MinKey, r.MaxKey) <= 0
}

// readHidden reads the vector of r. Damage is no error, but is noted in r.
func (e *examiner) readHidden(ctx context.Context, r *rows) (err error) {
	r.hidden, err = (&versions.Segment{File: r.File}).HiddenRows(ctx, e.log)
	if versions.IsDamage(err) {
		r.damage = err
		return nil
	}
	return err
}

func (e *examiner) withReader(ctx context.Context, name string, use func(*segment.Reader) error) error {
	r, err := e.cache.Open(ctx, name)
	if err != nil {
		return err
	}
	defer r.Close()
	return use(r)
}

// keys tells which rows must be hidden, from the rule that a key has one live row. A file that
// is damaged tells what it can, and is no error.
type keys struct {
	*examiner
	schema *block.Schema
}

// keysOf returns the keys of one version, whose columns may since have been renamed or widened.
func (e *examiner) keysOf(version *deltalog.State) (keys, error) {
	v, err := versions.Decode(version, e.Head)
	if err != nil {
		return keys{}, err
	}
	return keys{e, v.Def.Schema}, nil
}

func ignoreDamage(err error) error {
	if versions.IsDamage(err) {
		return nil
	}
	return err
}

// A repeat is a key that is in two segments.
type repeat struct{ mine, theirs segment.Hit }

func isRow(h segment.Hit) bool { return !h.Tombstone }

func isTombstone(h segment.Hit) bool { return h.Tombstone }

// repeats returns the keys that are live in mine, and have an entry of a wanted kind in theirs.
func (k keys) repeats(ctx context.Context, mine, theirs *rows, wanted func(segment.Hit) bool) (found []repeat, err error) {
	if !mine.mayShareKeys(theirs) {
		return nil, nil
	}
	opts := segment.ScanOptions{Columns: k.schema.KeyNames(), Deleted: mine.hidden, FromKey: theirs.MinKey}
	err = k.withReader(ctx, mine.Path, func(r *segment.Reader) error {
		for b, err := range r.Scan(ctx, opts) {
			if err != nil {
				return err
			}
			encoded, err := k.schema.EncodeKeys(b.View())
			b.Release()
			if err != nil || bytes.Compare(encoded[0], theirs.MaxKey) > 0 {
				return err
			}
			theirHits, err := k.lookup(ctx, theirs, encoded, wanted)
			if err != nil {
				return err
			}
			shared := make([][]byte, len(theirHits))
			for i, hit := range theirHits {
				shared[i] = encoded[hit.Key]
			}
			myHits, err := k.lookup(ctx, mine, shared, isRow)
			if err != nil {
				return err
			}
			for _, hit := range myHits {
				found = append(found, repeat{hit, theirHits[hit.Key]})
			}
		}
		return nil
	})
	return found, ignoreDamage(err)
}

// lookup returns the live entries of a wanted kind for these keys, which ascend.
func (k keys) lookup(ctx context.Context, in *rows, encoded [][]byte, wanted func(segment.Hit) bool) (hits []segment.Hit, err error) {
	err = k.withReader(ctx, in.Path, func(r *segment.Reader) error {
		hits, err = r.Lookup(ctx, segment.NewKeySet(encoded), in.hidden)
		return err
	})
	return slices.DeleteFunc(hits, func(h segment.Hit) bool { return !wanted(h) }), err
}

// hideLiveElsewhere hides the rows of r whose key is live in a segment with a sound vector.
func (k keys) hideLiveElsewhere(ctx context.Context, r *rows, certain []*rows) error {
	for _, other := range certain {
		found, err := k.repeats(ctx, r, other, isRow)
		if err != nil {
			return err
		}
		numbers := make([]uint32, len(found))
		for i, hits := range found {
			numbers[i] = hits.mine.Row
		}
		r.hide(numbers)
	}
	return nil
}

// hideDeleted hides the rows of r whose key has a tombstone with a greater sequence value in one of
// others. An equal one proves nothing, since the row may have come after it. No vector hides a
// tombstone, so those of others need not be sound.
func (k keys) hideDeleted(ctx context.Context, r *rows, others []*rows) error {
	for _, other := range others {
		if other.Tombstones == 0 {
			continue
		}
		found, err := k.repeats(ctx, r, other, isTombstone)
		if err != nil {
			return err
		}
		var numbers []uint32
		for _, hits := range found {
			if column.Compare(hits.mine.Sequence, hits.theirs.Sequence) < 0 {
				numbers = append(numbers, hits.mine.Row)
			}
		}
		r.hide(numbers)
	}
	return nil
}

// hideAllBut hides the rows of a merge's output whose key is live in none of its inputs.
func (k keys) hideAllBut(ctx context.Context, output *rows, inputs []*rows) error {
	// A damaged file would seem to lack keys, and rows would be hidden that are live.
	for _, r := range append([]*rows{output}, inputs...) {
		if _, err := versions.VerifyFile(ctx, k.store, r.Path); err != nil {
			return ignoreDamage(err)
		}
	}
	live := &rows{File: output.File}
	if err := k.hideLiveElsewhere(ctx, live, inputs); err != nil {
		return err
	}
	output.hidden = output.hidden.Union(span{0, uint32(output.Rows)}.rows().Without(live.hidden))
	return nil
}

// hideRepeats leaves each key one live row among segments that are in the order of their loads:
// that with the greatest sequence value, and of those the last. It returns how often it took the last.
func (k keys) hideRepeats(ctx context.Context, byAge []*rows) (ties int, err error) {
	for i, newer := range byAge {
		for _, older := range byAge[:i] {
			// Two segments with sound vectors from one version have no key in common.
			if newer.Order != unplaced && newer.damage == nil && older.damage == nil {
				continue
			}
			found, err := k.repeats(ctx, newer, older, isRow)
			if err != nil {
				return 0, err
			}
			var stale, replaced []uint32
			for _, hits := range found {
				order := column.Compare(hits.mine.Sequence, hits.theirs.Sequence)
				if order == 0 {
					ties++
				}
				if order < 0 {
					stale = append(stale, hits.mine.Row)
				} else {
					replaced = append(replaced, hits.theirs.Row)
				}
			}
			newer.hide(stale)
			older.hide(replaced)
		}
	}
	return ties, nil
}

// hideChanged hides the rows of r whose key has a record of a wanted kind in these change files.
func (k keys) hideChanged(ctx context.Context, r *rows, changeFiles []string, wanted func(binlog.Op) bool) error {
	for _, name := range changeFiles {
		if err := ignoreDamage(k.hideChangedIn(ctx, r, name, wanted)); err != nil {
			return err
		}
	}
	return nil
}

func (k keys) hideChangedIn(ctx context.Context, r *rows, changeFile string, wanted func(binlog.Op) bool) error {
	changes, err := binlog.OpenWith(ctx, k.store, binlog.File{Name: changeFile}, binlog.SegmentOptions{Cache: k.cache})
	if err != nil {
		return err
	}
	defer changes.Close()
	keyColumns, err := changes.Schema().Project(k.schema.KeyNames()...)
	if err != nil {
		return err
	}
	for b, err := range changes.Scan(ctx, binlog.ScanOptions{Schema: keyColumns}) {
		if err != nil {
			return err
		}
		all, err := k.schema.EncodeKeys(b.Block.View())
		b.Block.Release()
		if err != nil {
			return err
		}
		var encoded [][]byte
		for i, key := range all {
			if wanted(b.Ops[i]) {
				encoded = append(encoded, key)
			}
		}
		// The two images of an update have one key.
		hits, err := k.lookup(ctx, r, slices.CompactFunc(encoded, bytes.Equal), isRow)
		if err != nil {
			return err
		}
		numbers := make([]uint32, len(hits))
		for i, hit := range hits {
			numbers[i] = hit.Row
		}
		r.hide(numbers)
	}
	return nil
}
