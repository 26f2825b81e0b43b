package main

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/internal/test/workload"
)

// narrowRows is the size of a load of narrow.
const narrowRows = 10_000_000

// randomKeys returns keys that are uniform below 2⁴⁰. Among 10M of them some 45 repeat.
func randomKeys(rows int) []int {
	return drawKeys(rows, func(r *rand.Rand) int { return int(r.Int64N(1 << 40)) })
}

// skewedKeys returns keys that are skewed over as many values as there are rows.
func skewedKeys(rows int) []int {
	return drawKeys(rows, func(r *rand.Rand) int { return int(float64(rows) * math.Pow(r.Float64(), 3)) })
}

func drawKeys(rows int, draw func(*rand.Rand) int) []int {
	r := rand.New(rand.NewPCG(seed, 0))
	keys := make([]int, rows)
	for i := range keys {
		keys[i] = draw(r)
	}
	return keys
}

// narrowWithKeys returns rows of narrow with these keys, and apart from them the last row of each key.
// Each batch has other values, so a table that keeps the wrong row of a key fails its check.
func narrowWithKeys(keys []int) (all, last *dataset) {
	all = new(dataset)
	last = new(dataset)
	g := workload.Narrow(seed)
	batches := slices.Collect(slices.Chunk(keys, workload.BatchRows))
	for i, batch := range batches {
		all.add(g.Revision(i).Pick(batch))
	}
	seen := make(map[int]bool, len(keys))
	for i, batch := range slices.Backward(batches) {
		var unseen []int
		for _, key := range batch {
			if !seen[key] {
				seen[key] = true
				unseen = append(unseen, key)
			}
		}
		if len(unseen) > 0 {
			last.add(g.Revision(i).Pick(unseen))
		}
	}
	return all, last
}

// narrowLoads is the loads of one input by each build.
type narrowLoads struct {
	ours    *commandLoad
	earlier *commandLoad // nil without -before
	kept    *dataset     // the last row of each key
}

func (s *session) newNarrowLoads(keys []int) (narrowLoads, error) {
	all, kept := narrowWithKeys(keys)
	defer all.release()
	s.afterwards(func() error {
		kept.release()
		return nil
	})
	files := []arrowFile{{path: s.inMemory(), digest: kept.digest}}
	loadBy := func(b build) *commandLoad {
		l := s.commandLoadBy(b, files, "--key", "id")
		l.name = b.name
		return l
	}
	loads := narrowLoads{ours: loadBy(thisBuild), kept: kept}
	if earlier, ok := s.earlierBuild(); ok {
		loads.earlier = loadBy(earlier)
	}
	return loads, all.writeIPC(files[0].path)
}

func (l narrowLoads) contenders() []*contender {
	if l.earlier == nil {
		return []*contender{&l.ours.contender}
	}
	return []*contender{&l.ours.contender, &l.earlier.contender}
}

// checkNarrowLoads reads back the rows and the binlog of each build's last table.
func (s *session) checkNarrowLoads(loads narrowLoads) error {
	for _, l := range []*commandLoad{loads.ours, loads.earlier} {
		if l == nil {
			continue
		}
		t, err := s.openTable(l.dir)
		if err != nil {
			return err
		}
		if err := t.checkLoaded(loads.kept); err != nil {
			return err
		}
	}
	return nil
}

// measureNarrowLoad loads narrow with random keys, and with skewed ones. Both take part in one
// race, since the second is compared with the first.
func measureNarrowLoad(s *session) error {
	const randomStage, skewedStage = "narrow/random", "narrow/skewed"
	s.dropDataset()
	rows := s.scaled(narrowRows)
	random, err := s.newNarrowLoads(randomKeys(rows))
	if err != nil {
		return err
	}
	var skewed narrowLoads
	field := random.contenders()
	if s.stages[len(s.stages)-1].name == skewedStage {
		skewed, err = s.newNarrowLoads(skewedKeys(rows))
		if err != nil {
			return err
		}
		field = append(field, skewed.contenders()...)
	}
	if err := s.race(field...); err != nil {
		return err
	}

	compare := func(title string, atLeast float64, ours *contender, rivals ...*contender) {
		title = "keyed load of " + report.Count(rows) + " narrow rows, " + title
		s.record(speed{title, float64(rows), "rows/s", atLeast}.figure(ours, rivals...))
	}
	if s.stage(randomStage) {
		compare("random keys", 2, &random.ours.contender, random.contenders()[1:]...)
		peers, err := s.loadByPeers(random.kept)
		if err != nil {
			return err
		}
		for _, c := range peers {
			compare("random keys, against "+c.name, 0, &random.ours.contender, c)
		}
	}
	if s.stage(skewedStage) {
		withRandomKeys := random.ours.contender
		withRandomKeys.name = "random keys"
		compare("skewed keys", 1, &skewed.ours.contender, &withRandomKeys)
		if skewed.earlier != nil {
			compare("skewed keys, against the earlier build", 0, &skewed.ours.contender, &skewed.earlier.contender)
		}
	}
	return errors.Join(s.checkNarrowLoads(random), s.checkNarrowLoads(skewed))
}

// loadByPeers gives Pebble and DuckDB one round each of d, whose keys are distinct, and checks what
// they stored.
func (s *session) loadByPeers(d *dataset) (field []*contender, err error) {
	engines, err := s.keyedEngines(d.schema(), true)
	if err != nil {
		return nil, err
	}
	for _, e := range engines {
		if e.name != pebbleName && e.name != peer.DuckDB {
			continue
		}
		c := e.loads(d)
		c.mostRounds = 1
		if err := s.race(c); err != nil {
			return nil, err
		}
		e.updater = newUpdaterOf(workload.Narrow(seed), e.table, digestOfAll(d.batches, e.table.Digest))
		if err := errors.Join(e.check(), e.close()); err != nil {
			return nil, err
		}
		field = append(field, c)
	}
	return field, nil
}
