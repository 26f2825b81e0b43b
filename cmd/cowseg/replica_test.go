package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/block/blocktest"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
)

// replicaRig is a source of random columns, and a replica of it for each format of the changes.
type replicaRig struct {
	t      *testing.T
	r      *rand.Rand
	dir    string
	source *table.Table
	keys   []testkit.Row // rows whose keys the loads choose from
}

var changeFormats = []string{"csv", "jsonl", "arrow"}

func TestChangesKeepAReplicaEqualToItsSource(t *testing.T) {
	r := testkit.Rand(t)
	for range testkit.Rounds(1) {
		for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked, binlog.After} {
			t.Run(mode.String(), func(t *testing.T) {
				rig := newReplicaRig(t, r, mode)
				for range 3 {
					since := rig.source.Version()
					for range 1 + r.IntN(3) {
						rig.changeSource()
						rig.maybeRewriteSource()
					}
					for _, format := range changeFormats {
						rig.catchUp(format, since)
					}
				}
			})
		}
	}
}

func newReplicaRig(t *testing.T, r *rand.Rand, mode binlog.Mode) *replicaRig {
	fields := blocktest.Schema(r, 1+r.IntN(2), 1+r.IntN(8), 2)
	schema, err := fields.Add(block.Field{Name: "seq", Type: column.Int8.Type(), Nullable: true})
	require.NoError(t, err)
	schema, err = schema.WithSequence("seq")
	require.NoError(t, err)
	t.Log(schema, schema.KeyNames())

	rig := &replicaRig{t: t, r: r, dir: t.TempDir(), keys: blocktest.Rows(r, schema, 20)}
	create := func(name string) *table.Table {
		tab, err := table.Create(t.Context(), rig.store(name), table.Definition{Schema: schema, Binlog: mode}, table.Options{})
		require.NoError(t, err)
		return tab
	}
	rig.source = create("source")
	t.Cleanup(func() { require.NoError(t, rig.source.Close()) })
	for _, format := range changeFormats {
		require.NoError(t, create(format).Close())
	}
	return rig
}

func (g *replicaRig) store(name string) storage.Store {
	return storage.NewLocal(filepath.Join(g.dir, name))
}

// changeSource commits writes and deletes of a few keys. Some of its loads replace the table.
func (g *replicaRig) changeSource() {
	t, schema := g.t, g.source.Schema()
	load, err := g.source.Begin(t.Context(), table.LoadOptions{Replace: g.r.IntN(4) == 0, MemtableSize: 1})
	require.NoError(t, err)
	defer load.Close()
	for range 2 {
		rows := blocktest.Rows(g.r, schema, 10)
		deletes := make([]bool, len(rows))
		for i, row := range rows {
			deletes[i] = g.r.IntN(4) == 0
			key := g.keys[g.r.IntN(len(g.keys))]
			for _, col := range schema.Key() {
				row[col] = key[col]
			}
		}
		b := testkit.Block(t, schema, rows...)
		require.NoError(t, load.Apply(t.Context(), b.View(), deletes))
	}
	_, err = load.Commit(t.Context())
	require.NoError(t, err)
}

// maybeRewriteSource commits a delete by filter, a restore or nothing. After either of the two, a key's
// sequence value may be lower than it has been.
func (g *replicaRig) maybeRewriteSource() {
	high, err := segment.ParseFilter(g.source.Schema(), "seq >= 0")
	require.NoError(g.t, err)
	switch g.r.IntN(4) {
	case 0:
		_, err = g.source.Delete(g.t.Context(), table.DeleteOptions{Filters: []segment.Filter{high}})
	case 1:
		_, err = g.source.Restore(g.t.Context(), g.r.Int64N(g.source.Version()), table.RestoreOptions{})
	}
	require.NoError(g.t, err)
}

// catchUp gives a replica the source's changes since a version, and compares the two.
func (g *replicaRig) catchUp(format string, since int64) {
	mode := "detail"
	if g.source.Definition().Binlog != binlog.After && g.r.IntN(2) == 0 {
		mode = "min-delta"
	}
	changes := g.cowseg("changes", filepath.Join(g.dir, "source"), "--since", strconv.FormatInt(since, 10), "--mode", mode, "--format", format)
	file := filepath.Join(g.dir, "changes")
	require.NoError(g.t, os.WriteFile(file, changes, 0o666))
	flags := [][]string{nil, {"--skip-unchanged"}, {"--memtable-size", "1"}}[g.r.IntN(3)]
	g.cowseg(slices.Concat([]string{"load", filepath.Join(g.dir, format), file, "--changes"}, flags)...)

	// JSON tells all values apart but NaNs, whose payload only Arrow keeps.
	rows := func(name string) string {
		return string(g.cowseg("scan", filepath.Join(g.dir, name), "--ordered", "--format", "jsonl"))
	}
	require.Equal(g.t, rows("source"), rows(format), "after %s as %s", mode, format)
}

// cowseg runs a command that must succeed, and returns its output.
func (g *replicaRig) cowseg(args ...string) []byte {
	var stdout, stderr bytes.Buffer
	code := (&app{stdout: &stdout, stderr: &stderr}).run(g.t.Context(), args)
	require.Zero(g.t, code, fmt.Sprintln(args, &stderr))
	return stdout.Bytes()
}
