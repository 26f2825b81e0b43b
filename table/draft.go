package table

import (
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/filestats"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// draft is a commit for the version after base.
type draft struct {
	deltalog.Commit
	base    *versions.Version
	schema  *block.Schema                     // of the table after the commit
	format  deltalog.Format                   // of the table after the commit
	vectors *deltalog.VectorSet               // to be written just before the commit
	early   *earlyVectors                     // already written; nil if there are none
	hidden  map[*deltalog.File]segment.RowSet // of the added files

	encoded []byte            // set by finish
	result  *versions.Version // set by finish
}

func newDraft(base *versions.Version, format deltalog.Format, tx *transaction, now int64) *draft {
	d := &draft{
		base: base, schema: base.Def.Schema, format: format, vectors: deltalog.NewVectorSet(format, tx.start), early: tx.early,
		hidden: map[*deltalog.File]segment.RowSet{},
	}
	d.Info = deltalog.Info{
		ID: tx.id.String(), Parent: base.Head.ID, Version: base.Number() + 1, Operation: string(tx.operation),
	}
	d.SetTime(base.Head, tx.start, now)
	return d
}

// define makes the draft store this definition and horizon.
func (d *draft) define(def versions.Definition, horizon column.Value) error {
	if def.Binlog == binlog.Linked && d.format == deltalog.Format1 {
		return versions.NeedsUpgrade("a linked binlog")
	}
	if def.Divided() && d.format == deltalog.Format1 {
		return versions.NeedsUpgrade("a table with partitions or buckets")
	}
	encoded, err := def.Encode(d.format, horizon)
	if err != nil {
		return err
	}
	d.Define(d.base.State, encoded)
	d.schema = def.Schema
	return nil
}

// setStatistics gives f the statistics of its columns, if the draft's format keeps them.
func (d *draft) setStatistics(f *deltalog.File, stats []segment.ColumnStatistics) (err error) {
	if d.format != deltalog.Format1 && f.Rows > 0 {
		// A column may have been dropped since the segment was written.
		dropped := func(s segment.ColumnStatistics) bool { return d.schema.Index(s.Column) < 0 }
		f.Statistics, err = filestats.Encode(d.schema, slices.DeleteFunc(slices.Clone(stats), dropped))
	}
	return err
}

// add adds f with these rows hidden.
func (d *draft) add(f deltalog.File, hidden segment.RowSet) error {
	f.Vector = nil
	if hidden.Len() > 0 {
		bitmap, err := hidden.MarshalBinary()
		if err != nil {
			return err
		}
		f.Vector = d.early.find(f.Path, bitmap)
		if f.Vector == nil {
			f.Vector, err = d.vectors.Add(bitmap, int64(hidden.Len()))
			if err != nil {
				return err
			}
		}
		d.hidden[&f] = hidden
	}
	d.Added = append(d.Added, &f)
	return nil
}

func (d *draft) remove(s *versions.Segment) { d.Removed = append(d.Removed, s.Removal()) }

// setHidden gives a live segment a new deletion vector. The log can say that only by
// removing the segment and adding it again. One that has nothing left is not added again.
func (d *draft) setHidden(s *versions.Segment, hidden segment.RowSet) error {
	d.remove(s)
	if s.EmptiedBy(hidden) {
		return nil
	}
	return d.add(*s.File, hidden)
}

// addChanges adds a load's change files, once the commit's segments are added and removed.
func (d *draft) addChanges(files []flush.Change, linked bool) error {
	// Other engines cannot follow links, so they are left to work out the changes from the
	// deletion vectors. And Trino reads the add actions of a commit that removes nothing as
	// inserts even if the commit has cdc actions, and so would give each record twice.
	// Nor can a cdc action show a dropped segment, and with any such action they would miss it.
	drops := slices.ContainsFunc(files, func(f flush.Change) bool { return f.Dropped != nil })
	cdc := d.format == deltalog.Format1 || !linked && !drops && !d.OnlyAppends()
	named := map[string]int64{}
	d.SegmentSizes(named)
	for _, f := range files {
		change := deltalog.ChangeFile{Path: f.Name, Size: f.Size, Records: f.Records, Tablet: f.Tablet, CDC: cdc}
		if f.Dropped != nil {
			s := d.base.Segment(f.Name)
			if s == nil || s.LiveRows() != f.Records {
				return fmt.Errorf("the commit drops %d rows of %s, which are not those that version %d holds", f.Records, f.Name, d.base.Number())
			}
			change.Dropped = true
			change.Vector = s.Vector
		}
		for _, name := range f.Segments {
			// The table can be in format 1 only if an older cowseg created it during the load.
			if err := d.base.RequireFormat2("a load that began before the table was created"); err != nil {
				return err
			}
			// Vacuum keeps a segment for a commit's changes only as part of the version
			// before or after that commit.
			if _, ok := named[name]; !ok {
				return fmt.Errorf("the change file %s depends on %s, which its commit neither adds nor removes", f.Name, name)
			}
			if cdc && name != f.Name {
				change.AfterImages = name
			}
		}
		d.Changes = append(d.Changes, change)
	}
	return nil
}

// finish encodes the draft and works out the version that it makes, so that
// nothing can fail once the commit has happened.
func (d *draft) finish() error {
	state, err := d.base.Apply(&d.Commit)
	if err != nil {
		return err
	}
	d.result, err = versions.Decode(state, d.base)
	if err != nil {
		return err
	}
	for f, hidden := range d.hidden {
		d.result.Segment(f.Path).RememberHidden(hidden)
	}
	d.encoded, err = d.Encode(d.format)
	return err
}
