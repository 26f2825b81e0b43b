package main

import (
	"fmt"
	"time"

	"github.com/cowseg/cowseg/bench/peer"
)

const smallBatches, mediumBatches, largeBatches = 8 << 10, 128 << 10, 1 << 20

// bestFormats has, for each dataset and engine, the fastest candidate whose file is at most 5%
// larger than with the engine's defaults. -all-settings shows them all.
var bestFormats = map[string]map[string]peer.Format{
	"wide107": {
		peer.Lance:  {Variant: "stable", BatchRows: largeBatches},
		peer.Vortex: {Variant: "default", BatchRows: smallBatches},
	},
	"narrow": {
		peer.Lance:  {Variant: "stable", BatchRows: largeBatches},
		peer.Vortex: {Variant: "default", BatchRows: largeBatches},
	},
	"real": {
		peer.Lance:  {Variant: "stable", BatchRows: largeBatches},
		peer.Vortex: {Variant: "default", BatchRows: largeBatches},
	},
}

// formats returns the ways in which engine is to write a dataset.
func (s *session) formats(dataset, engine string) []peer.Format {
	if !s.allSettings {
		best := bestFormats[dataset][engine]
		best.Engine = engine
		return []peer.Format{best}
	}
	variants := []string{"default", "compact"}
	if engine == peer.Lance {
		variants = []string{"stable", "2.0", "2.1"}
	}
	var all []peer.Format
	for _, variant := range variants {
		for _, rows := range []int{smallBatches, mediumBatches, largeBatches} {
			all = append(all, peer.Format{Engine: engine, Variant: variant, BatchRows: rows})
		}
	}
	return all
}

// checkFormat has the worker read its own file back, and compares every value with d's.
func (s *session) checkFormat(worker *peer.Native, d *dataset, f peer.Format, path string) error {
	got, err := worker.DigestOfFormat(f, path, s.inMemory())
	if err != nil {
		return err
	}
	return checkRows("its file", got, d.digest)
}

// formatRival is Lance or Vortex. Each has a figure of its own, and so stays in a race as long as
// cowseg does.
type formatRival struct {
	engine     string
	atLeast    float64      // the target against it, if there is one
	contenders []*contender // one for each of its settings
}

// formatRivals returns Lance and Vortex as writers of d. The worker is nil, or has d staged.
func (s *session) formatRivals(worker *peer.Native, d *dataset, lanceTarget float64) []formatRival {
	if worker == nil {
		return nil
	}
	rivals := []formatRival{{engine: peer.Lance, atLeast: lanceTarget}, {engine: peer.Vortex}}
	for i := range rivals {
		rival := &rivals[i]
		for _, f := range s.formats(d.name, rival.engine) {
			write := func(path string) (time.Duration, error) { return worker.WriteFormat(f, path) }
			c := s.checkedWriter(write, func(path string) error { return s.checkFormat(worker, d, f, path) })
			c.name = rival.engine
			c.settings = f.String()
			rival.contenders = append(rival.contenders, c)
		}
	}
	return rivals
}

// formatReaders returns Lance and Vortex as readers of their own files of d, which the worker has staged.
func (s *session) formatReaders(worker *peer.Native, d *dataset) ([]formatRival, error) {
	rivals := []formatRival{{engine: peer.Lance}, {engine: peer.Vortex}}
	for i := range rivals {
		rival := &rivals[i]
		for _, f := range s.formats(d.name, rival.engine) {
			c, err := s.formatReader(worker, d, f)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", rival.engine, err)
			}
			rival.contenders = append(rival.contenders, c)
		}
	}
	return rivals, nil
}

func (s *session) formatReader(worker *peer.Native, d *dataset, f peer.Format) (*contender, error) {
	path := s.inMemory()
	if _, err := worker.WriteFormat(f, path); err != nil {
		return nil, err
	}
	if err := s.checkFormat(worker, d, f, path); err != nil {
		return nil, err
	}
	size, err := sizeOf(path)
	return &contender{name: f.Engine, settings: f.String(), run: func(int) (lap, error) {
		rows, elapsed, err := worker.ScanFormat(f, path)
		if err == nil {
			err = checkCount("rows", rows, d.rows)
		}
		return lap{elapsed, size}, err
	}}, err
}
