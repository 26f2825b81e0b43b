package settle

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/cowseg/cowseg/flush/internal/resolve"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
	"github.com/cowseg/cowseg/segment"
)

// A Settler settles one tablet of a load against one version of the table, on one task.
type Settler struct {
	Env *run.Env
	// Own reads the load's own files.
	Own  *segment.Cache
	Task *sched.Task
	Room *sched.Room
}

// MayNeedRepair reports whether NeedRepair has to be asked about a state from [Written].
func (s *State) MayNeedRepair() bool { return s.anyRefused() || !rangesAreDisjoint(s.Runs) }

func (s *State) anyRefused() bool {
	return slices.ContainsFunc(s.Runs, func(r *run.Run) bool { return r.AnyRefused })
}

// MergeBytes returns the most memory that NeedRepair has a use for.
func (s *State) MergeBytes() (bytes int64) {
	for _, r := range s.Runs {
		bytes += cursorBytes(r, maxCursorBytes)
	}
	return bytes
}

// NeedRepair reports whether runs that were planned against this version do: one was
// refused a key, or two hold the same. It reads only their intents, so their files may still
// be being written.
func (s Settler) NeedRepair(written *State) (bool, error) {
	if written.anyRefused() {
		return true, nil
	}
	var repeats atomic.Bool
	err := s.eachRange(s.cutKeys(written.Runs), func(s Settler, _ int, keys keyRange) error {
		return s.mergeIntents(written.Runs, keys, s.Room.Held(), func(c *cursor) (more bool, err error) {
			if c.keyRecurs {
				repeats.Store(true)
			}
			return !repeats.Load(), nil
		})
	})
	return repeats.Load(), err
}

func rangesAreDisjoint(runs []*run.Run) bool {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b *run.Run) int { return bytes.Compare(a.MinKey, b.MinKey) })
	for i := 1; i < len(runs); i++ {
		if bytes.Compare(runs[i-1].MaxKey, runs[i].MinKey) >= 0 {
			return false
		}
	}
	return true
}

// Finish repairs a state from [Written], whose runs were written against this version. If the
// error is a refusal (see resolve.IsRefusal), it comes with a state that can be rebased.
func (s Settler) Finish(written *State) (*State, error) {
	state := written.clone()
	err := s.repair(state, doubtRepeats)
	if resolve.IsRefusal(err) {
		state = written.clone()
		state.Refused = true
		return state, err
	}
	if err != nil {
		return nil, err
	}
	return state, nil
}

// Rebase returns what was, a state against an earlier version, comes to against this one.
func (s Settler) Rebase(was *State) (*State, error) {
	state := was.clone()
	if err := s.repair(state, doubtAll); err != nil {
		return nil, err
	}
	return state, nil
}

// A doubt says which keys a repair resolves again.
type doubt int

const (
	// doubtRepeats is for the version that the runs were written against. There an intent is
	// right if it is its key's only one, and was not refused.
	doubtRepeats doubt = iota
	doubtAll
)

// repair changes state until it is right.
func (s Settler) repair(state *State, doubt doubt) error {
	for {
		spoiledARun, err := s.passOverRanges(state, doubt)
		if err != nil {
			return err
		}
		if !spoiledARun {
			return s.rewriteChanges(state)
		}
		// Every key of that run has to move out of it, also those that the pass had kept.
		doubt = doubtAll
	}
}
