package main

import (
	"errors"
	"fmt"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/table"
)

// The names of the keyed engines that package peer does not name.
const (
	fullName   = "binlog full"
	linkedName = "binlog linked"
	offName    = "binlog off"
	pebbleName = "Pebble"
)

// keyedEngine is a system that takes the keyed loads, and its current table.
type keyedEngine struct {
	name, settings string
	create         func(dir string) (peer.Keyed, error)

	dir     string
	table   peer.Keyed
	updater *updater
}

// loads is a contender that loads d into a new table each round, in place of the last.
func (e *keyedEngine) loads(d *dataset) *contender {
	return &contender{name: e.name, settings: e.settings, run: func(int) (l lap, err error) {
		if err := errors.Join(e.close(), remove(e.dir)); err != nil {
			return l, err
		}
		t, err := e.create(e.dir)
		if err != nil {
			return l, err
		}
		e.table = t
		l.elapsed, err = t.Upsert(d.batches)
		if err != nil {
			return l, err
		}
		l.bytes, err = sizeOf(e.dir)
		return l, err
	}}
}

// updates is a contender that updates n random rows each round, and reports the bytes that this
// adds to the table's folder.
func (e *keyedEngine) updates(n int) *contender {
	c := e.updater.contender(e.name, n)
	c.settings = e.settings
	if e.name == pebbleName || e.name == peer.DuckDB {
		return c // they reuse and remove files, so the folder's growth says nothing
	}
	update := c.run
	c.run = func(round int) (lap, error) {
		before, err := sizeOf(e.dir)
		if err != nil {
			return lap{}, err
		}
		l, err := update(round)
		if err != nil {
			return l, err
		}
		after, err := sizeOf(e.dir)
		l.bytes = after - before
		return l, err
	}
	return c
}

func (e *keyedEngine) close() error {
	t := e.table
	e.table = nil
	if t == nil {
		return nil
	}
	return t.Close()
}

// check compares all that is stored with what must be, given how much the engine logs.
func (e *keyedEngine) check() error {
	want := e.updater.want
	switch e.name {
	case offName:
		want = peer.Contents{Rows: want.Rows}
	case peer.Lance:
		want = peer.Contents{Rows: want.Rows, Records: want.Records - want.BeforeImages.Rows}
	}
	got, err := e.table.Contents()
	if err == nil {
		err = checkContents(got, want)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.name, err)
	}
	return nil
}

// The first of each list did best over the three stages. -all-settings runs the rest.
var (
	pebbleCandidates = []peer.PebbleSettings{
		{Tuned: true, Writers: 2}, {Tuned: true, Writers: 1}, {Tuned: true, SkipWAL: true, Writers: 1}, {Writers: 1},
	}
	duckDBCandidates = []peer.DuckDBSettings{{}, {Uncompressed: true}, {Replace: true}}
	lanceCandidates  = []peer.LanceSettings{{Format: "stable"}, {Format: "stable", Index: true}, {Format: "2.0"}}
)

func candidates[T any](s *session, all []T) []T {
	if s.allSettings {
		return all
	}
	return all[:1]
}

// keyedEngines returns ours in each mode of the binlog, and then the peers if they are wanted.
func (s *session) keyedEngines(schema *block.Schema, withPeers bool) (engines []*keyedEngine, err error) {
	add := func(name, settings string, create func(dir string) (peer.Keyed, error)) {
		e := &keyedEngine{name: name, settings: settings, create: create, dir: s.onDisk()}
		s.afterwards(e.close)
		engines = append(engines, e)
	}
	addOurs := func(name string, mode binlog.Mode) {
		add(name, "", func(dir string) (peer.Keyed, error) {
			return s.createTable(dir, table.Definition{Schema: schema, Binlog: mode}, table.Options{})
		})
	}
	addOurs(fullName, binlog.Full)
	addOurs(offName, binlog.Off)
	addOurs(linkedName, binlog.Linked)
	if s.alone || !withPeers {
		return engines, nil
	}
	for _, settings := range candidates(s, pebbleCandidates) {
		add(pebbleName, fmt.Sprintf("%+v", settings), func(dir string) (peer.Keyed, error) { return peer.NewPebbleTable(dir, settings) })
	}
	if !s.hasNativePeers() {
		return engines, nil
	}
	for _, settings := range candidates(s, lanceCandidates) {
		worker, err := s.native()
		if err != nil {
			return nil, err
		}
		exchange := s.inMemory()
		add(peer.Lance, fmt.Sprintf("%+v", settings), func(dir string) (peer.Keyed, error) {
			return peer.NewLanceTable(worker, dir, exchange, schema, settings), nil
		})
	}
	for _, settings := range candidates(s, duckDBCandidates) {
		worker, err := s.native()
		if err != nil {
			return nil, err
		}
		exchange := s.inMemory()
		add(peer.DuckDB, fmt.Sprintf("%+v", settings), func(dir string) (peer.Keyed, error) {
			return peer.NewDuckDBTable(worker, dir, exchange, schema, settings)
		})
	}
	return engines, nil
}
