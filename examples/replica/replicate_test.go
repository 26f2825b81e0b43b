package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
)

func newSource(t *testing.T, mode binlog.Mode, key ...string) (*table.Table, *storagetest.Faulty) {
	store := storagetest.NewFaulty(storage.NewMemory())
	schema, err := block.ParseSchema("k int64, v string not null")
	require.NoError(t, err)
	schema, err = schema.WithKey(key...)
	require.NoError(t, err)
	source, err := table.Create(t.Context(), store, table.Definition{Schema: schema, Binlog: mode}, table.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source, store
}

// load commits rows such as "1,a"; one that begins with "-" is a delete.
func load(t *testing.T, to *table.Table, texts ...string) {
	l, err := to.Begin(t.Context(), table.LoadOptions{})
	require.NoError(t, err)
	defer l.Close()
	for _, text := range texts {
		text, isDelete := strings.CutPrefix(text, "-")
		values := make([]column.Value, l.Schema().Len())
		for i, field := range strings.Split(text, ",") {
			values[i], err = l.Schema().Field(i).Type.Parse(field)
			require.NoError(t, err)
		}
		row, err := block.FromRows(l.Schema(), values)
		require.NoError(t, err)
		defer row.Release()
		require.NoError(t, l.Apply(t.Context(), row.View(), []bool{isDelete}))
	}
	_, err = l.Commit(t.Context())
	require.NoError(t, err)
}

// noLeaks fails the test if it leaves a column unreleased. It needs -race or -tags invariants.
func noLeaks(t *testing.T) {
	check := column.WatchLeaks()
	t.Cleanup(func() { require.NoError(t, check()) })
}

// rowsIn returns a table's rows as text. They are sorted unless the table has no key, when their order counts.
func rowsIn(t *testing.T, store storage.Store) (rows []string) {
	handle, err := table.Open(t.Context(), store, table.Options{})
	require.NoError(t, err)
	defer handle.Close()
	s, err := handle.Snapshot(t.Context())
	require.NoError(t, err)
	defer s.Close()
	for b, err := range s.Scan(t.Context(), table.ScanOptions{}) {
		require.NoError(t, err)
		for i := range b.Len() {
			rows = append(rows, fmt.Sprint(b.View().Row(i)))
		}
		b.Release()
	}
	if len(s.Schema().Key()) > 0 {
		slices.Sort(rows)
	}
	return rows
}

func TestReplicaFollowsUpdatesDeletesAndAddedColumns(t *testing.T) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.After} {
		synctest.Test(t, func(t *testing.T) {
			noLeaks(t)
			source, from := newSource(t, mode, "k")
			load(t, source, "1,a", "2,a", "3,a")
			load(t, source, "-3,a")

			to, report, done := storage.NewMemory(), new(strings.Builder), make(chan error)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { done <- replicate(ctx, from, to, true, report) }()
			requireInStep := func() {
				time.Sleep(time.Second) // the bubble's clock: the follower has polled and is idle again
				require.Equal(t, rowsIn(t, from), rowsIn(t, to))
			}
			requireInStep()
			load(t, source, "1,b", "-2,a", "4,b")
			requireInStep()
			_, err := source.AddColumns(t.Context(), block.Field{Name: "note", Type: column.String.Type(), Nullable: true})
			require.NoError(t, err)
			load(t, source, "4,c,noted")
			requireInStep()

			cancel()
			require.ErrorIs(t, <-done, context.Canceled)
			require.Equal(t, `version 2: 2 inserted, 0 updated, 0 deleted
version 3: 1 inserted, 1 updated, 1 deleted
version 4: 0 inserted, 0 updated, 0 deleted
version 5: 0 inserted, 1 updated, 0 deleted
`, report.String())
		})
	}
}

// Without a key, a commit that is applied twice shows.
func TestReplicaThatDiesAtAnyStorageCallAppliesEachCommitOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		noLeaks(t)
		for n, died := 1, true; died; n++ {
			source, from := newSource(t, binlog.Full)
			to := storagetest.NewFaulty(storage.NewMemory())
			to.FailFrom(n, storagetest.After)
			for _, rows := range [][]string{{"1,a", "1,a"}, {"2,b"}} {
				load(t, source, rows...)
				if died = replicate(t.Context(), from, to, false, io.Discard) != nil; died {
					break
				}
			}
			to.Heal()
			require.NoError(t, replicate(t.Context(), from, to, false, io.Discard))
			require.Equal(t, rowsIn(t, from), rowsIn(t, to))
		}
	})
}

func TestReplicaRefusesAnotherSource(t *testing.T) {
	to := storage.NewMemory()
	first, from := newSource(t, binlog.Full, "k")
	load(t, first, "1,a")
	require.NoError(t, replicate(t.Context(), from, to, false, io.Discard))
	_, other := newSource(t, binlog.Full, "k")
	require.ErrorContains(t, replicate(t.Context(), other, to, false, io.Discard), "did not come from this source")
}

func TestReplicaStopsAtAColumnThatWasDroppedAndAddedAgain(t *testing.T) {
	to := storage.NewMemory()
	source, from := newSource(t, binlog.Full, "k")
	load(t, source, "1,a")
	require.NoError(t, replicate(t.Context(), from, to, false, io.Discard))
	last := source.Schema().Field(1)
	last.Nullable = true
	_, err := source.Alter(t.Context(), table.AlterOptions{Drop: []string{last.Name}, Add: []block.Field{last}})
	require.NoError(t, err)
	require.ErrorContains(t, replicate(t.Context(), from, to, false, io.Discard), "make the replica anew")
}

func TestReplicaWithoutAKeyStopsAtADelete(t *testing.T) {
	to := storage.NewMemory()
	source, from := newSource(t, binlog.Full)
	load(t, source, "1,a")
	require.NoError(t, replicate(t.Context(), from, to, false, io.Discard))
	_, err := source.Delete(t.Context(), table.DeleteOptions{All: true})
	require.NoError(t, err)
	require.ErrorContains(t, replicate(t.Context(), from, to, false, io.Discard), "has no key to find them by")
}
