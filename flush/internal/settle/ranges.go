package settle

import (
	"bytes"
	"runtime/trace"
	"slices"

	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
)

// A keyRange has the keys that are at least from and below to. If to is nil it has no end.
type keyRange struct{ from, to []byte }

var allKeys keyRange

func (r keyRange) endsBefore(key []byte) bool { return r.to != nil && bytes.Compare(key, r.to) >= 0 }

// marksPerRange keeps a range large enough to be worth the files that its repair may write.
const marksPerRange = 2

// cutKeys cuts all keys into ranges that have about as many intents of the runs each: one for each
// worker, if there are enough intents, and memory for so many merges.
func (s Settler) cutKeys(runs []*run.Run) []keyRange {
	var marked [][]byte
	var mergeBytes int64 // the least that a merge needs: for its cursors, and as much for its batch
	for _, r := range runs {
		mergeBytes += 2 * cursorBytes(r, 0)
		for _, mark := range r.Marks {
			marked = append(marked, mark.Key)
		}
	}
	count := min(s.Task.Workers(), len(marked)/marksPerRange, int(s.Room.Fixed()/max(mergeBytes, 1)))
	if count <= 1 {
		return []keyRange{allKeys}
	}
	slices.SortFunc(marked, bytes.Compare)
	ranges := make([]keyRange, count)
	for i := 1; i < count; i++ {
		border := marked[i*len(marked)/count]
		ranges[i-1].to = border
		ranges[i].from = border
	}
	return ranges
}

// eachRange calls job for all ranges at once, each with a task and a share of the room.
func (s Settler) eachRange(ranges []keyRange, job func(s Settler, i int, keys keyRange) error) error {
	if len(ranges) == 1 {
		return job(s, 0, ranges[0])
	}
	return s.Room.Each(s.Task, len(ranges), minCursorBytes, func(t *sched.Task, room *sched.Room, i int) error {
		defer trace.StartRegion(t.Context(), sched.SharedRegion).End()
		return job(Settler{Env: s.Env, Own: s.Own, Task: t, Room: room}, i, ranges[i])
	})
}

// passOverRanges makes one pass of a repair over all the keys of state, and counts them anew.
//
// What a pass does for a key depends on no other key. So each range is repaired in a clone of the
// state, and the state then gains what each clone has.
func (s Settler) passOverRanges(state *State, doubt doubt) (spoiledARun bool, err error) {
	ranges := s.cutKeys(state.Runs)
	repairs := make([]*repair, len(ranges))
	err = s.eachRange(ranges, func(s Settler, i int, keys keyRange) error {
		repairs[i] = &repair{Settler: s, state: state.clone(), doubt: doubt}
		return repairs[i].pass(keys)
	})
	if err != nil {
		return false, err
	}

	base := *state
	*state = *repairs[0].state
	for _, r := range repairs[1:] {
		for i := range base.Revisions {
			state.Revisions[i].absorb(&r.state.Revisions[i], &base.Revisions[i])
		}
		state.Runs = append(state.Runs, r.state.Runs[len(base.Runs):]...)
		state.Revisions = append(state.Revisions, r.state.Revisions[len(base.Runs):]...)
		state.Relinks = append(state.Relinks, r.state.Relinks...)
		state.Tally.Merge(&r.state.Tally)
	}
	return slices.ContainsFunc(repairs, func(r *repair) bool { return r.spoiledARun }), nil
}
