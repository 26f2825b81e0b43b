package main

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
)

const seed = 107

// dataset is rows in memory, in batches.
type dataset struct {
	name    string
	blocks  []*block.Block
	batches []block.View
	rows    int
	bytes   int64 // in Arrow's layout
	digest  workload.Digest
}

// add consumes b.
func (d *dataset) add(b *block.Block) {
	d.blocks = append(d.blocks, b)
	d.batches = append(d.batches, b.View())
	d.rows += b.Len()
	d.bytes += b.View().Size()
	d.digest = d.digest.Plus(workload.DigestOf(b.View()))
}

func (d *dataset) release() {
	for _, b := range d.blocks {
		b.Release()
	}
}

func (d *dataset) schema() *block.Schema { return d.batches[0].Schema() }

func (d *dataset) megabytes() float64 { return float64(d.bytes) / 1e6 }

// writeIPC writes the rows as an Arrow stream.
func (d *dataset) writeIPC(path string) error {
	return peer.WriteIPC(path, d.schema(), slices.Values(d.batches))
}

// pick generates the rows with these numbers, in this order.
func pick(g workload.Generator, rows []int) *dataset {
	d := new(dataset)
	for batch := range slices.Chunk(rows, workload.BatchRows) {
		d.add(g.Pick(batch))
	}
	return d
}

func sequence(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func wide107() workload.Generator { return workload.Wide107(seed, "") }

// cached returns the dataset of that name. The session keeps the last one, and
// measures that use the same are listed together.
func (s *session) cached(name string, build func() (*dataset, error)) (*dataset, error) {
	if s.dataset == nil || s.dataset.name != name {
		s.dropDataset()
		d, err := build()
		if err != nil {
			return nil, err
		}
		d.name = name
		s.dataset = d
	}
	return s.dataset, nil
}

func (s *session) dropDataset() {
	if s.dataset != nil {
		s.dataset.release()
		s.dataset = nil
	}
}

// memtableRows of wide107 make about 256 MB.
const memtableRows = 262_144

// wide returns the first rows of wide107, as they arrive: in no key order.
func (s *session) wide(rows int) (*dataset, error) {
	return s.cached(fmt.Sprint("wide107 ", rows), func() (*dataset, error) { return pick(wide107(), sequence(rows)), nil })
}

// sortedWide returns wide107 in key order, as a segment writer is given it.
func (s *session) sortedWide() (*dataset, error) {
	return s.cached("wide107", func() (*dataset, error) {
		g := wide107()
		rows := sequence(s.scaled(memtableRows))
		var keys [][]byte
		for b := range g.Batches(0, len(rows)) {
			batch, err := g.Schema().EncodeKeys(b.View())
			b.Release()
			if err != nil {
				return nil, err
			}
			keys = append(keys, batch...)
		}
		slices.SortFunc(rows, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })
		return pick(g, rows), nil
	})
}

func (s *session) narrow() (*dataset, error) {
	return s.cached("narrow", func() (*dataset, error) {
		return pick(workload.Narrow(seed), sequence(s.scaled(narrowRows))), nil
	})
}

const flightFields = "date timestamp(us), delay int64, distance int64, origin string, destination string"

// real returns three million flights of 2001, which have no key.
func (s *session) real() (*dataset, error) {
	if s.flights == "" {
		return nil, skip("needs -flights")
	}
	return s.cached("real", func() (*dataset, error) {
		schema, err := block.ParseSchema(flightFields)
		if err != nil {
			return nil, err
		}
		groups := new(dataset)
		defer groups.release()
		if err := peer.ReadParquet(s.flights, schema, func(group block.View) { groups.add(group.Share()) }); err != nil {
			return nil, err
		}
		all, err := block.Concat(groups.batches...)
		if err != nil {
			return nil, err
		}
		defer all.Release()
		rows := make([]uint32, min(all.Len(), s.scaled(all.Len())))
		for i := range rows {
			rows[i] = uint32(i)
		}
		d := new(dataset)
		for batch := range slices.Chunk(rows, workload.BatchRows) {
			b, err := block.Take(all.View(), batch)
			if err != nil {
				d.release()
				return nil, err
			}
			d.add(b)
		}
		return d, nil
	})
}

// tally gathers the digest of the rows that it is shown.
type tally struct{ workload.Digest }

func (t *tally) add(b block.View) { t.Digest = t.Plus(workload.DigestOf(b)) }

func checkRows(what string, got, want workload.Digest) error {
	switch {
	case got.Rows != want.Rows:
		return fmt.Errorf("%s: %d rows, not %d", what, got.Rows, want.Rows)
	case got != want:
		return fmt.Errorf("%s: the values differ from those that were written", what)
	}
	return nil
}

// drain lends visit each of blocks, and releases it.
func drain(blocks iter.Seq2[*block.Block, error], visit func(block.View)) error {
	for b, err := range blocks {
		if err != nil {
			return err
		}
		visit(b.View())
		b.Release()
	}
	return nil
}

func checkCount(what string, got int64, want int) error {
	if got != int64(want) {
		return fmt.Errorf("%d %s, not %d", got, what, want)
	}
	return nil
}
