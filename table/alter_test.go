package table_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

func dropping(names ...string) table.AlterOptions { return table.AlterOptions{Drop: names} }

func adding(fields string) table.AlterOptions {
	return table.AlterOptions{Add: must(block.ParseSchema(fields)).Fields()}
}

func renaming(old, name string) table.AlterOptions {
	return table.AlterOptions{Rename: map[string]string{old: name}}
}

func widening(fields string) table.AlterOptions {
	opts := table.AlterOptions{Widen: map[string]column.Type{}}
	for _, f := range must(block.ParseSchema(fields)).Fields() {
		opts.Widen[f.Name] = f.Type
	}
	return opts
}

func (f *fixture) alter(opts table.AlterOptions) table.Commit {
	f.t.Helper()
	c, err := f.Alter(f.t.Context(), opts)
	require.NoError(f.t, err)
	return c
}

// eachLiveFile gives use the live segments as any Parquet reader would see them.
func (f *fixture) eachLiveFile(use func(*segment.Reader)) {
	ctx := f.t.Context()
	for _, s := range f.describe().Segments {
		r := must(segment.Open(ctx, s.Name, must(f.store.Open(ctx, s.Name))))
		use(r)
		require.NoError(f.t, r.Close())
	}
}

// requireReadableByName fails if a reader that knows no ids would take a file's column for another.
func (f *fixture) requireReadableByName() {
	f.t.Helper()
	f.eachLiveFile(func(r *segment.Reader) {
		for _, stored := range r.Schema().Fields() {
			if at := f.Schema().Index(stored.Name); at >= 0 {
				require.Equal(f.t, f.Schema().Field(at).ID, stored.ID, stored.Name)
				require.Equal(f.t, f.Schema().Field(at).Type, stored.Type, stored.Name)
			}
		}
	})
}

func TestADropTouchesNoFileAndAFullCompactionErasesTheColumn(t *testing.T) {
	def := keyed(t, "k int64, secret string, at timestamp(us), v string")
	def.Codec = segment.Uncompressed
	def.Indexes = []string{"secret"}
	f := newFixture(t, def)
	f.load("1,swordfish,2024-01-01 00:00:00,a")
	holders := func() (names []string) {
		for _, name := range f.files(deltalog.DataDir) {
			if bytes.Contains(must(storage.ReadFile(t.Context(), f.store, name)), []byte("swordfish")) {
				names = append(names, name)
			}
		}
		return names
	}

	f.fail(storagetest.Open, deltalog.DataDir, storagetest.Before)
	f.fail(storagetest.Create, deltalog.DataDir, storagetest.Before)
	c := f.reopened().alter(dropping("secret", "at"))
	f.store.Heal()
	f.requireRows("1,a")
	require.Empty(t, f.Definition().Indexes)
	require.NotContains(t, f.commitText(c.Version), `"protocol"`, "files still need timestampNtz")
	requireSnapshot(t, f.reopened().snapshot(0))
	require.Len(t, holders(), 1)

	f.compact()
	f.clock.advance(time.Second)
	f.vacuum(0)
	require.Empty(t, holders())
	require.Zero(t, f.compact().Commits)
}

func TestAnAlterThatIsRefusedChangesNothing(t *testing.T) {
	def := keyed(t, "k int32, v string, s int32, n int64")
	def.Layout = flush.Layout{Buckets: 2}
	f := newFixture(t, def)
	f.load("1,a,1,1")
	files := f.files("")
	for reason, opts := range map[string]table.AlterOptions{
		"nothing to alter":          {},
		"in the key":                dropping("k"),
		"the sequence column":       dropping("s"),
		`"x"`:                       dropping("v", "x"),
		`there is a column "n"`:     renaming("v", "N"),
		"reserved":                  renaming("v", block.ChangeType),
		"does not hold every value": widening("n int32"),
		"must keep its kind":        widening("k float64"),
		"is int64 already":          widening("n int64"),
		`the index: `:               {Drop: []string{"v"}, Indexes: []string{"v"}},
		"must be nullable":          adding("w int8 not null"),
	} {
		_, err := f.Alter(t.Context(), opts)
		require.ErrorContains(t, err, reason)
	}
	require.Equal(t, files, f.files(""))

	old := newFixtureIn(t, deltalog.Format1, keyed(t, "k int32, v string"))
	for _, opts := range []table.AlterOptions{dropping("v"), renaming("v", "w"), widening("k int64"), {Blooms: []string{"v"}}} {
		_, err := old.Alter(t.Context(), opts)
		require.ErrorIs(t, err, table.ErrNeedsUpgrade)
	}
}

func TestTheKeyAndTheSequenceColumnCanBeRenamedAndWidened(t *testing.T) {
	def := withBinlog(keyed(t, "k int16, v string, s int32"), binlog.Linked)
	def.Layout = flush.Layout{PartitionBy: "k", Buckets: 4}
	def.Blooms = []string{"k"}
	f := newFixture(t, def)
	f.commit(f.open(table.LoadOptions{Label: "monday", Source: "db", Offset: 7}, "1,a,5", "2,a,5", "300,a,5", "-4,NULL,9"))
	f.load("2,b,6")
	must(f.SetHorizon(t.Context(), column.IntValue(3)))
	opts := widening("id int64, lsn int64")
	opts.Rename = map[string]string{"k": "id", "s": "lsn"}
	altered := f.alter(opts)
	require.NotContains(t, f.commitText(altered.Version), `"dataChange":true`)

	f = f.reopened()
	require.Equal(t, "id", f.Definition().Layout.PartitionBy)
	require.Equal(t, []string{"id"}, f.Definition().Blooms)
	require.Equal(t, "3", f.describe().Horizon)
	c := f.load("4,too old,8", "300,c,5000000000", "5000000000,d,1")
	require.Equal(t, [3]int64{1, 1, 1}, [3]int64{c.Stale, c.Updated, c.Inserted})
	f.requireRows("1,a,5", "2,b,6", "300,c,5000000000", "5000000000,d,1")
	f.requireReadableByName()
	for _, again := range []table.LoadOptions{{Label: "monday"}, {Source: "db", Offset: 7}} {
		_, err := f.Begin(t.Context(), again)
		require.ErrorIs(t, err, table.ErrDuplicate)
	}
}

func TestANameThatComesBackNeverShowsTheOldValues(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,old")
	f.load("2,old")
	early := f.open(table.LoadOptions{}, "3,old")
	late := f.open(table.LoadOptions{}, "4,old")
	gate := f.holdFirst(storagetest.Open, "_cowseg/turn")
	compactor := f.reopened()
	waitCompaction := inBackground(func() error {
		_, err := compactor.Compact(t.Context(), table.CompactOptions{Full: true})
		return err
	})
	<-gate.Reached() // the merge has written its segment

	f.alter(dropping("v"))
	f.commit(early)
	f.addColumn("V string")
	gate.Release()
	require.NoError(t, waitCompaction())
	_, err := late.Commit(t.Context())
	require.ErrorIs(t, err, flush.ErrConflict)

	f.requireRows("1,NULL", "2,NULL", "3,NULL")
	f.requireReadableByName()
	require.Equal(t, []string{"I 1,NULL @1", "I 2,NULL @2", "I 3,NULL @4"}, f.changes(table.Since(0), table.ScannerOptions{}))
}

func TestAnAlterCatchesUpWithWhatCommitsWhileItCopies(t *testing.T) {
	f := newFixture(t, keyed(t, "k int32, v string"))
	f.load("1,a", "2,a", "3,a")
	gate := f.holdFirst(storagetest.Create, deltalog.DataDir)
	wait := inBackground(func() error {
		_, err := f.Alter(t.Context(), widening("k int64"))
		return err
	})
	<-gate.Reached()
	f.load("2,b", "-3") // of the same handle, so the alter holds no lock
	f.reopened().load("4,c")
	gate.Release()
	require.NoError(t, wait())

	f.requireRows("1,a", "2,b", "4,c")
	f.requireReadableByName()
	require.Len(t, f.files(deltalog.DataDir), 3+3+2, "three sources, their copies, and two files of vectors")
}

func TestALateIndexIsInEverySegment(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string, w string"))
	f.load("1,a,x")
	open := f.open(table.LoadOptions{}, "2,b,y")
	f.alter(table.AlterOptions{Indexes: []string{"V"}, Blooms: []string{"w"}})
	requireIndexes := func() {
		f.eachLiveFile(func(r *segment.Reader) {
			require.Contains(t, r.Describe().Columns[1].Indexes, "inverted")
			require.Contains(t, r.Describe().Columns[2].Indexes, "bloom")
		})
	}
	requireIndexes()
	f.commit(open)
	f.compact()
	requireIndexes()
}

func TestAPreparedLoadIsNeverStrandedByAnAlter(t *testing.T) {
	def := keyed(t, "k int32, v string, w string")
	def.Indexes = []string{"v"}
	f := newFixture(t, def)
	p := f.prepare("tuesday", "1,a,x")
	unprepared := f.open(table.LoadOptions{}, "2,a,x")
	f.alter(dropping("v"))
	for _, opts := range []table.AlterOptions{renaming("w", "z"), widening("k int64"), adding("v string")} {
		_, err := f.Alter(t.Context(), opts)
		require.ErrorContains(t, err, "commit or abort it first")
	}
	f.load("1,y") // so that the prepared load is repaired
	must(f.reopened().CommitPrepared(t.Context(), p.ID))
	f.requireRows("1,x")

	f.alter(renaming("w", "z"))
	_, err := unprepared.Prepare(t.Context(), table.PrepareOptions{})
	require.ErrorIs(t, err, flush.ErrConflict)
}

func TestAGroupGoesOnAcrossAlters(t *testing.T) {
	const fields = "k int32, v string, w string"
	f := newFixture(t, keyed(t, fields))
	g := must(f.NewGroup(table.GroupOptions{}))
	defer g.Close()
	first := f.Schema()
	send := func(madeFor *block.Schema, fields, row string) {
		b, deletes := textRows(fields, row)
		defer b.Release()
		_, err := g.ApplyAs(t.Context(), madeFor, b.View(), deletes)
		require.NoError(t, err)
	}
	other := f.reopened()
	other.alter(widening("k int64"))
	send(nil, fields, "1,a,x")
	other.alter(renaming("v", "name"))
	send(nil, "k int64, name string, w string", "2,b,x")
	send(nil, fields, "3,c,x")
	other.alter(table.AlterOptions{Drop: []string{"w"}, Add: adding("w string").Add})
	send(first, fields, "4,d,x")
	f.requireRows("1,a,NULL", "2,b,NULL", "3,c,NULL", "4,d,NULL")
}

func TestAPositionInNetChangesSurvivesAWiderKey(t *testing.T) {
	for _, mode := range []binlog.Mode{binlog.Full, binlog.Linked} {
		f := newFixture(t, withBinlog(keyed(t, "k int8, v string, gone string"), mode))
		f.load("1,a,x", "2,a,x", "3,a,x", "4,a,x")
		f.load("1,b,x", "2,b,x", "3,a,y", "4,b,x")
		opts := table.ScannerOptions{Mode: table.MinDelta, BatchRows: 2}
		b := must(f.scanner(table.Since(1), opts).Poll(t.Context()))
		require.Equal(t, []string{"U- 1,a,x @2", "U+ 1,b,x @2"}, recordTexts(t, b))

		change := widening("k int64")
		change.Drop = []string{"gone"}
		f.alter(change)
		require.Equal(t, []string{"U- 2,a @2", "U+ 2,b @2", "U- 4,a @2", "U+ 4,b @2"}, f.reopened().changes(saved(b.Position), opts))
	}
}

func TestAFollowerKeepsToItsColumns(t *testing.T) {
	f := newFixture(t, keyed(t, "k int32, a int32, b int32"))
	s := f.scanner(table.Since(0), table.ScannerOptions{Follow: true, Columns: []string{"a"}, Filters: f.where("a > 1")})
	next := func() string {
		for {
			b := must(s.Poll(t.Context()))
			name := b.Block.Schema().Field(0).Name
			if records := recordTexts(t, b); len(records) > 0 {
				return name + ": " + strings.Join(records, ";")
			}
		}
	}
	f.load("1,2,0")
	require.Equal(t, "a: I 2 @1", next())
	swap := widening("b decimal(12,2)")
	swap.Rename = map[string]string{"a": "b", "b": "a"}
	f.alter(swap)
	f.load("2,0.50,9", "3,1.50,0")
	require.Equal(t, "b: I 1.50 @3", next())

	f.alter(dropping("b"))
	f.load("4,4")
	_, err := s.Poll(t.Context())
	require.ErrorIs(t, err, table.ErrProjection)
}

// In these tables, each change file has given _change_type the id that the next column gets.
func TestAColumnThatIsAddedToAReleasedTableIsNotItsChangeType(t *testing.T) {
	for _, name := range []string{"history", "after", "events"} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			tbl := openReleased(t, name)
			_, _, err := tbl.Upgrade(ctx)
			require.NoError(t, err)
			must(tbl.Alter(ctx, adding("fresh string")))
			rows := rowsAt(t, tbl, tbl.Version())
			changes := changesFrom(t, tbl, table.Position{})

			// From here on, columns are found by their ids.
			must(tbl.Alter(ctx, renaming(tbl.Schema().Field(0).Name, "first")))
			require.Equal(t, rows, rowsAt(t, tbl, tbl.Version()))
			require.Equal(t, changes, changesFrom(t, tbl, table.Position{}))
			must(tbl.Verify(ctx))
		})
	}
}

// alteredTable has vectors on both sides of an alter that rewrites every segment, which is version 3.
func alteredTable(t *testing.T, schema *block.Schema, mode binlog.Mode) *fixture {
	f := newFixture(t, table.Definition{Schema: schema, Binlog: mode, Indexes: []string{"v"}})
	f.load("1,a,x", "2,a,x", "3,a,x")
	f.load("2,b,x", "4,b,x")
	f.alter(table.AlterOptions{Drop: []string{"w"}, Rename: map[string]string{"k": "id", "v": "name"}, Widen: widening("id int64").Widen})
	return f
}

func TestARepairRebuildsAnyLostCommitOfAnAlteredTable(t *testing.T) {
	const fields = "k int32, v string, w string"
	for _, schema := range []*block.Schema{testkit.Schema(t, fields, "k"), testkit.Schema(t, fields)} {
		for lost := range int64(4) {
			t.Run(fmt.Sprint(schema.KeyNames(), lost), func(t *testing.T) {
				f := alteredTable(t, schema, []binlog.Mode{binlog.Off, binlog.Full, binlog.Linked, binlog.Off}[lost])
				f.load("4,c")
				def := f.Definition()
				want := must(scanText(t.Context(), f.snapshot(table.Latest), table.ScanOptions{}))
				before := must(scanText(t.Context(), f.snapshot(2), table.ScanOptions{}))
				f.spoil(deltalog.CommitName(lost), removed)

				f.repair()
				f = f.reopened()
				f.requireRows(want...)
				requireSnapshot(t, f.snapshot(2), before...)
				require.True(t, def.Schema.Identical(f.Schema()))
				require.Equal(t, def.Indexes, f.Definition().Indexes)
			})
		}
	}
}

func TestARepairRebuildsVectorsOnBothSidesOfAnAlter(t *testing.T) {
	f := alteredTable(t, keyed(t, "k int32, v string, w string").Schema, binlog.Full)
	for _, name := range f.files(deltalog.DataDir + "deletion_vector") {
		f.spoil(name, removed)
	}
	result := f.repair()
	require.Empty(t, result.LostVersions)
	require.Zero(t, result.RevivedRows)
	f.reopened().requireRows("1,a", "2,b", "3,a", "4,b")
}

func TestDamageInADroppedColumnLosesNoRow(t *testing.T) {
	f := newFixture(t, keyed(t, "gone string, k int64"))
	f.load("x,1", "y,2")
	f.alter(dropping("gone"))
	f.spoil(f.describe().Segments[0].Name, func(data []byte) []byte {
		data[bytes.Index(data, []byte("x"))] ^= 1
		return data
	})
	require.Empty(t, f.repair().LostRows)
	f.reopened().requireRows("1", "2")
}

func TestAltersFinishBesideSendersThatNeverPause(t *testing.T) {
	const fields, senders = "k int32, v int32, w int32", 3
	f := newFixture(t, keyed(t, fields), table.Options{Compactor: table.NewCompactor(1)})
	g := must(f.NewGroup(table.GroupOptions{}))
	defer g.Close()
	first := f.Schema()
	var stop atomic.Bool
	healthy, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	sent := make(chan struct{}, 1)
	last := make([]string, senders)
	var waits []func() error
	for k := range senders {
		waits = append(waits, inBackground(func() error {
			for n := 0; n == 0 || !stop.Load(); n++ {
				b, _ := textRows(fields, fmt.Sprintf("%d,%d,1", k, n))
				_, err := g.ApplyAs(t.Context(), first, b.View(), nil)
				b.Release()
				if err != nil {
					giveUp()
					return err
				}
				select {
				case sent <- struct{}{}:
				default:
				}
				last[k] = fmt.Sprintf("%d,%d,NULL", k, n)
			}
			return nil
		}))
	}
	other := f.reopened()
	for i, opts := range []table.AlterOptions{widening("k int64"), dropping("w"), renaming("v", "w"), adding("v int32")} {
		// A group sends a load only so often, so let one commit between two alters.
		for range 2*senders + 2 {
			select {
			case <-sent:
			case <-healthy.Done():
			}
		}
		[]*fixture{f, other}[i%2].alter(opts)
	}
	stop.Store(true)
	for _, wait := range waits {
		require.NoError(t, wait())
	}
	f.requireRows(last...)
	f.requireReadableByName()
}
