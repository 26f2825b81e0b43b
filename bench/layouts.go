package main

import (
	"fmt"
	"strings"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/block"
)

// The Go peers that write Parquet.
const (
	parquetGo = "parquet-go"
	arrowGo   = "Arrow Go"
)

// tuning is how much a peer is told about the columns. cowseg is told nothing.
type tuning string

const (
	untuned      tuning = "default encodings"
	allPacked    tuning = "chosen encodings, all compressed"
	selective    tuning = "chosen encodings, compressed where it pays"
	plainNumbers tuning = "chosen encodings, fewer dictionaries"
)

// writerSettings is one candidate setting of a peer's Parquet writer.
type writerSettings struct {
	tuning       tuning
	rowGroupRows int
}

func (w writerSettings) String() string {
	return fmt.Sprintf("%s; row groups of %d", w.tuning, w.rowGroupRows)
}

const smallGroups, mediumGroups, largeGroups = 32 << 10, 128 << 10, 1 << 20

// bestWriterSettings has, for each dataset and peer, the fastest candidate
// whose file is at most 5% larger than with the peer's default encodings.
// -all-settings shows them all.
var bestWriterSettings = map[string]map[string]writerSettings{
	"wide107": {
		parquetGo: {plainNumbers, largeGroups}, arrowGo: {selective, mediumGroups},
		peer.PyArrow: {selective, largeGroups}, peer.Polars: {untuned, largeGroups}, peer.DuckDB: {allPacked, smallGroups},
	},
	"narrow": {
		parquetGo: {selective, largeGroups}, arrowGo: {selective, largeGroups},
		peer.PyArrow: {selective, largeGroups}, peer.Polars: {untuned, smallGroups}, peer.DuckDB: {allPacked, smallGroups},
	},
	"real": {
		parquetGo: {selective, largeGroups}, arrowGo: {selective, largeGroups},
		peer.PyArrow: {selective, largeGroups}, peer.Polars: {untuned, largeGroups}, peer.DuckDB: {allPacked, smallGroups},
	},
}

// bestReaderSettings has the layout of wide107 that each peer reads fastest.
var bestReaderSettings = map[string]writerSettings{
	parquetGo: {selective, largeGroups}, arrowGo: {plainNumbers, mediumGroups},
	peer.PyArrow: {selective, largeGroups}, peer.Polars: {untuned, largeGroups},
}

// writerSettings returns the settings at which to run a peer on a dataset.
func (s *session) writerSettings(dataset, name string) []writerSettings {
	if !s.allSettings {
		return []writerSettings{bestWriterSettings[dataset][name]}
	}
	return candidateSettings(name)
}

// readerSettings returns the settings of the files that a peer is to read.
func (s *session) readerSettings(name string) []writerSettings {
	if !s.allSettings {
		return []writerSettings{bestReaderSettings[name]}
	}
	return candidateSettings(name)
}

func candidateSettings(name string) []writerSettings {
	tunings := []tuning{untuned, allPacked, selective, plainNumbers}
	switch name {
	case peer.Polars:
		tunings = tunings[:1]
	case peer.DuckDB:
		tunings = tunings[:2]
	}
	var all []writerSettings
	for _, t := range tunings {
		for _, rows := range []int{smallGroups, mediumGroups, largeGroups} {
			all = append(all, writerSettings{t, rows})
		}
	}
	return all
}

func (w writerSettings) layout(schema *block.Schema, codec string) peer.Layout {
	layout := peer.Layout{Codec: codec, RowGroupRows: w.rowGroupRows}
	if w.tuning != untuned {
		for _, name := range schema.Names() {
			family, _, _ := strings.Cut(name, "_")
			choice := w.choose(family)
			choice.Compress = choice.Compress || w.tuning == allPacked
			layout.Columns = append(layout.Columns, choice)
		}
	}
	return layout
}

// choose picks the encoding for a family of columns as one who knows their
// values would.
func (w writerSettings) choose(family string) peer.Column {
	switch family {
	case "trace":
		return peer.Column{Encoding: peer.Lengths}
	case "url":
		return peer.Column{Encoding: peer.Lengths, Compress: true}
	case "date":
		return peer.Column{Encoding: peer.Delta, Compress: true}
	case "score", "ratio", "flag":
		return peer.Column{Encoding: peer.Plain}
	case "ref", "kind", "tag", "name", "status", "origin", "destination":
		return peer.Column{Encoding: peer.Dictionary}
	case "price":
		if w.tuning == plainNumbers {
			return peer.Column{Encoding: peer.Plain, Compress: true}
		}
		return peer.Column{Encoding: peer.Dictionary}
	case "delay", "distance":
		if w.tuning != plainNumbers {
			return peer.Column{Encoding: peer.Dictionary}
		}
	}
	return peer.Column{Encoding: peer.Delta}
}
