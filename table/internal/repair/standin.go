package repair

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// A standIn is a commit that takes the place of a lost one.
//
// Much of a commit can be told from its sequel. The next commit has its ID, and its files carry
// that ID in their names. The first later commit to remove a segment says which vector that had.
// A checkpoint tells of all the segments that were left alone; without one, their vectors are
// worked out from keys (standin_rows.go).
type standIn struct {
	*examiner
	deltalog.Commit
	before *deltalog.State
	later  []*deltalog.Commit // the sound commits that follow, up to end or the next lost one
	end    *deltalog.State    // a checkpoint of the last of them, or nil
	sequel bool               // later and end were read for this commit

	format deltalog.Format
	def    versions.Definition
	own    []string                  // the data and change files that the lost commit wrote
	files  map[string]*deltalog.File // the live segments after it, by path
	known  map[string]bool           // those of them whose vector the sequel tells
	copyOf map[string]string         // if it was an alter: the paths of its copies, by those of their sources

	guessed int // rows that lost to another of the same load by the names of their files alone
}

// readSequel reads what follows the commit.
func (in *standIn) readSequel(ctx context.Context, last int64, checkpoints []int64) error {
	in.sequel = true
	return in.readFrom(ctx, in.before.Head.Version+1, last, checkpoints)
}

// borrowDefinition reads the sequel of a stretch of lost commits that begins the log, for its first.
func (in *standIn) borrowDefinition(ctx context.Context, lost, last int64, checkpoints []int64) error {
	return in.readFrom(ctx, lost-1, last, checkpoints)
}

func (in *standIn) readFrom(ctx context.Context, version, last int64, checkpoints []int64) error {
	for {
		if slices.Contains(checkpoints, version) {
			end, err := in.log.ReadCheckpointAlone(ctx, version)
			if err != nil {
				return err
			}
			if end != nil && (len(in.later) == 0 || in.later[len(in.later)-1].ID == end.Head.ID) {
				in.end = end
				return nil
			}
		}
		if version == last {
			return nil
		}
		version++
		c, err := in.log.Read(ctx, version)
		if versions.IsDamage(err) {
			return nil
		} else if err != nil {
			return err
		}
		in.later = append(in.later, c)
	}
}

// write rebuilds the commit, puts it in the overlay, and returns the state after it.
func (in *standIn) write(ctx context.Context) (*deltalog.State, error) {
	if err := in.identify(ctx); err != nil {
		return nil, err
	}
	if err := in.define(ctx); err != nil {
		return nil, err
	}
	if in.sequel {
		in.takeTxns()
		if err := in.rebuildFiles(ctx); err != nil {
			return nil, err
		}
	}
	after, err := in.before.Apply(&in.Commit)
	if err != nil {
		return nil, err
	}
	return after, in.log.Replace(ctx, &in.Commit, in.format)
}

// outcome says what became of the commit, and what was forgotten with it.
func (in *standIn) outcome() string {
	if in.Rebuilt == deltalog.FromNothing {
		return "its version is lost, with whatever it changed"
	}
	exact := in.Rebuilt == deltalog.FromCheckpoint
	clauses := []string{"its rows were rebuilt from the other files"}
	if exact {
		clauses = []string{"its rows were rebuilt exactly, from a checkpoint"}
	}
	add := func(holds bool, clause string) {
		if holds {
			clauses = append(clauses, clause)
		}
	}
	mayHaveLoaded := in.Version > 0 && in.Operation == deltalog.OperationRepair
	mayHaveHidden := mayHaveLoaded && !exact && (len(in.def.Schema.Key()) > 0 || in.format != deltalog.Format1)
	add(mayHaveLoaded && in.Label == "", "if it had a label, that is forgotten: a resend would be applied twice")
	add(mayHaveLoaded && !exact, "if it had an offset, that is forgotten: a resend would be applied twice")
	add(mayHaveHidden && (in.def.Binlog == binlog.Off || in.vacuumed()), "rows that it deleted may be back, as no change file records them")
	add(mayHaveHidden && in.format != deltalog.Format1, "if it dropped whole segments, those may be back")
	add(mayHaveHidden && in.format != deltalog.Format1 && in.def.Schema.Sequence() >= 0,
		"if it was a replace or a restore, a key whose sequence value it lowered may be as it was before")
	add(in.guessed > 0, fmt.Sprintf("up to %d keys that it wrote twice may have the earlier row", in.guessed))
	add(in.Version > 0 && !exact, "if it changed a setting, that is forgotten")
	add(in.Version == 0 && !exact, "the table has a new identity, and the default label retention")
	return strings.Join(clauses, "; ")
}

// identify fills in the commit's Info, but for its counts, and finds its own files.
func (in *standIn) identify(ctx context.Context) error {
	previous := in.before.Head
	in.Info = deltalog.Info{Parent: previous.ID, Version: previous.Version + 1, Operation: deltalog.OperationRepair, Rebuilt: deltalog.FromFiles}
	seeming, err := in.log.SetAside(ctx, in.Version)
	if err != nil {
		return err
	}
	vouched := in.sequel && (len(in.later) > 0 || in.end != nil)
	switch {
	case vouched && len(in.later) > 0:
		in.ID = in.later[0].Parent
	case vouched:
		in.ID = in.end.Head.ID
	case in.sequel:
		in.ID = seeming // files of that name bear it out, if there are any
	}
	if in.sequel {
		if err := in.findOwnFiles(ctx); err != nil {
			return err
		}
	}

	// Its time lies between those of its neighbours.
	in.Timestamp = previous.Timestamp
	in.Clock = previous.Clock
	if id, err := uuid.Parse(in.ID); err == nil {
		start, _ := deltalog.StartTime(deltalog.FileName(deltalog.DataDir, id, 0))
		in.Timestamp = max(in.Timestamp, start)
	}
	if len(in.later) > 0 {
		in.Timestamp = min(in.Timestamp, in.later[0].Timestamp)
	}

	switch {
	case vouched && in.end != nil:
		in.Rebuilt = deltalog.FromCheckpoint
	case !vouched && len(in.own) == 0:
		// With a new ID, whoever has read the lost commit learns that it was rolled back.
		in.Rebuilt = deltalog.FromNothing
		in.ID = deltalog.NewID(in.Timestamp).String()
	}
	label, err := in.log.IndexedLabel(ctx, in.Version)
	if in.Rebuilt != deltalog.FromNothing && !label.Uncommitted {
		in.Label = cmp.Or(in.Label, label.Name)
		in.Timestamp = cmp.Or(label.Timestamp, in.Timestamp)
	}
	return err
}

// findOwnFiles lists the files that the commit wrote. It also tells whether the commit prepared a
// load or settled one, whose files have another ID.
func (in *standIn) findOwnFiles(ctx context.Context) error {
	var all []string
	for _, dir := range []string{deltalog.DataDir, deltalog.ChangeDir, deltalog.SpillDir} {
		for info, err := range in.store.List(ctx, dir, "") {
			if err != nil {
				return err
			}
			if _, ours := deltalog.StartTime(info.Name); ours {
				all = append(all, info.Name)
			}
		}
	}
	named := func(name string) bool { return in.ID != "" && strings.HasPrefix(path.Base(name), in.ID) }

	// The prepared loads that the sequel knows of were pending after the commit.
	var pending []deltalog.Prepared
	for _, c := range in.later {
		pending = append(pending, c.Prepared)
	}
	if in.end != nil {
		pending = append(pending, in.end.Pending...)
	}
	if i := slices.IndexFunc(pending, func(p deltalog.Prepared) bool { return named(p.Token) }); i >= 0 {
		in.Operation = deltalog.OperationPrepare
		in.Prepared = pending[i]
		return nil
	}
	// Only a prepared load keeps its scratch files. Its rows were never published.
	if slices.ContainsFunc(all, func(name string) bool { return named(name) && strings.HasPrefix(name, deltalog.SpillDir) }) {
		return nil
	}

	// Whoever settles a load removes its token, and after an abort its other files too.
	for _, p := range in.before.Pending {
		outlived := len(in.later) > 0 && in.later[len(in.later)-1].Timestamp >= p.Deadline
		hasFiles := slices.ContainsFunc(all, p.Owns)
		if slices.Contains(pending, p) || slices.Contains(all, p.Token) || outlived && !hasFiles {
			continue
		}
		in.Prepared = p
		if hasFiles {
			in.Label = p.Label
		} else {
			in.Operation = deltalog.OperationAbort
		}
	}
	for _, name := range all {
		if (named(name) || in.Prepared.Owns(name)) && !strings.HasPrefix(name, deltalog.SpillDir) {
			in.own = append(in.own, name)
		}
	}
	return nil
}

// takeTxns takes the offsets and marks that a checkpoint has and no other commit explains.
func (in *standIn) takeTxns() {
	if in.end == nil {
		return
	}
	in.Txns = maps.Clone(in.end.Txns)
	maps.DeleteFunc(in.Txns, func(id string, value int64) bool {
		earlier, had := in.before.Txns[id]
		return had && earlier == value || slices.ContainsFunc(in.later, func(c *deltalog.Commit) bool {
			_, sets := c.Txns[id]
			return sets
		})
	})
}
