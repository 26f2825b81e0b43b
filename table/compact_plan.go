package table

import (
	"math"
	"slices"

	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/table/internal/versions"
)

const (
	// tierFanIn segments of one tier make one of the next. So a row is
	// rewritten about log8(rows in the table / rows in a load) times, and a
	// tier holds fewer than 8 segments when compaction has caught up.
	tierFanIn = 8
	// tierWidth is the ratio of the largest to the smallest segment of a tier.
	// It is below tierFanIn so that a merge's output leaves its inputs' tier.
	tierWidth = 5
	// maxFanIn is how many segments package flush merges in one pass.
	maxFanIn = 32
	// maxSegmentRows ends an output of a merge. A deletion vector is written whole each time that
	// it changes, and can grow to a bit for each row, so this keeps it within 256 KiB.
	maxSegmentRows = 1 << 21
	// Below this many hidden rows, the vector of a larger segment is no larger than that.
	worthASplit = maxSegmentRows / 16
)

// needsSplitting reports whether s has too many rows for the size of its deletion vector.
func needsSplitting(s *versions.Segment) bool {
	return s.Rows > maxSegmentRows && s.Hidden() >= worthASplit
}

// mergePolicy chooses the segments of one tablet to merge. Each group is a run of neighbours
// and its output takes their place, so a table without a key keeps its order.
type mergePolicy struct {
	segmentSize int64
	// minFanIn segments of a tier are worth a merge.
	minFanIn int
	// All segments with at most floor entries are of one tier.
	floor int64
	// rewrite reports whether a segment is worth a merge even if alone.
	rewrite func(*versions.Segment) bool
	// onlyRewrites keeps every group to one segment.
	onlyRewrites bool
}

// backgroundPolicy keeps write amplification low, at the price of more segments.
func backgroundPolicy(segmentSize int64) mergePolicy {
	// Fewer hidden rows than this are not worth a commit. They go when their tier is merged.
	const worthACommit = 4096
	return mergePolicy{segmentSize: segmentSize, minFanIn: tierFanIn, floor: 64, rewrite: func(s *versions.Segment) bool {
		return s.Hidden() >= worthACommit && 2*s.Hidden() >= s.Rows || needsSplitting(s)
	}}
}

// requestPolicy merges whatever is cheap for what it gains.
func requestPolicy(segmentSize int64) mergePolicy {
	return mergePolicy{segmentSize: segmentSize, minFanIn: 2, floor: 1 << 16, rewrite: func(s *versions.Segment) bool {
		return s.Entries() == 0 || s.Hidden() > 0 && 5*s.Hidden() >= s.Rows || needsSplitting(s)
	}}
}

// fullPolicy leaves as few segments as their size allows, and no hidden row.
func fullPolicy(segmentSize int64, hasHorizon bool) mergePolicy {
	return mergePolicy{segmentSize: segmentSize, minFanIn: 2, floor: math.MaxInt64, rewrite: func(s *versions.Segment) bool {
		return s.Entries() == 0 || s.Hidden() > 0 || hasHorizon && s.Tombstones > 0
	}}
}

// liveSize estimates the bytes that s would take without its hidden rows.
func liveSize(s *versions.Segment) int64 {
	stored := max(1, s.Rows+s.Tombstones)
	return int64(float64(s.Size) * float64(s.Entries()) / float64(stored))
}

// plan returns disjoint groups to merge, among the segments that are free.
func (p mergePolicy) plan(segments []*versions.Segment, free func(*versions.Segment) bool) [][]*versions.Segment {
	var groups [][]*versions.Segment
	for len(segments) > 0 {
		// A group cannot span a segment that is not free, so plan each stretch between those.
		n := slices.IndexFunc(segments, func(s *versions.Segment) bool { return !free(s) })
		if n < 0 {
			n = len(segments)
		}
		for run := segments[:n]; len(run) > 0; {
			tier := p.leadingTier(run)
			groups = p.appendGroups(groups, tier)
			run = run[len(tier):]
		}
		segments = segments[min(n+1, len(segments)):]
	}
	return groups
}

// leadingTier returns run up to its last segment that is nearly as large as
// its largest. Small ones caught between large ones go with those.
func (p mergePolicy) leadingTier(run []*versions.Segment) []*versions.Segment {
	var largest int64
	for _, s := range run {
		largest = max(largest, s.Entries())
	}
	if largest <= p.floor {
		return run
	}
	n := len(run)
	for run[n-1].Entries()*tierWidth <= largest {
		n--
	}
	return run[:n]
}

// appendGroups cuts a tier into groups that each fit one segment, and appends those
// that are worth a merge.
func (p mergePolicy) appendGroups(groups [][]*versions.Segment, tier []*versions.Segment) [][]*versions.Segment {
	for len(tier) > 0 {
		n := 1
		size := liveSize(tier[0])
		rows := tier[0].Entries()
		for ; n < min(len(tier), maxFanIn); n++ {
			size += liveSize(tier[n])
			rows += tier[n].Entries()
			if size > p.segmentSize || rows > maxSegmentRows {
				break
			}
		}
		group := tier[:n]
		tier = tier[n:]
		// A group that the next segment does not fit into will never grow.
		complete := len(tier) > 0
		worthMerging := n >= p.minFanIn || (complete && n > 1 && p.pays(group))
		if worthMerging && !p.onlyRewrites {
			groups = append(groups, group)
			continue
		}
		for i, s := range group {
			if p.rewrite(s) {
				groups = append(groups, group[i:i+1])
			}
		}
	}
	return groups
}

// pays reports whether a merge makes its largest input at least half as large again,
// and so does more than append a little to one large segment.
func (p mergePolicy) pays(group []*versions.Segment) bool {
	var total, largest int64
	for _, s := range group {
		total += s.Entries()
		largest = max(largest, s.Entries())
	}
	return 2*total >= 3*largest
}

// What one commit of a compaction holds at most. That bounds the work that a fault throws away,
// and the maps from old rows to new that are kept until the commit.
const (
	mergesPerCommit = 256
	// segmentsPerCommit counts full segments, or as many small ones as have their bytes or rows.
	segmentsPerCommit = 8
)

// A mergeBatch is the groups that go into one commit.
type mergeBatch struct {
	groups              [][]*versions.Segment
	bytesLeft, rowsLeft int64
}

// newMergeBatch returns a batch with room for so many full segments.
func newMergeBatch(segmentSize, segments int64) *mergeBatch {
	return &mergeBatch{bytesLeft: min(segmentSize, math.MaxInt64/segments) * segments, rowsLeft: maxSegmentRows * segments}
}

func (b *mergeBatch) full() bool {
	return len(b.groups) == mergesPerCommit || b.bytesLeft <= 0 || b.rowsLeft <= 0
}

// fill adds the groups that plan gives for one tablet after another, until b is full. It returns
// the tablets that are left, in the memory of tablets: those that had groups, since their outputs
// may be worth merging again, and those that it did not come to. So the work of planning is in
// proportion to the tablets, however many commits they take.
func (b *mergeBatch) fill(tablets []flush.Tablet, plan func(flush.Tablet) [][]*versions.Segment) []flush.Tablet {
	var busy []flush.Tablet
	seen := 0
	for ; seen < len(tablets) && !b.full(); seen++ {
		groups := plan(tablets[seen])
		if len(groups) > 0 {
			busy = append(busy, tablets[seen])
		}
		for ; len(groups) > 0 && !b.full(); groups = groups[1:] {
			b.groups = append(b.groups, groups[0])
			for _, s := range groups[0] {
				b.bytesLeft -= liveSize(s)
				b.rowsLeft -= s.Entries()
			}
		}
	}
	left := tablets[seen-len(busy):]
	copy(left, busy)
	return left
}
