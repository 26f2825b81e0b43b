package repair

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// rebuildRows works out what the commit did to the segments that the sequel does not name: which
// of them it removed, and which of their rows it hid.
func (in *standIn) rebuildRows(ctx context.Context, addedLater map[string]*deltalog.File) error {
	var old, own, certain []*rows // each by age
	for f := range in.before.Files.All() {
		if !in.known[f.Path] {
			old = append(old, &rows{File: f})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(in.files)) {
		if in.known[path] {
			certain = append(certain, &rows{File: in.files[path]})
		} else if in.before.Files.Find(path) == nil {
			own = append(own, &rows{File: in.files[path]})
		}
	}
	// A segment that was left alone since has no live key in common with any later one either.
	for _, f := range addedLater {
		certain = append(certain, &rows{File: f})
	}
	for _, r := range slices.Concat(old, certain) {
		if err := in.readHidden(ctx, r); err != nil {
			return err
		}
	}
	certain = slices.DeleteFunc(certain, func(r *rows) bool { return r.damage != nil })

	if err := in.takeOutRemoved(ctx, old, own, addedLater); err != nil {
		return err
	}
	if in.Operation == deltalog.OperationAlter {
		return in.hideAsInSources(ctx)
	}
	all := slices.Concat(old, own, certain)
	doubtful := slices.DeleteFunc(slices.Concat(old, own), func(r *rows) bool { return in.files[r.Path] == nil || r.damage != nil })
	var changes []string
	for _, name := range in.own {
		if strings.HasPrefix(name, deltalog.ChangeDir) {
			changes = append(changes, name)
		}
	}
	if len(in.def.Schema.Key()) == 0 {
		if len(changes) == 0 && len(in.own) > 0 { // it only appended, or merged
			return nil
		}
		if err := in.hideEqualRows(ctx, doubtful, changes); err != nil {
			return err
		}
		return in.writeVectors(ctx, doubtful)
	}
	if in.Operation == deltalog.OperationCompact {
		// A merge takes no key from a segment that stays.
		certain = append(certain, slices.DeleteFunc(slices.Clone(doubtful), func(r *rows) bool { return slices.Contains(own, r) })...)
		doubtful = own
	}
	k := keys{in.examiner, in.def.Schema}
	for _, r := range doubtful {
		if err := k.hideChanged(ctx, r, changes, func(op binlog.Op) bool { return op == binlog.Delete }); err != nil {
			return err
		}
		if err := k.hideDeleted(ctx, r, all); err != nil {
			return err
		}
		if err := k.hideLiveElsewhere(ctx, r, certain); err != nil {
			return err
		}
	}
	// A load's memtables are written at once, so the names of its files only suggest their order.
	var err error
	in.guessed, err = k.hideRepeats(ctx, own)
	if err != nil {
		return err
	}
	if _, err := k.hideRepeats(ctx, doubtful); err != nil {
		return err
	}
	return in.writeVectors(ctx, doubtful)
}

// vacuumed reports whether a later vacuum has expired the commit's changes and the version before it.
func (in *standIn) vacuumed() bool {
	return slices.ContainsFunc(in.later, func(c *deltalog.Commit) bool { return c.Txns[deltalog.TxnOldestVersion] >= in.Version })
}

// takeOutRemoved takes the old segments that the commit removed out of in.files.
func (in *standIn) takeOutRemoved(ctx context.Context, old, own []*rows, addedLater map[string]*deltalog.File) error {
	// A later commit can take the place only of a segment that has left. And a vacuum removes only such a one.
	placesTaken := map[int64]bool{}
	for _, f := range addedLater {
		placesTaken[f.Order] = true
	}
	vacuumed := in.vacuumed()
	for _, r := range old {
		missing, err := in.isMissing(ctx, r.Path)
		if err != nil {
			return err
		}
		if placesTaken[r.Order] || missing && vacuumed {
			delete(in.files, r.Path)
		}
	}
	// With a key, a merge that is taken for a load replaces each row by itself. Without one it
	// would double them, so if there is no binlog to tell the two apart, the rows must.
	keyed := len(in.def.Schema.Key()) > 0
	undecided := !keyed && in.def.Binlog == binlog.Off && len(in.own) > 0 && in.Operation != deltalog.OperationAlter
	if in.Operation != deltalog.OperationCompact && !undecided {
		return nil
	}

	var outputs []*rows
	for _, name := range in.own {
		if f := in.files[name]; f != nil {
			outputs = append(outputs, &rows{File: f})
		}
	}
	// What was committed after the merge began is none of its inputs.
	start, _ := deltalog.StartTime(in.own[0])
	candidates := slices.DeleteFunc(slices.Clone(old), func(r *rows) bool { return r.Created > start })
	if keyed {
		return in.takeOutInterleaved(ctx, candidates, outputs, own)
	}
	for _, output := range outputs {
		inputs, err := in.concatenatedInto(ctx, output, candidates)
		if err != nil {
			return err
		}
		// A lone segment is rewritten only for its hidden rows.
		if len(inputs) == 0 || undecided && len(inputs) == 1 && inputs[0].Hidden() == 0 {
			if undecided {
				continue
			}
			return errors.New("it was a compaction, and its inputs cannot be told")
		}
		output.Order = inputs[0].Order
		for _, input := range inputs {
			delete(in.files, input.Path)
		}
		candidates = slices.DeleteFunc(candidates, func(r *rows) bool { return slices.Contains(inputs, r) })
	}
	return nil
}

// takeOutInterleaved finds the inputs of merges with a key: the segments whose live keys are all in an output.
func (in *standIn) takeOutInterleaved(ctx context.Context, candidates, outputs, own []*rows) error {
	k := keys{in.examiner, in.def.Schema}
	var inputs []*rows
	allRead := true
	for _, r := range candidates {
		missing, err := in.isMissing(ctx, r.Path)
		if err != nil {
			return err
		}
		if missing || r.damage != nil {
			allRead = false
			continue
		}
		rest := &rows{File: r.File, hidden: r.hidden}
		if err := k.hideLiveElsewhere(ctx, rest, outputs); err != nil {
			return err
		}
		// A segment of tombstones alone does no harm if it stays.
		if int64(rest.hidden.Len()) == r.Rows && (r.LiveRows() > 0 || r.Tombstones == 0) {
			inputs = append(inputs, r)
			delete(in.files, r.Path)
		}
	}
	for _, r := range own {
		if allRead {
			if err := k.hideAllBut(ctx, r, inputs); err != nil {
				return err
			}
		}
	}
	return nil
}

// concatenatedInto returns the inputs of a merge without a key: the neighbours that begin with
// the output's first row, and have as many rows.
func (in *standIn) concatenatedInto(ctx context.Context, output *rows, candidates []*rows) ([]*rows, error) {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(r *rows) bool { return r.Tablet != output.Tablet })
	want, err := in.firstLiveRow(ctx, output)
	if err != nil {
		return nil, err
	}
	for i, first := range candidates {
		end := i
		left := output.Rows
		for ; left > 0 && end < len(candidates); end++ {
			left -= candidates[end].LiveRows()
		}
		if left != 0 {
			continue
		}
		got, err := in.firstLiveRow(ctx, first)
		vacuumed := versions.IsDamage(err) && in.files[first.Path] == nil
		if err := ignoreDamage(err); err != nil {
			return nil, err
		}
		if vacuumed || slices.EqualFunc(got, want, column.Value.Equal) {
			return slices.Clone(candidates[i:end]), nil
		}
	}
	return nil, nil
}

func (in *standIn) firstLiveRow(ctx context.Context, of *rows) (row []column.Value, err error) {
	err = in.withReader(ctx, of.Path, func(r *segment.Reader) error {
		for b, err := range r.Scan(ctx, segment.ScanOptions{Schema: in.def.Schema, Deleted: of.hidden, BatchRows: 1}) {
			if err == nil {
				row = b.View().Row(0)
				b.Release()
			}
			return err
		}
		return nil
	})
	return row, err
}

// wasCompaction reports whether the commit's own files show that it merged segments. A load has
// change files, or segments that serve as such, unless the binlog is off or it wrote no row.
func (in *standIn) wasCompaction(ctx context.Context) (bool, error) {
	hasRows := false
	for _, name := range in.own {
		r, err := binlog.Open(ctx, in.store, binlog.File{Name: name})
		if err == nil {
			return false, r.Close()
		}
		if !versions.IsDamage(err) {
			return false, err
		}
		hasRows = hasRows || in.files[name] != nil && in.files[name].Rows > 0
	}
	return hasRows && in.def.Binlog != binlog.Off, nil
}

// writeVectors gives a new vector to each segment that has more rows hidden than the log says.
func (in *standIn) writeVectors(ctx context.Context, segments []*rows) error {
	vectors := deltalog.NewVectorSet(in.format, in.Timestamp)
	for _, r := range segments {
		if int64(r.hidden.Len()) == r.Hidden() {
			continue
		}
		bitmap, err := r.hidden.MarshalBinary()
		if err != nil {
			return err
		}
		f := *r.File
		f.Vector, err = vectors.Add(bitmap, int64(r.hidden.Len()))
		if err != nil {
			return err
		}
		in.files[f.Path] = &f
	}
	return in.log.WriteVectors(ctx, vectors)
}
