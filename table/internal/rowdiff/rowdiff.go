// Package rowdiff finds the difference of two collections of rows that have no key.
package rowdiff

import (
	"iter"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/rowcmp"
	"github.com/cowseg/cowseg/segment"
)

// A Side is some rows of some segments.
type Side struct {
	Rows []segment.RowSet // of each segment
	// Scan yields these rows of the ith segment, in blocks that the caller releases. Both sides
	// have one schema.
	Scan func(i int, rows segment.RowSet) iter.Seq2[*block.Block, error]
}

// countBytes is about what a map takes for the count of one digest, while it grows.
const countBytes = 64

// Unpaired pairs as many rows of was as it can with equal ones of now, and returns those of each side
// that are left. Besides a block of each side, it holds about so many bytes.
//
// It reads each side once if now is what is left of was, in its order, followed by other rows.
// If both sides then still have rows, it reads those again: up to twice for each time that the
// digests of the smaller side fill the memory.
func Unpaired(was, now Side, memory int64) (wasLeft, nowLeft []segment.RowSet, err error) {
	if was.len() > 0 && now.len() > 0 {
		if err := pairInOrder(&was, &now); err != nil {
			return nil, nil, err
		}
	}
	fewer, more := &was, &now
	if now.len() < was.len() {
		fewer, more = more, fewer
	}
	// Each pass takes its share of all digests. Equal rows have one count, however many they are.
	passes := uint64(fewer.len()*countBytes/max(memory, countBytes)) + 1
	for pass := uint64(0); pass < passes && fewer.len() > 0; pass++ {
		inPass := func(d rowcmp.Digest) bool { return d[0]%passes == pass }
		if err := pairByCount(fewer, more, inPass); err != nil {
			return nil, nil, err
		}
	}
	return was.Rows, now.Rows, nil
}

// pairInOrder takes from both sides the longest start of now that is a subsequence of was.
func pairInOrder(was, now *Side) error {
	next, stop := iter.Pull2(now.digests())
	defer stop()
	wanted, err, more := next()
	if err != nil {
		return err
	}
	wasPaired := was.newPicks()
	nowPaired := now.newPicks()
	for r, err := range was.digests() {
		if err != nil {
			return err
		}
		if r.digest != wanted.digest {
			continue
		}
		wasPaired.add(r)
		nowPaired.add(wanted)
		wanted, err, more = next()
		if err != nil {
			return err
		}
		if !more {
			break
		}
	}
	was.remove(wasPaired)
	now.remove(nowPaired)
	return nil
}

// pairByCount takes from both sides all the pairs whose digest is in the pass.
func pairByCount(fewer, more *Side, inPass func(rowcmp.Digest) bool) error {
	type count struct{ unpaired, paired int64 }
	counts := map[rowcmp.Digest]count{}
	for r, err := range fewer.digests() {
		if err != nil {
			return err
		}
		if inPass(r.digest) {
			counts[r.digest] = count{unpaired: counts[r.digest].unpaired + 1}
		}
	}

	anyPaired := false
	err := more.removeIf(func(d rowcmp.Digest) bool {
		c := counts[d]
		if c.unpaired > 0 {
			counts[d] = count{unpaired: c.unpaired - 1, paired: c.paired + 1}
			anyPaired = true
		}
		return c.unpaired > 0
	})
	if err != nil || !anyPaired {
		return err
	}
	return fewer.removeIf(func(d rowcmp.Digest) bool {
		c := counts[d]
		if c.paired > 0 {
			counts[d] = count{paired: c.paired - 1}
		}
		return c.paired > 0
	})
}

func (s *Side) len() (rows int64) {
	for _, set := range s.Rows {
		rows += int64(set.Len())
	}
	return rows
}

// A row is one of a Side.
type row struct {
	segment int
	number  uint32
	digest  rowcmp.Digest
}

// digests yields the rows of s in order. An error is the last thing yielded.
func (s *Side) digests() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		for i, set := range s.Rows {
			if set.Len() > 0 && !s.yieldSegment(i, yield) {
				return
			}
		}
	}
}

func (s *Side) yieldSegment(i int, yield func(row, error) bool) (more bool) {
	nextNumber, stop := iter.Pull(s.Rows[i].All())
	defer stop()
	for b, err := range s.Scan(i, s.Rows[i]) {
		if err != nil {
			yield(row{}, err)
			return false
		}
		columns := make([]column.View, b.Schema().Len())
		for col := range columns {
			columns[col] = b.View().Column(col)
		}
		digests := rowcmp.Digests(columns, b.Len())
		b.Release()
		for _, digest := range digests {
			number, _ := nextNumber()
			if !yield(row{segment: i, number: number, digest: digest}, nil) {
				return false
			}
		}
	}
	return true
}

// removeIf asks about each row in order, and takes away those for which the answer is true.
func (s *Side) removeIf(paired func(rowcmp.Digest) bool) error {
	picked := s.newPicks()
	for r, err := range s.digests() {
		if err != nil {
			return err
		}
		if paired(r.digest) {
			picked.add(r)
		}
	}
	s.remove(picked)
	return nil
}

func (s *Side) remove(p *picks) {
	p.flush()
	for i, picked := range p.rows {
		p.rows[i] = s.Rows[i].Without(picked)
	}
	s.Rows = p.rows // so the caller's slice is not changed
}

// picks are some rows of a Side, which are added in order.
type picks struct {
	rows    []segment.RowSet
	segment int
	recent  []uint32 // of that segment, and not yet in rows
}

// maxRecent bounds the row numbers that are held uncompressed.
const maxRecent = 64 << 10

func (s *Side) newPicks() *picks { return &picks{rows: make([]segment.RowSet, len(s.Rows))} }

func (p *picks) add(r row) {
	if r.segment != p.segment || len(p.recent) == maxRecent {
		p.flush()
		p.segment = r.segment
	}
	p.recent = append(p.recent, r.number)
}

func (p *picks) flush() {
	p.rows[p.segment] = p.rows[p.segment].Union(segment.NewRowSet(p.recent...))
	p.recent = p.recent[:0]
}
