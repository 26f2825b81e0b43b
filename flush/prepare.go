package flush

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/flush/internal/settle"
)

// Prepare finishes the load, if need be, and makes durable all that a Rebase needs. The token
// is the name of a [SpillFile] in the store. With it, [Pool.Resume] takes the load up again,
// in any process. Call [Writer.Keep] before the token can come to be recorded anywhere.
//
// A prepared load must be able to commit whatever commits before it. So one whose rows
// another version could refuse gets [ErrNotPreparable], and can still be committed as usual.
// Any other error fails the load.
//
// If the Result has Stale rows, the engine has a part too. It must Rebase before Prepare if the
// horizon has risen since the load began, and must not raise it while the load is prepared.
func (w *Writer) Prepare(ctx context.Context) (token string, err error) {
	if err := w.checkPreparable(); err != nil {
		return "", err
	}
	if _, err := w.Finish(ctx); err != nil {
		return "", err
	}
	// A write that was in flight may have been the first with a row.
	if err := w.checkPreparable(); err != nil {
		return "", err
	}
	err = w.alone(ctx, func(ctx context.Context) error {
		if err := w.settled.checkBarriers(); err != nil {
			return err
		}
		token, err = w.writeToken(ctx)
		if err != nil {
			return w.fail(err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

func (w *Writer) checkPreparable() error {
	if w.opts.UnchangedSince != nil {
		return fmt.Errorf("%w: it has UnchangedSince, so a commit of one of its keys would fail it", ErrNotPreparable)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hasWrites {
		return nil // a delete is never refused
	}
	if refusal := w.first.env.Rules.PossibleRefusal(w.inEveryWrite); refusal != nil {
		// The refusal has not happened, so errors.Is must not find it.
		return fmt.Errorf("%w: if a key were gone by its commit, it would fail: %s", ErrNotPreparable, refusal.Error())
	}
	return nil
}

// checkBarriers refuses a load with a barrier below the horizon. Such a load has a Result only
// while a stored row makes that delete stale, and a later commit could take the row away.
func (s *settlement) checkBarriers() error {
	atRisk := func(r *run.Run) bool { return r.LeastBarrier != nil && !s.env.Rules.BarrierHolds(r.LeastBarrier) }
	for _, state := range s.states {
		if slices.ContainsFunc(state.Runs, atRisk) {
			return fmt.Errorf("%w: the horizon rose past a delete that had already made a later row of the load stale", ErrNotPreparable)
		}
	}
	return nil
}

// writeToken stores the load. The caller holds settling.
func (w *Writer) writeToken(ctx context.Context) (string, error) {
	if err := w.spillAll(ctx); err != nil {
		return "", err
	}
	w.mu.Lock()
	peakCharge := w.peakCharge
	w.mu.Unlock()
	token := w.files.NextName(loadfiles.Spill)
	saved := settle.Saved{
		Schema:     w.opts.Schema,
		Columns:    w.opts.Columns,
		Binlog:     w.opts.Binlog,
		WriteOnce:  w.opts.WriteOnce,
		Divided:    w.first.divided,
		Rows:       w.settled.result.Rows,
		RepairRoom: peakCharge,
		Files:      w.files.Made(),
		Named:      w.files.Named(),
		Packed:     w.files.Packed(),
		States:     w.settled.states,

		Replace:       w.opts.Replace,
		SkipUnchanged: w.opts.SkipUnchanged,
		PartialRows:   w.opts.PartialRows,

		IgnoreSequence: w.opts.IgnoreSequence,
	}
	err := w.lane.Run(ctx, 0, func(t *sched.Task) error { return w.files.Write(t, token, saved.Encode) })
	if err != nil {
		return "", err
	}
	w.keeping.noteToken(append(saved.Files, token))
	return token, nil
}

// spillAll waits until all the scratch data of a finished load is in the store.
func (w *Writer) spillAll(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.startEviction()
	if err := w.waitUntil(ctx, func() bool { return w.evictions == 0 }); err != nil {
		return err
	}
	return w.Err()
}

var errResumed = errors.New("a resumed load has a Result only once it is rebased")

// Resume returns the load that [Writer.Prepare] gave token for. It is finished: [Writer.Rebase]
// gives the Result to commit. The caller must Close it, which leaves the load prepared unless
// [Writer.DropToken] was called.
//
// Of o it uses Store, which must be the same, and Segment, Change, Name and MemtableSize, which
// apply to the files that a repair writes. Their numbers go on from those of the prepared files.
// If those options name a column that was added since the load began, set Schema to the table's.
//
// Any number of processes may resume a load at once, if Name gives each its own names, as the
// default does. It is for the engine's manifest to let only one of them commit or abort it.
func (p *Pool) Resume(ctx context.Context, token string, o Options) (*Writer, error) {
	if o.Store == nil {
		return nil, errors.New("resuming a load needs its Store")
	}
	saved, err := readToken(ctx, o.Store, token)
	if err != nil {
		return nil, err
	}
	w, err := p.NewWriter(Options{
		Schema: saved.Schema, Columns: saved.Columns, Binlog: saved.Binlog, WriteOnce: saved.WriteOnce, Replace: saved.Replace,
		History: &segmentHistory{schema: cmp.Or(o.Schema, saved.Schema)},
		Store:   o.Store, Segment: o.Segment, Change: o.Change, Name: o.Name, MemtableSize: o.MemtableSize,
		SkipUnchanged: saved.SkipUnchanged, PartialRows: saved.PartialRows, IgnoreSequence: saved.IgnoreSequence,
	})
	if err != nil {
		return nil, err
	}

	w.mu.Lock()
	w.finishing = true
	w.peakCharge = w.repairRoomOfResumed(saved.RepairRoom)
	w.mu.Unlock()
	w.resumedRows = saved.Rows
	// The load takes no more rows, so it needs no Layout, and nothing is known of its History.
	w.first = &version{env: w.first.env, divided: saved.Divided}
	w.settled = &settlement{version: w.first, schemas: w.opts.firstSchemas(), states: saved.States, refusal: errResumed}
	files := append(slices.Clip(saved.Files), token)
	w.files.Adopt(files, saved.Named, saved.Packed)
	w.keeping.noteResult(new(filesOf(saved.States)))
	w.keeping.noteToken(files)
	w.keeping.keepToken()
	return w, nil
}

// repairRoomOfResumed cuts the room that a load had in its own pool to what this one can be
// trusted to have. A repair works in any room, and grows it while the budget has bytes to spare.
func (w *Writer) repairRoomOfResumed(had int64) int64 {
	const modestRoom = 4 << 20
	room := min(had, modestRoom)
	for room > 0 && !w.account.CanEverHold(room) {
		room /= 2
	}
	return room
}

// DropToken tells Close that the prepared load is settled, and its token will not be used
// again. Close then removes the token's files, except those that [Writer.Keep] has kept. Call it
// once this Writer's Result is known to be committed, or the load to be aborted:
//
//	commit: Resume, Rebase, Keep, write the manifest, DropToken, Close
//	abort:  write the manifest, Resume, DropToken, Close
//
// If another Writer committed the load, only Close this one. It does not know which of the
// token's files that commit names, so after DropToken it could remove them.
func (w *Writer) DropToken() {
	w.settling.Lock()
	defer w.settling.Unlock()
	w.keeping.dropToken()
}
