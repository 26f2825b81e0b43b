package flush

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/flush/internal/settle"
	"github.com/cowseg/cowseg/segment"
)

// A settlement is the load as it stands against one History. Finish makes the first
// and each Rebase the next. No key is in two tablets, so each is settled by itself.
type settlement struct {
	*version
	schemas []*block.Schema // of the versions that the load has met, oldest first
	states  []*settle.State // one for each tablet that the load touches, in order
	refusal error           // why there is no result, though a Rebase may give one
	result  Result
}

func (w *Writer) finish(ctx context.Context) (*settlement, error) {
	states, err := w.flushAll(ctx)
	if err != nil {
		return nil, err
	}
	// Look for changed and repeated keys while the last files are still being written and synced.
	all := make([]int, len(states))
	for i := range all {
		all[i] = i
	}
	if err := w.checkUnchanged(ctx, &settlement{version: w.first, states: states}, all); err != nil {
		return nil, err
	}
	wrong, err := w.findWrong(ctx, states)
	if err != nil {
		return nil, err
	}
	if err := w.awaitFlushes(ctx); err != nil {
		return nil, err
	}

	// A refusal in one tablet does not stop the others, so that a Rebase need not return to them.
	s := &settlement{version: w.first, schemas: w.opts.firstSchemas(), states: states}
	refusals := make([]error, len(states))
	err = w.settleEach(ctx, s, wrong, math.MaxInt64, func(settler settle.Settler, i int) (err error) {
		states[i], err = settler.Finish(states[i])
		if resolve.IsRefusal(err) {
			refusals[i] = err
			return nil
		}
		return err
	})
	s.refusal = cmp.Or(refusals...)
	if err != nil || s.refusal != nil {
		return s, err
	}
	s.result, err = w.resultOf(ctx, s)
	return s, err
}

// findWrong returns the places of those states, as first written, that need a repair.
func (w *Writer) findWrong(ctx context.Context, states []*settle.State) ([]int, error) {
	var suspects []int
	var bytes int64
	for i, state := range states {
		if w.first.env.Rules.Keyed && state.MayNeedRepair() {
			suspects = append(suspects, i)
			bytes = max(bytes, state.MergeBytes())
		}
	}
	bytes *= int64(w.pool.workers.Count()) // each has a tablet, or a range of one
	isWrong := make([]bool, len(states))
	s := &settlement{version: w.first, states: states}
	err := w.settleEach(ctx, s, suspects, bytes, func(settler settle.Settler, i int) (err error) {
		isWrong[i], err = settler.NeedRepair(states[i])
		return err
	})
	return slices.DeleteFunc(suspects, func(i int) bool { return !isWrong[i] }), err
}

func (w *Writer) rebase(ctx context.Context, now *version) (*settlement, error) {
	was := w.settled
	schemas, err := was.schemasWith(now.history.Schema())
	if err != nil {
		return nil, err
	}
	rules, err := resolve.NewRules(was.env.Rules.Load, now.history.Schema(), now.history.Horizon())
	if err != nil {
		return nil, err
	}
	now.env, err = was.env.Against(rules)
	if err != nil {
		return nil, err
	}

	var changed []int
	for i, state := range was.states {
		if !was.holdsFor(now, state) {
			changed = append(changed, i)
		}
	}
	s := &settlement{version: now, schemas: schemas, states: slices.Clone(was.states)}

	// If the load may have committed, the changed keys may be its own, and to send it again would
	// apply it twice. Only the lookups of the repair can tell, so then they run in any case.
	conflict := w.checkUnchanged(ctx, s, changed)
	if conflict != nil && (!errors.Is(conflict, ErrConflict) || !w.keeping.inDoubt()) {
		return nil, conflict
	}
	err = w.settleEach(ctx, s, changed, math.MaxInt64, func(settler settle.Settler, i int) (err error) {
		s.states[i], err = settler.Rebase(was.states[i])
		return err
	})
	if err != nil && !resolve.IsRefusal(err) {
		return nil, err
	}
	if err := cmp.Or(conflict, err); err != nil {
		return nil, err
	}
	s.result, err = w.resultOf(ctx, s)
	return s, err
}

// holdsFor reports whether one of the states of s is known to be right against now as well.
func (s *settlement) holdsFor(now *version, state *settle.State) bool {
	if state.Refused {
		return false
	}
	if !s.env.Rules.Keyed {
		return true
	}
	// A row may have differed from the stored one only in a column that is gone.
	if rules := s.env.Rules; rules.SkipUnchanged && lostAColumn(rules.Schema, now.env.Rules.Schema) {
		return false
	}
	return s.sameFor(now, state)
}

// maxOwnFiles is how many of its own files a load keeps open for repairs.
const maxOwnFiles = 64

// settleEach calls f for some of the states of s, by their places, and for several at once.
// It reserves bytes for them to share, but no more than the load's largest memtable was charged,
// since that much is known to fit the budget. The caller holds settling.
func (w *Writer) settleEach(ctx context.Context, s *settlement, places []int, bytes int64, f func(settle.Settler, int) error) error {
	if len(places) == 0 {
		return nil
	}
	if w.own == nil {
		w.own = segment.NewCache(w.files, maxOwnFiles)
	}
	w.mu.Lock()
	bytes = min(bytes, w.peakCharge)
	rank := len(w.flushes) // behind them all
	w.mu.Unlock()
	if err := w.account.Reserve(ctx, bytes); err != nil {
		return err
	}
	room := w.account.NewRoom(w.repairRoom(bytes))
	defer room.Close()
	return w.lane.Run(ctx, rank, func(t *sched.Task) error {
		return room.Each(t, len(places), w.overhead(), func(t *sched.Task, room *sched.Room, n int) error {
			env := s.envOf(Tablet(s.states[places[n]].Tablet))
			return f(settle.Settler{Env: env, Own: w.own, Task: t, Room: room}, places[n])
		})
	})
}
