package flush

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/flush/internal/settle"
	"github.com/cowseg/cowseg/segment"
)

// Result is what a commit must record. It is plain data, and survives
// encoding/json. The files that it names are durable.
type Result struct {
	// Segments are to be added to the table. They are in the order of their tablets, and
	// without a key those of one tablet are in arrival order.
	Segments []Segment `json:"segments"`
	// Changes hold one net record for each key that the load changed, each key in
	// one file.
	Changes []Change `json:"changes"`
	// Bitmaps has the whole new delete bitmap of each segment of the History in which the
	// load hides a row.
	Bitmaps map[string]segment.RowSet `json:"bitmaps"`
	// Kept has, in a load with [Options.Replace], the rows of the History that it leaves unchanged.
	Kept map[string]segment.RowSet `json:"kept,omitempty"`

	// Rows counts the rows that were given, and Stale those of them that lost to a
	// greater sequence value. The others count keys, by their net change.
	Rows     int64 `json:"rows"`
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
	Stale    int64 `json:"stale"`
	// Unchanged counts the keys that [Options.SkipUnchanged] left alone.
	Unchanged int64 `json:"unchanged"`

	// SegmentCopied and ChangeCopied are the bytes that each writer copied to
	// normalise NaNs and NULLs. A page in both files counts for the one that
	// encoded it.
	SegmentCopied int64 `json:"segment_copied"`
	ChangeCopied  int64 `json:"change_copied"`
}

// Segment describes a data file.
type Segment struct {
	Name       string `json:"name"`
	Tablet     Tablet `json:"tablet,omitzero"`
	Size       int64  `json:"size"`
	Rows       int64  `json:"rows"` // hidden ones included
	Tombstones int64  `json:"tombstones"`
	// MinKey and MaxKey are encoded, and bound rows and tombstones.
	MinKey []byte `json:"min_key"`
	MaxKey []byte `json:"max_key"`
	// Deleted is the rows that are hidden.
	Deleted segment.RowSet `json:"deleted"`
	// Statistics are those that the Statistics of [Options.Segment] ask for. They cover
	// hidden rows too. A History need not have them.
	Statistics []segment.ColumnStatistics `json:"statistics,omitempty"`
}

// Change describes a change file. With [Options.WriteOnce], it may be a segment of the same
// Result, which [binlog.Open] reads as one.
type Change struct {
	Name    string `json:"name"`
	Tablet  Tablet `json:"tablet,omitzero"`
	Size    int64  `json:"size"`
	Records int64  `json:"records"` // an update with a before image is two
	// MinKey and MaxKey are encoded, and no record's key lies outside of them.
	MinKey []byte `json:"min_key"`
	MaxKey []byte `json:"max_key"`
	// Segments names those that hold its images, and must be kept for as long as it is read,
	// even once compacted away. They are of this Result, or in a Linked binlog also of its
	// History. A Change that is a segment names itself.
	Segments []string `json:"segments,omitempty"`
	// Dropped is set only by [Pool.Delete], if the Change is a segment that loses all its rows.
	Dropped *binlog.Dropped `json:"dropped,omitempty"`
}

// File returns what package binlog needs to read the change file.
func (c Change) File() binlog.File {
	return binlog.File{Name: c.Name, Size: c.Size, Records: c.Records, Dropped: c.Dropped}
}

// clone returns a copy that the caller may change.
func (res Result) clone() Result {
	res.Segments = slices.Clone(res.Segments)
	res.Changes = slices.Clone(res.Changes)
	res.Bitmaps = maps.Clone(res.Bitmaps)
	res.Kept = maps.Clone(res.Kept)
	return res
}

// resultOf returns what a commit must record of a settlement.
func (w *Writer) resultOf(ctx context.Context, s *settlement) (Result, error) {
	res := filesOf(s.states)
	res.Rows = w.resumedRows + w.meter.Get(meter.Rows)
	for _, state := range s.states {
		res.Inserted += state.Tally.Keys[resolve.Inserted]
		res.Updated += state.Tally.Keys[resolve.Updated]
		res.Deleted += state.Tally.Keys[resolve.Deleted]
		res.Stale += state.Tally.Stale
		res.Unchanged += state.Tally.Same
	}
	if w.opts.Replace {
		res.Kept = keptBy(s.states)
	}
	var err error
	res.Bitmaps, err = bitmapsOf(ctx, s.states, s.version)
	return res, err
}

// filesOf returns the part of a Result that describes the files of these states.
func filesOf(states []*settle.State) Result {
	var res Result
	for _, state := range states {
		res.addFiles(state)
	}
	return res
}

func (res *Result) addFiles(state *settle.State) {
	tablet := Tablet(state.Tablet)
	for i, r := range state.Runs {
		if state.SegmentCounts(i) {
			res.Segments = append(res.Segments, Segment{
				Name:       r.SegmentName,
				Tablet:     tablet,
				Size:       r.Segment.Size,
				Rows:       r.Segment.Rows,
				Tombstones: r.Segment.Tombstones,
				MinKey:     r.Segment.MinKey,
				MaxKey:     r.Segment.MaxKey,
				Deleted:    state.Revisions[i].Hidden.RowSet(),
				Statistics: r.Segment.Statistics,
			})
		}
		res.SegmentCopied += r.SegmentCopied
		res.ChangeCopied += r.ChangeCopied
	}
	for _, c := range state.Changes() {
		res.Changes = append(res.Changes, Change{
			Name:     c.Name,
			Tablet:   tablet,
			Size:     c.Size,
			Records:  c.Records,
			MinKey:   c.MinKey,
			MaxKey:   c.MaxKey,
			Segments: c.Segments,
		})
	}
}

// keptBy returns the stored rows that states leave unchanged, by segment.
func keptBy(states []*settle.State) map[string]segment.RowSet {
	kept := make(map[string]segment.RowSet)
	for _, state := range states {
		for name, rows := range state.Tally.Kept {
			kept[name] = kept[name].Union(rows.RowSet())
		}
	}
	return kept
}

// bitmapsOf returns the whole new delete bitmap of each segment in which states hide a row.
func bitmapsOf(ctx context.Context, states []*settle.State, v *version) (map[string]segment.RowSet, error) {
	bitmaps := make(map[string]segment.RowSet)
	// This is the one read of the History outside a task, so it has its own guard.
	err := sched.Guard(func() error {
		for _, state := range states {
			history := v.historyOf(Tablet(state.Tablet))
			for name, rows := range state.Tally.Hidden {
				already, err := history.Deleted(ctx, name)
				if err != nil {
					return fmt.Errorf("reading the delete bitmap of %s: %w", name, err)
				}
				// Where the History knows no tablets, one of its segments may hold several.
				bitmaps[name] = already.Union(rows.RowSet()).Union(bitmaps[name])
			}
		}
		return nil
	})
	return bitmaps, err
}
