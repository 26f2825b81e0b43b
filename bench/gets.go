package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/table"
)

// A getter gets the row of one key.
type getter func(key block.View) (found bool, err error)

// getRace is the state of the measure of point gets.
type getRace struct {
	*session
	rows, gets int // in a table, and in a round
	rng        *rand.Rand
}

// measureGets times gets of one key, present and absent.
func measureGets(s *session) error {
	g := getRace{session: s, rows: s.scaled(1_000_000), gets: s.scaled(10_000), rng: rand.New(rand.NewPCG(seed, 0))}
	all := wide107().Schema()
	keyAndTime, err := all.Project("trace_id", "ts")
	if err != nil {
		return err
	}
	keyAndTime, err = keyAndTime.WithKey("trace_id")
	if err != nil {
		return err
	}
	wide, err := g.snapshotOf(all, 1)
	if err != nil {
		return err
	}
	defer wide.Close()
	narrow, err := g.snapshotOf(keyAndTime, 1)
	if err != nil {
		return err
	}
	defer narrow.Close()
	// A miss asks each segment, and wide rows fill more memtables.
	segments := len(wide.Describe().Segments)
	narrowInParts, err := g.snapshotOf(keyAndTime, segments)
	if err != nil {
		return err
	}
	defer narrowInParts.Close()

	fiftyColumns := make([]string, 50) // spread evenly, so that they are of every kind
	for i := range fiftyColumns {
		fiftyColumns[i] = all.Field(i * all.Len() / len(fiftyColumns)).Name
	}
	five := g.ours(report.Us, wide, fiveColumns, true)
	fifty := g.ours(report.Us, wide, fiftyColumns, true)
	wideMiss := g.ours(report.Us, wide, nil, false)
	narrowMiss := g.ours("2 columns", narrow, nil, false)
	partsMiss := g.ours("2 columns", narrowInParts, nil, false)
	field := []*contender{five, fifty, wideMiss, narrowMiss, partsMiss}
	var pebbleHit, pebbleMiss *contender
	if !s.alone {
		get, err := g.pebble()
		if err != nil {
			return err
		}
		pebbleHit = g.contender(pebbleName, get, true)
		pebbleMiss = g.contender(pebbleName, get, false)
		field = append(field, pebbleHit, pebbleMiss)
	}
	if err := s.warmUp(field...); err != nil {
		return err
	}
	if err := s.race(field...); err != nil {
		return err
	}

	const miss = "a miss in 107 columns and %d segments, against 2 columns and %d"
	g.compare(fmt.Sprintf(miss, segments, len(narrowInParts.Describe().Segments)), wideMiss, partsMiss, 1.2)
	g.compare(fmt.Sprintf(miss+", as one load leaves them", segments, len(narrow.Describe().Segments)), wideMiss, narrowMiss, 0)
	if !s.alone {
		g.compare("a get of 5 columns", five, pebbleHit, 0)
		g.compare("a get of 50 columns", fifty, pebbleHit, 0)
		g.compare("a miss in 107 columns", wideMiss, pebbleMiss, 0)
	}
	return nil
}

// compare records the time of one get.
func (g getRace) compare(title string, ours, baseline *contender, atMost float64) {
	g.record(cost{title: title, unit: "µs", perSecond: 1e6 / float64(g.gets), atMost: atMost}.figure(ours, baseline))
}

// snapshotOf loads these columns of wide107 into a new table, in so many loads.
func (g getRace) snapshotOf(schema *block.Schema, loads int) (*table.Snapshot, error) {
	d, err := g.wide(g.rows)
	if err != nil {
		return nil, err
	}
	t, err := g.createTable(g.inMemory(), table.Definition{Schema: schema}, table.Options{})
	if err != nil {
		return nil, err
	}
	g.afterwards(t.Close)
	batches := make([]block.View, len(d.batches))
	for i, batch := range d.batches {
		b, err := batch.Conform(schema)
		if err != nil {
			return nil, err
		}
		defer b.Release()
		batches[i] = b.View()
	}
	loads = min(loads, len(batches))
	for i := range loads {
		if err := t.load(batches[i*len(batches)/loads : (i+1)*len(batches)/loads]); err != nil {
			return nil, err
		}
	}
	return t.Snapshot(g.ctx)
}

func (g getRace) pebble() (getter, error) {
	d, err := g.wide(g.rows)
	if err != nil {
		return nil, err
	}
	t, err := peer.NewPebbleTable(g.onDisk(), peer.PebbleSettings{Tuned: true, SkipWAL: true})
	if err != nil {
		return nil, err
	}
	g.afterwards(t.Close)
	if err := t.Fill(d.batches); err != nil {
		return nil, err
	}
	_, err = t.Contents() // which fills its cache
	return t.Getter(), err
}

func (g getRace) ours(name string, snapshot *table.Snapshot, columns []string, present bool) *contender {
	return g.contender(name, func(key block.View) (bool, error) {
		rows, found, err := snapshot.Lookup(g.ctx, key, columns...)
		if err != nil {
			return false, err
		}
		defer rows.Release()
		return found[0] && rows.Len() == 1, nil
	}, present)
}

// contender gets new random keys in each round, which are all present or all absent.
func (g getRace) contender(name string, get getter, present bool) *contender {
	timer := g.timeOurs
	if name == pebbleName {
		timer = timePeer
	}
	return &contender{name: name, run: func(int) (l lap, err error) {
		numbers := make([]int, g.gets)
		for i := range numbers {
			numbers[i] = g.rng.IntN(g.rows)
			if !present {
				numbers[i] += g.rows
			}
		}
		keys := wide107().Pick(numbers)
		defer keys.Release()
		l.elapsed, err = timer(func() error {
			for i, number := range numbers {
				found, err := get(keys.View().Slice(i, i+1))
				if err != nil {
					return err
				}
				if found != present {
					return fmt.Errorf("row %d of %d was found: %t", number, g.rows, found)
				}
			}
			return nil
		})
		return l, err
	}}
}
