package memtable

import (
	"github.com/cowseg/cowseg/internal/bufpool"
	"github.com/cowseg/cowseg/internal/keycodec"
)

const (
	// A crew splits by few bits, since each bucket is a stream of writes to memory.
	sharedDigitBits = 8
	// maxJobItems is the most that one goroutine sorts by itself.
	maxJobItems = 2 * partRows
)

// A stretch is some items that are yet to be sorted, though they are in their place among all others.
type stretch struct {
	items, scratch []item
	depth          int // see sorter.sort
}

// sortItems puts items in key order. The whole crew splits them, and splits again any bucket that is
// still long, as when the keys are skewed. Then each bucket is a job.
func sortItems(c crew, keys *keycodec.Keys, items []item) {
	s := sorter{keys: keys, numbers: keys.AreNumbers()}
	scratch := bufpool.Get[item](len(items))
	defer bufpool.Put(scratch)
	jobs := s.appendJobs(nil, c, stretch{items: items, scratch: scratch})
	c.each(len(jobs), func(i int) { s.sort(jobs[i].items, jobs[i].scratch, jobs[i].depth) })
}

// appendJobs splits all until it is in stretches that one goroutine can sort, and appends those.
func (s sorter) appendJobs(jobs []stretch, c crew, all stretch) []stretch {
	for len(all.items) > maxJobItems {
		if differ := all.differingBits(c); differ != 0 {
			var start uint32
			for _, end := range all.deal(c, highestDigit(differ, sharedDigitBits)) {
				if end-start > 1 {
					jobs = s.appendJobs(jobs, c, stretch{all.items[start:end], all.scratch[start:end], all.depth})
				}
				start = end
			}
			return jobs
		}
		if s.ends(all.items[0]) { // it is one key, whose items need only be marked
			break
		}
		all.depth += wordBytes
		c.eachPart(len(all.items), func(_, from, to int) { s.loadWords(all.items[from:to], all.depth) })
	}
	return append(jobs, all)
}

// differingBits returns the bits in which any two words differ.
func (st stretch) differingBits(c crew) (differ uint64) {
	byPart := make([]uint64, parts(len(st.items)))
	c.eachPart(len(st.items), func(part, from, to int) {
		byPart[part] = differingBits(st.items[from:to], st.items[0].word)
	})
	for _, bits := range byPart {
		differ |= bits
	}
	return differ
}

// deal puts the items in the order of their buckets, and returns where each of those ends.
func (st stretch) deal(c crew, d digit) (ends []uint32) {
	// For each part, first how many items it has for each bucket, and then where the next of them goes.
	next := make([][1 << sharedDigitBits]uint32, parts(len(st.items)))
	c.eachPart(len(st.items), func(part, from, to int) { d.count(next[part][:], st.items[from:to]) })

	// Within a bucket the parts keep their order, and so the sort is stable.
	ends = make([]uint32, d.mask+1)
	var sum uint32
	for bucket := range ends {
		for part := range next {
			size := next[part][bucket]
			next[part][bucket] = sum
			sum += size
		}
		ends[bucket] = sum
	}
	c.eachPart(len(st.items), func(part, from, to int) { d.deal(st.scratch, next[part][:], st.items[from:to]) })
	c.eachPart(len(st.items), func(_, from, to int) { copy(st.items[from:to], st.scratch[from:to]) })
	return ends
}
