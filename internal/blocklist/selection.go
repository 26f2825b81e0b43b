package blocklist

import (
	"math/bits"
	"sync"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bufpool"
)

// Rows that lie in stretches this long, on average, are shared and not gathered.
const shareRows = 64

// Selection is some rows of a [List], to be read a column at a time. It is safe for
// concurrent use until it or its List is released.
type Selection struct {
	parts     []*block.Block
	picks     []column.Pick
	stretches []block.View // in place of picks

	// Scattered rows are gathered in two steps, which the first reader plans: picks then ascend, and
	// final picks among those.
	scattered bool
	planned   sync.Once
	final     []column.Pick
}

// Select returns the picked rows of a sealed list, of which there is at least one. It
// consumes picks, which are pooled.
func (l *List) Select(picks []column.Pick) *Selection {
	sel := &Selection{parts: l.parts, picks: picks}
	breaks := 0
	for i := 1; i < len(picks); i++ {
		if !follows(picks[i-1], picks[i]) {
			breaks++
		}
	}
	if breaks > len(picks)/shareRows {
		sel.scattered = l.rows > maxScatteredRows && len(picks) < l.rows/2 && len(picks) > l.rows/64
		return sel
	}
	for from, to := 0, 1; from < len(picks); to++ {
		if to == len(picks) || !follows(picks[to-1], picks[to]) {
			first := int(picks[from].Row)
			part := l.parts[picks[from].Source].View()
			sel.stretches = append(sel.stretches, part.Slice(first, first+to-from))
			from = to
		}
	}
	sel.Release() // the stretches say it all
	return sel
}

// In a list of more rows than this, a column does not fit the cache, nor its pages the processor's
// table of them.
const maxScatteredRows = 1 << 19

// planTwoSteps has columns gathered in two steps: as the rows lie in memory, which the processor can
// prefetch, and then, within the cache, into the order that was asked for. That copies twice, but
// waits for memory far less.
func (sel *Selection) planTwoSteps() {
	if !sel.scattered {
		return
	}
	// Mark the picked rows in a bitmap, in which each block starts a word.
	firstWords := make([]uint32, len(sel.parts)+1)
	for i, part := range sel.parts {
		firstWords[i+1] = firstWords[i] + uint32(part.Len()+63)/64
	}
	marks := bufpool.Get[uint64](int(firstWords[len(sel.parts)]))
	defer bufpool.Put(marks)
	clear(marks)
	for _, p := range sel.picks {
		marks[firstWords[p.Source]+p.Row/64] |= 1 << (p.Row % 64)
	}

	// The first step takes the marked rows in turn.
	sel.final = sel.picks
	picks := bufpool.Get[column.Pick](len(sel.final))[:0]
	markedBefore := bufpool.Get[uint32](len(marks))
	defer bufpool.Put(markedBefore)
	for source := range sel.parts {
		for i, word := range marks[firstWords[source]:firstWords[source+1]] {
			markedBefore[int(firstWords[source])+i] = uint32(len(picks))
			for ; word != 0; word &= word - 1 {
				picks = append(picks, column.Pick{Source: uint32(source), Row: uint32(64*i + bits.TrailingZeros64(word))})
			}
		}
	}
	sel.picks = picks

	// The second finds each by the number of marks before it.
	for i, p := range sel.final {
		word := firstWords[p.Source] + p.Row/64
		sel.final[i] = column.Pick{Row: markedBefore[word] + uint32(bits.OnesCount64(marks[word]&(1<<(p.Row%64)-1)))}
	}
}

func follows(a, b column.Pick) bool { return b.Source == a.Source && b.Row == a.Row+1 }

// Column returns column i in pieces, end to end, which the caller releases. Rows
// that arrived in this order are shared; others are gathered into one piece.
func (sel *Selection) Column(i int) ([]*column.Column, error) {
	if sel.stretches != nil {
		pieces := make([]*column.Column, len(sel.stretches))
		for j, stretch := range sel.stretches {
			pieces[j] = stretch.Column(i).Share()
		}
		return pieces, nil
	}
	sel.planned.Do(sel.planTwoSteps)
	sources := make([]column.View, len(sel.parts))
	for j, part := range sel.parts {
		sources[j] = part.View().Column(i)
	}
	gathered, err := column.Gather(sources, sel.picks)
	if err == nil && sel.final != nil {
		ascending := gathered
		defer ascending.Release()
		gathered, err = column.Gather([]column.View{ascending.View()}, sel.final)
	}
	if err != nil {
		return nil, err
	}
	return []*column.Column{gathered}, nil
}

// Block returns all the columns as one block, which the caller releases.
func (sel *Selection) Block() (*block.Block, error) {
	if sel.stretches != nil {
		return block.Concat(sel.stretches...)
	}
	sel.planned.Do(sel.planTwoSteps)
	sources := make([]block.View, len(sel.parts))
	for j, part := range sel.parts {
		sources[j] = part.View()
	}
	if sel.final == nil {
		return block.Gather(sources, sel.picks)
	}
	// Two steps would hold every column twice.
	picks := bufpool.Get[column.Pick](len(sel.final))
	defer bufpool.Put(picks)
	for i, p := range sel.final {
		picks[i] = sel.picks[p.Row]
	}
	return block.Gather(sources, picks)
}

// Release gives back the memory of the selection itself.
func (sel *Selection) Release() {
	bufpool.Put(sel.picks)
	bufpool.Put(sel.final)
	sel.picks = nil
	sel.final = nil
}
