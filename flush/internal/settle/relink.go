package settle

import (
	"bytes"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/resolve"
)

// In a linked binlog a record holds no values. So a key whose row is right keeps it, whatever
// has happened to the old row: its record is dropped from its run's change file, and a new one
// goes into a file of links that the repair writes.
//
// Every repair judges such a key again, so it writes all those files anew.

// maxRelinkedKeys bounds the links in memory, at some 6 MB.
const maxRelinkedKeys = 128 << 10

// relinks are the new records that a repair is gathering.
type relinks struct {
	keys           int
	minKey, maxKey []byte
	after, before  halfOfLinks
}

type halfOfLinks struct {
	ops   []binlog.Op
	links []binlog.Link
}

func (h *halfOfLinks) add(op binlog.Op, row resolve.RowID) {
	h.ops = append(h.ops, op)
	h.links = append(h.links, binlog.Link(row))
}

// hasRightRecord reports whether the change file of an entry's run still has a record for it,
// and that is the one that want needs.
func (r *repair) hasRightRecord(e *entry, want *resolve.Intent) bool {
	unlinked := r.state.Revisions[e.run].Unlinked.Contains(e.place.Intent)
	return !unlinked && e.intent.Effect == want.Effect && e.intent.Old == want.Old
}

// relink gives the key of v a new record, which points to its keeper's row.
func (r *repair) relink(v *verdict) error {
	keeper := v.keeper
	source := r.state.Runs[keeper.run]
	rev := &r.state.Revisions[keeper.run]
	rev.Unlinked.Add(keeper.place.Intent)
	rev.dropRecords(source, r.Env.Rules, keeper)

	effect := v.intent.Effect
	if effect == resolve.Unchanged {
		return nil
	}
	l := &r.relinks
	if effect.WritesRow() {
		l.after.add(effect.AfterOp(), resolve.RowID{Segment: source.SegmentName, Row: keeper.place.After})
	}
	if effect.HidesRow() {
		l.before.add(effect.BeforeOp(), v.intent.Old)
	}
	if l.keys == 0 {
		l.minKey = bytes.Clone(v.key)
	}
	l.maxKey = append(l.maxKey[:0], v.key...)
	l.keys++
	if l.keys == maxRelinkedKeys {
		return r.writeRelinks()
	}
	return nil
}

// writeRelinks writes the records that were gathered, if any, as one more file of the state.
func (r *repair) writeRelinks() error {
	l := r.relinks
	r.relinks = relinks{}
	if l.keys == 0 {
		return nil
	}
	name := r.Env.Files.NextName(loadfiles.Change)
	change, err := r.Env.WriteChangeFile(r.Task, name, func(file *binlog.Writer) error {
		if err := file.WriteLinks(l.after.ops, l.after.links); err != nil {
			return err
		}
		return file.WriteLinks(l.before.ops, l.before.links)
	})
	if err != nil {
		return err
	}
	change.MinKey, change.MaxKey = l.minKey, l.maxKey
	r.state.Relinks = append(r.state.Relinks, change)
	r.Env.Meter.Add(meter.WrittenBytes, change.Size)
	return nil
}
