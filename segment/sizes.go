package segment

import (
	"context"
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/segment/internal/chunkdec"
	"github.com/cowseg/cowseg/segment/internal/chunkenc"
	"github.com/cowseg/cowseg/segment/internal/leaf"
	"github.com/cowseg/cowseg/segment/internal/page"
	"github.com/cowseg/cowseg/segment/internal/shred"
)

// This file finds what rows will take in memory, before they are read.
//
// The page table has the decoded bytes and the entries of each page, whatever its encoding. And
// a page ends with the row that fills it, so all that it holds beyond a full page belongs to its
// last row. Only how the rest is divided among its rows is unknown. A scan or a merge, which
// takes most rows, is charged all of that rest. RowSizes, which is for scattered rows, divides it
// evenly and reads a few pages to see whether that is true.

const (
	// offsetBytes is what a string takes besides its own bytes.
	offsetBytes = 4
	// levelBytes is what the levels of one entry of a nested column take while it is read.
	levelBytes = 8
	// RowSizes reads about one page for every probeEvery bytes that it could have missed.
	probeEvery = 512 << 10
	// Rows count as even while none is larger than twice its estimate and evenRowBytes, and the same
	// holds for those of a page together.
	evenRowBytes = 4 << 10
	// measureBytes is how much RowSizes decodes at once.
	measureBytes = 1 << 20
)

// unevenColumns has the names of the columns in which RowSizes has found rows far larger than their
// neighbours. The files of a Cache share one. Otherwise the sample could miss a little in each of
// thousands of segments, and that adds up.
type unevenColumns struct{ names sync.Map }

func (f *file) isUneven(col int) bool {
	_, found := f.uneven.names.Load(f.schema.Field(col).Name)
	return found
}

func (f *file) markUneven(col int) { f.uneven.names.Store(f.schema.Field(col).Name, true) }

// entryWidth returns the bytes of one entry of l, apart from those of a string.
func entryWidth(l *leaf.Leaf) int64 {
	width := int64(max(l.Type.Width(), 1))
	if holdsStrings(l) {
		width = offsetBytes
	}
	if !l.Flat() {
		width += levelBytes
	}
	return width
}

func holdsStrings(l *leaf.Leaf) bool { return l.Type.Width() == 0 && !l.Words() }

// fixedWidth returns the bytes of every row of a column, or 0 if its rows differ in size.
func (s *leafSchema) fixedWidth(col int) int64 {
	if l := &s.leavesOf(col)[0]; l.Flat() && !holdsStrings(l) {
		return entryWidth(l)
	}
	return 0
}

// varying returns those of cols whose rows differ in size. It leaves out any -1.
func (s *leafSchema) varying(cols []int) []int {
	return slices.DeleteFunc(slices.Clone(cols), func(col int) bool { return col < 0 || s.fixedWidth(col) > 0 })
}

// nullWidth returns the bytes of a NULL in a column that a file lacks.
func nullWidth(t column.Type) int64 { return int64(max(t.Width(), offsetBytes)) }

// byGroup yields each row group that has some of the ascending rows, with those rows.
func (f *file) byGroup(rows []uint32) iter.Seq2[int, []uint32] {
	return func(yield func(int, []uint32) bool) {
		groups := f.layout.Groups
		for rest := rows; len(rest) > 0; {
			index := sort.Search(len(groups), func(i int) bool { return groups[i].FirstRow+groups[i].Rows > int(rest[0]) })
			n, _ := slices.BinarySearch(rest, uint32(groups[index].FirstRow+groups[index].Rows))
			if !yield(index, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// A pageShare is what a request takes from one page.
type pageShare struct {
	*page.Page
	first    int64 // the page's first row, counted from the start of the file
	from, to int   // the places in the request of the rows that lie in the page
	common   int64 // the bytes that may belong to any row of the page
	last     int64 // the further bytes of its last row, if the request has that row
	longest  int64 // the most of the common bytes that one row can have
}

// perRow returns an equal part of the common bytes, rounded up.
func (s pageShare) perRow() int64 { return (s.common + int64(s.Rows) - 1) / int64(s.Rows) }

func (s pageShare) inDictionary() bool { return format.Encoding(s.Encoding) == format.RLEDictionary }

// worthProbing reports whether to read the wanted rows to see their real sizes. The more they could
// take, the likelier that is. The lot is drawn from where the page lies and what it holds, so that
// the same call always reads the same pages.
func (s pageShare) worthProbing() bool {
	if s.Rows == 1 || s.longest <= evenRowBytes {
		return false
	}
	couldTake := min(s.common, s.longest*int64(s.to-s.from))
	// Only the page that closed a chunk's dictionary has so many bytes of strings without being
	// in it, and in a small file that page is all that there is to sample.
	if !s.inDictionary() && min(s.common, int64(s.Bytes)) > 2*chunkenc.PageBytes {
		return true
	}
	const golden = 0x9E3779B97F4A7C15 // mixes the low bits into the high ones
	lot := ((uint64(s.Offset)<<32 | uint64(s.CRC)) * golden) >> 32
	return int64(lot%probeEvery) < couldTake
}

// shares yields the pages of a column that hold some of rows. The rows ascend, there is at least
// one, and they lie in a row group whose page tables for that column are loaded.
func (f *file) shares(group, col int, rows []uint32) iter.Seq[pageShare] {
	return func(yield func(pageShare) bool) {
		base := uint32(f.layout.Groups[group].FirstRow)
		for l := f.firstLeaf[col]; l < f.firstLeaf[col+1]; l++ {
			table := *f.groups[group].tables[l].value.Load()
			at := table.Find(rows[0] - base)
			for from := 0; from < len(rows); {
				for base+table.Pages[at].EndRow() <= rows[from] {
					at++
				}
				p := &table.Pages[at]
				end := base + p.EndRow()
				n := chunkdec.Below(rows[from:], end)
				s := pageShare{Page: p, first: int64(base + p.FirstRow), from: from, to: from + n}
				s.common, s.last = splitPage(&f.leaves[l], table.Pages, at)
				s.longest = s.common
				if s.inDictionary() && f.leaves[l].Flat() {
					s.longest = min(s.common, int64(table.Dictionary.FullSize))
				}
				if rows[s.to-1] != end-1 {
					s.last = 0
				}
				if !yield(s) {
					return
				}
				from = s.to
			}
		}
	}
}

// splitPage divides the decoded bytes of pages[at] into those that may belong to any of its rows,
// and those that must belong to the last.
func splitPage(l *leaf.Leaf, pages []page.Page, at int) (common, last int64) {
	p := &pages[at]
	entries := int64(p.Values)
	if !l.Flat() {
		entries = min(entries, shred.MaxEntries)
	}
	common = entries * entryWidth(l)
	last = (int64(p.Values) - entries) * entryWidth(l)
	if !holdsStrings(l) {
		return common, last
	}

	// Pages are longer for as long as the chunk's dictionary is open.
	full := int64(chunkenc.DictionaryPageBytes)
	if at > 0 {
		if before := format.Encoding(pages[at-1].Encoding); before == format.DeltaLengthByteArray || before == format.DeltaByteArray {
			full = chunkenc.PageBytes
		}
	}
	inFull := min(int64(p.Bytes), full)
	return common + inFull, last + int64(p.Bytes) - inFull
}

// bound returns the most bytes that rows of a column can take, apart from an uneven division of
// the first page and the last. The rows are as [file.shares] needs them.
func (f *file) bound(group, col int, rows []uint32) (bytes int64) {
	if width := f.fixedWidth(col); width > 0 {
		return width * int64(len(rows))
	}
	from := int64(rows[0])
	to := int64(rows[len(rows)-1]) + 1
	for s := range f.shares(group, col, rows) {
		spanned := min(to, s.first+int64(s.Rows)) - max(from, s.first)
		bytes += s.common*spanned/int64(s.Rows) + s.last
	}
	return bytes
}

// boundAll is the sum of bound over some columns.
func (f *file) boundAll(group int, cols []int, rows []uint32) (bytes int64) {
	for _, col := range cols {
		bytes += f.bound(group, col, rows)
	}
	return bytes
}

// longestFit returns the greatest n up to most for which fits holds, or 1 if there is none. If
// fits holds for a number, it must hold for all below.
func longestFit(most int, fits func(n int) bool) int {
	// Growing by steps, before the bisection, keeps the cost in proportion to the answer.
	const growth = 16
	good := 1
	for good < most {
		next := min(growth*good, most)
		if !fits(next) {
			return good + sort.Search(next-good-1, func(i int) bool { return !fits(good + 1 + i) })
		}
		good = next
	}
	return good
}

// within yields rows of r's row group in pieces, of which these columns take at most limit bytes.
// A row that takes more is a piece by itself.
func (r *groupReader) within(limit int64, cols []int, rows []uint32) iter.Seq[[]uint32] {
	return func(yield func([]uint32) bool) {
		for rest := rows; len(rest) > 0; {
			n := longestFit(len(rest), func(n int) bool { return r.file.boundAll(r.index, cols, rest[:n]) <= limit })
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// RowSizes returns about the bytes that each of the given rows takes in a [Reader.Fetch] with the
// same arguments, so that the caller can fetch as many at a time as it has memory for. It borrows
// rows.
//
// The sizes come from the page tables, which reveal every value of over 256 KiB. To find shorter
// values that stand out among their neighbours, it reads a sample of the pages: about one for each
// 512 KiB that the rows could take. Once a sample has shown such a value, RowSizes decodes that
// column's values to size them, in this segment and in the others of its [Cache].
func (r *Reader) RowSizes(ctx context.Context, rows []uint32, want *block.Schema) ([]int64, error) {
	f, want, cols, err := r.beginFetch(ctx, rows, want)
	if err != nil {
		return nil, err
	}
	// While the columns are added up, steps[i] is how much larger row i is than the one before.
	// So the cost of a column is that of its pages, and not of its rows.
	steps := make([]int64, len(rows)+1)
	for i, col := range cols {
		steps[0] += f.addedWidth(col, want.Field(i).Type)
		if col >= 0 {
			steps[0] += f.fixedWidth(col)
		}
	}
	if varying := f.varying(cols); len(varying) > 0 {
		done := 0
		for group, some := range f.byGroup(rows) {
			if err := f.addSizes(ctx, group, varying, some, steps[done:]); err != nil {
				return nil, err
			}
			done += len(some)
		}
	}
	for i := 1; i < len(rows); i++ {
		steps[i] += steps[i-1]
	}
	return steps[:len(rows)], nil
}

// sizeSteps is the steps of RowSizes.
type sizeSteps []int64

// add adds bytes to the size of each row from the place from up to the place to.
func (s sizeSteps) add(from, to int, bytes int64) {
	s[from] += bytes
	s[to] -= bytes
}

// addSizes adds to steps what some columns take of rows of one row group.
func (f *file) addSizes(ctx context.Context, group int, cols []int, rows []uint32, steps sizeSteps) error {
	r, err := f.openGroup(ctx, group, cols, 0)
	if err != nil {
		return err
	}
	defer r.close()
	for _, col := range cols {
		if err := r.probe(ctx, col, rows); err != nil {
			return err
		}
		if f.isUneven(col) {
			err := r.measure(ctx, col, rows, func(i int, bytes int64) { steps.add(i, i+1, bytes) })
			if err != nil {
				return err
			}
		} else {
			for s := range f.shares(group, col, rows) {
				steps.add(s.from, s.to, s.perRow())
				steps.add(s.to-1, s.to, s.last)
			}
		}
		r.done(col)
	}
	return nil
}

// probe reads the wanted rows of a few pages of a column, and marks the column as uneven if they
// are much larger than the page tables suggest.
func (r *groupReader) probe(ctx context.Context, col int, rows []uint32) error {
	f := r.file
	if f.isUneven(col) {
		return nil
	}
	for s := range f.shares(r.index, col, rows) {
		if !s.worthProbing() {
			continue
		}
		wanted := rows[s.from:s.to]
		excess := make([]int64, len(wanted)) // over twice the estimate
		if err := r.measure(ctx, col, wanted, func(i int, bytes int64) { excess[i] = bytes }); err != nil {
			return err
		}
		for same := range f.shares(r.index, col, wanted) { // in every leaf of the column
			for i := same.from; i < same.to; i++ {
				excess[i] -= 2 * same.perRow()
			}
			excess[same.to-1] -= 2 * same.last
		}
		var total int64
		for _, bytes := range excess {
			total += bytes
		}
		if max(total, slices.Max(excess)) > evenRowBytes {
			f.markUneven(col)
			break
		}
	}
	return nil
}

// measure decodes rows of a varying column, a few at a time, and reports the bytes of each by its place.
func (r *groupReader) measure(ctx context.Context, col int, rows []uint32, report func(place int, bytes int64)) error {
	done := 0
	for some := range r.within(measureBytes, []int{col}, rows) {
		c, err := r.read(ctx, col, chunkdec.Request{Rows: some})
		if err != nil {
			return err
		}
		if r.file.leavesOf(col)[0].Flat() { // strings, whose offsets tell it faster
			offsets := c.View().UnsafeOffsets()
			for i := range some {
				report(done+i, int64(offsets[i+1]-offsets[i])+offsetBytes)
			}
		} else {
			for i := range some {
				report(done+i, c.View().Slice(i, i+1).Size())
			}
		}
		c.Release()
		done += len(some)
	}
	return nil
}
