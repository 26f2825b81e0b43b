package blocklist

import (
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

	// If the rows are gathered in two steps, picks are ordered by block, and final picks among those.
	final []column.Pick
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
		if l.rows > maxScatteredRows && len(picks) < l.rows/2 && len(picks) > len(l.parts) {
			sel.orderByBlock()
		}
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

// orderByBlock has columns gathered in two steps: one block after the other, and then, within the
// cache, into the order that was asked for. That copies twice, but waits for memory far less.
func (sel *Selection) orderByBlock() {
	next := make([]uint32, len(sel.parts)+1)
	for _, p := range sel.picks {
		next[p.Source+1]++
	}
	for part := range sel.parts {
		next[part+1] += next[part]
	}
	sel.final = sel.picks
	sel.picks = bufpool.Get[column.Pick](len(sel.final))
	for i, p := range sel.final {
		at := next[p.Source]
		next[p.Source]++
		sel.picks[at] = p
		sel.final[i] = column.Pick{Row: at}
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
	sources := make([]column.View, len(sel.parts))
	for j, part := range sel.parts {
		sources[j] = part.View().Column(i)
	}
	gathered, err := column.Gather(sources, sel.picks)
	if err == nil && sel.final != nil {
		byBlock := gathered
		defer byBlock.Release()
		gathered, err = column.Gather([]column.View{byBlock.View()}, sel.final)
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
