package table_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/internal/invariants"
	"github.com/cowseg/cowseg/internal/test/storekit"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

const (
	logStartName = "_cowseg/log-start.json"
	oneDay       = 24 * time.Hour
)

// trimLog vacuums with one retention for the versions and their commits.
func (f *fixture) trimLog(retain time.Duration) table.VacuumResult {
	f.t.Helper()
	result, err := f.Vacuum(f.t.Context(), retain, table.VacuumOptions{LogRetain: &retain, OrphanAge: oneYear})
	require.NoError(f.t, err)
	return result
}

// logSample says which points of a sweep to try: a seeded one in so many, and a fifth of those in
// the slow builds that check invariants. With COWSEG_STRESS it is all.
func logSample(t *testing.T, stride uint64) func(n int) bool {
	seed := testkit.Seed(t)
	if invariants.Enabled {
		stride *= 5
	}
	return func(n int) bool { return testkit.Rounds(1) > 1 || (seed+uint64(n))%stride == 0 }
}

// requireLogFrom checks that the store has the commit file of each version from first on, and no other.
func requireLogFrom(t *testing.T, store storage.Store, first int64) {
	t.Helper()
	next := first
	for _, name := range storekit.Names(t, store, "_delta_log/") {
		if storage.IsTemp(name) {
			continue
		}
		require.GreaterOrEqual(t, name, strings.TrimSuffix(deltalog.CommitName(first), "json"))
		if strings.HasSuffix(name, ".json") {
			require.Equal(t, deltalog.CommitName(next), name)
			next++
		}
	}
	require.Greater(t, next, first)
}

func (f *fixture) historyVersions(since, until int64) (versions []int64, err error) {
	for c, err := range f.History(f.t.Context(), since, until) {
		if err != nil {
			return versions, err
		}
		versions = append(versions, c.Version)
	}
	return versions, nil
}

func TestVacuumRemovesTheCommitsPastTheLogRetention(t *testing.T) {
	ctx := t.Context()
	f := newFixture(t, keyed(t, "k int64, v int64"))
	f.loadDaily(45)
	require.Zero(t, f.vacuum(5*oneDay).OldestCommit)
	requireLogFrom(t, f.store, 0)

	opts := table.VacuumOptions{LogRetain: new(10 * oneDay), DryRun: true}
	before := f.files("")
	dry := must(f.Vacuum(ctx, 5*oneDay, opts))
	require.Equal(t, before, f.files(""))
	opts.DryRun = false
	result := must(f.Vacuum(ctx, 5*oneDay, opts))
	require.Equal(t, dry.Files, result.Files)
	require.EqualValues(t, 35, dry.OldestCommit)
	require.EqualValues(t, 35, result.OldestCommit)
	require.EqualValues(t, 40, result.OldestVersion)
	requireLogFrom(t, f.store, 35)

	for _, handle := range []*fixture{f, f.reopened()} {
		handle.requireRows("1,45")
		requireSnapshot(t, handle.snapshot(40), "1,40")
		require.EqualValues(t, 35, handle.describe().OldestCommit)
		require.Equal(t, []int64{35, 36}, must(handle.historyVersions(-1, 36)))
		require.Equal(t, []int64{35, 36}, must(handle.historyVersions(34, 36)))
		for _, bounds := range [][2]int64{{33, table.Latest}, {-1, 34}, {0, 1}} {
			_, err := handle.historyVersions(bounds[0], bounds[1])
			require.ErrorIs(t, err, table.ErrExpired)
			require.ErrorContains(t, err, "from version 35 on")
		}
		_, err := handle.SnapshotAt(ctx, 0)
		require.ErrorIs(t, err, table.ErrExpired)
		_, err = handle.SnapshotAsOf(ctx, f.clock.now().Add(-20*oneDay))
		require.ErrorIs(t, err, table.ErrExpired)
		s := must(handle.SnapshotAsOf(ctx, f.clock.now().Add(-5*oneDay)))
		require.EqualValues(t, 40, s.Version())
		s.Close()
		require.ErrorIs(t, handle.refusal(table.Since(3), table.ScannerOptions{}), table.ErrExpired)
	}

	// The commits of the versions that are kept stay, whatever is asked.
	result = must(f.Vacuum(ctx, 5*oneDay, table.VacuumOptions{LogRetain: new(time.Duration(0))}))
	require.Contains(t, result.Notes[0], "from version 40 on stay")
	requireLogFrom(t, f.store, 40)
	require.Len(t, f.files("_cowseg/base/"), 2)
}

func TestTheLogRetentionNeedsFormat2(t *testing.T) {
	f := newFixtureIn(t, deltalog.Format1, keyed(t, "k int64"))
	f.load("1")
	before := f.files("")
	_, err := f.Vacuum(t.Context(), 0, table.VacuumOptions{LogRetain: new(time.Duration(0))})
	require.ErrorIs(t, err, table.ErrNeedsUpgrade)
	_, err = f.Vacuum(t.Context(), 0, table.VacuumOptions{LogRetain: new(-time.Second)})
	require.ErrorContains(t, err, "negative")
	require.Equal(t, before, f.files(""))
	f.upgrade()
	requireLogFrom(t, f.store, f.trimLog(0).OldestCommit)
	f.reopened().requireRows("1")
}

func TestATableWithoutVersionZeroIsNotCreatedAgain(t *testing.T) {
	ctx := t.Context()
	def := keyed(t, "k int64")
	store := storagetest.NewFaulty(storage.NewMemory())
	f := &fixture{t: t, store: store, clock: new(clock)}
	late := *f
	f.Table = must(table.OpenOrCreate(ctx, store, def, table.Options{}))
	defer f.Close()
	late.Table = must(table.OpenOrCreate(ctx, store, def, table.Options{}))
	defer late.Close()

	// The late handle has found no table, and stalls in the put of its own version 0.
	l := late.open(table.LoadOptions{}, "9")
	gate := f.holdFirst(storagetest.PutIfAbsent, deltalog.CommitName(0))
	wait := inBackground(func() error { _, err := l.Commit(ctx); return err })
	<-gate.Reached()
	f.load("1")
	f.load("2")
	start := f.trimLog(0).OldestCommit
	gate.Release()
	require.NoError(t, wait())
	require.Equal(t, f.ID(), late.ID())

	_, err := table.Create(ctx, store, def, table.Options{})
	require.ErrorIs(t, err, table.ErrExists)
	requireLogFrom(t, store, start)
	f.reopened().requireRows("1", "2", "9")
}

func TestAnIdleHandleGoesOnAfterItsCommitIsRemoved(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v int64"))
	f.loadDaily(2)
	reader := f.reopened()
	writer := f.reopened()
	require.True(t, writer.hasLabel("2"))
	f.loadDaily(6)
	f.trimLog(0)
	reader.requireRows("1,6")
	_, err := writer.Begin(t.Context(), table.LoadOptions{Label: "5"})
	require.ErrorIs(t, err, table.ErrDuplicate)
	writer.load("2,0")
	f.requireRows("1,6", "2,0")
}

func TestLabelsOffsetsAndPreparedLoadsOutliveTheirCommits(t *testing.T) {
	ctx := t.Context()
	f := newFixture(t, keyed(t, "k int64"))
	prepare := func(label, row string) int64 {
		return must(f.open(table.LoadOptions{Label: label}, row).Prepare(ctx, table.PrepareOptions{})).ID
	}
	first := f.commit(f.open(table.LoadOptions{Label: "first", Source: "wal", Offset: 7}, "1"))
	committed := prepare("committed", "2")
	aborted := prepare("aborted", "3")
	pending := prepare("pending", "4")
	at := must(f.CommitPrepared(ctx, committed)).Version
	require.NoError(t, f.AbortPrepared(ctx, aborted))

	// The second round has only the base of the first to go by.
	for range 2 {
		f.load("1")
		f.trimLog(0)
		other := f.reopened()
		_, err := other.Begin(ctx, table.LoadOptions{Label: "first"})
		require.Equal(t, &table.DuplicateError{Label: "first", Version: first.Version}, err)
		_, err = other.Begin(ctx, table.LoadOptions{Source: "wal", Offset: 7})
		require.ErrorIs(t, err, table.ErrDuplicate)
		require.Equal(t, at, must(other.FindPrepared(ctx, committed)).Version)
		require.Equal(t, table.Aborted, must(other.FindPreparedByLabel(ctx, "aborted")).State)
		require.Equal(t, table.Pending, must(other.FindPrepared(ctx, pending)).State)
	}
	must(f.reopened().CommitPrepared(ctx, pending))
	f.requireRows("1", "2", "4")

	f.clock.advance(oneYear)
	f.load("1")
	f.trimLog(0)
	require.False(t, f.reopened().hasLabel("first"))
	_, err := f.reopened().FindPrepared(ctx, committed)
	require.ErrorIs(t, err, table.ErrNotPrepared)
}

func TestABackupFollowsTheRemovalOfCommits(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v int64"))
	f.loadDaily(3)
	behind := storage.NewMemory()
	f.backup(behind)
	f.loadDaily(8)
	recent := storage.NewMemory()
	f.backup(recent)
	start := f.trimLog(oneDay).OldestCommit
	for _, dest := range []storage.Store{storage.NewMemory(), behind, recent} {
		f.backup(dest)
		f.requireBackup(dest)
		requireLogFrom(t, dest, start)
		restored := must(table.Open(t.Context(), dest, f.opts))
		_, ok, err := restored.LabelVersion(t.Context(), "6")
		require.NoError(t, errors.Join(err, restored.Close()))
		require.True(t, ok)
	}

	// A copy that was written to is found out, though the commit to compare it with is gone.
	written := &fixture{t: t, Table: must(table.Open(t.Context(), behind, f.opts))}
	defer written.Close()
	written.load("2,0")
	f.loadDaily(f.Version() + 3)
	f.trimLog(0)
	_, err := f.Backup(t.Context(), behind)
	require.ErrorIs(t, err, table.ErrDiverged)
}

func TestABackupPastRemovedCommitsCanStopAtAnyWrite(t *testing.T) {
	ctx := t.Context()
	for _, earlier := range []bool{false, true} {
		f := newFixture(t, keyed(t, "k int64, v int64"))
		f.loadDaily(2)
		old := storagetest.NewDisk()
		if earlier {
			f.backup(old.Store())
		}
		f.loadDaily(6)
		result := f.trimLog(0)
		sample := logSample(t, 4)
		for step, stopped := 1, true; stopped; step++ {
			if !sample(step) {
				continue
			}
			d := old.Reboot(storagetest.KeepAll, 0)
			d.StopAt(step)
			_, _ = f.Backup(ctx, d.Store())
			stopped = d.Stopped()
			dest := d.Reboot(storagetest.KeepSome, uint64(step)).Store()
			got, err := verifyStore(ctx, dest)
			noneYet := errors.Is(err, table.ErrNotFound) || strings.Contains(fmt.Sprint(err), "a backup into this table is unfinished")
			if earlier || !noneYet {
				require.NoError(t, err, "step %d", step)
				require.Contains(t, []int64{2, result.Version}, got.Version)
			}
			f.backup(dest)
			require.Equal(t, result.Version, must(verifyStore(ctx, dest)).Version)
			requireLogFrom(t, dest, result.OldestCommit)
		}
	}
}

func TestAnyOneFileAtTheStartOfTheLogCanBeLostAndRepaired(t *testing.T) {
	ctx := t.Context()
	base := fmt.Sprintf("_cowseg/base/%020d", 3)
	sample := logSample(t, 1)
	for i, name := range []string{
		base + ".checkpoint.parquet", base + ".json", logStartName, deltalog.CommitName(3),
		fmt.Sprintf("_delta_log/%020d.checkpoint.parquet", 3), "_delta_log/_last_checkpoint",
	} {
		for j, harm := range []string{"lost", "cut"} {
			if !sample(2*i + j) {
				continue
			}
			t.Run(harm+" "+name, func(t *testing.T) {
				f := newFixture(t, keyed(t, "k int64, v int64"))
				f.loadDaily(3)
				require.EqualValues(t, 3, f.trimLog(0).OldestCommit)
				require.Empty(t, must(table.Repair(ctx, f.store, table.RepairOptions{Now: f.clock.now})).Damaged)
				f.spoil(name, func(data []byte) []byte { return data[:len(data)/2] })
				if harm == "lost" {
					require.NoError(t, f.store.Remove(ctx, name))
				}
				f.reopened().requireRows("1,3")
				require.NotEmpty(t, must(table.Repair(ctx, f.store, table.RepairOptions{Now: f.clock.now})).Damaged)
				require.Contains(t, f.files(""), name)
				f.reopened().load("2,0")
				f.reopened().requireRows("1,3", "2,0")
			})
		}
	}
}

func TestReadersOfTheLogGetPastAVacuumAtAnyRead(t *testing.T) {
	for name, read := range map[string]func(*fixture) error{
		"open": func(f *fixture) error { f.reopened().requireRows("1,4"); return nil },
		"label": func(f *fixture) error {
			require.True(f.t, f.reopened().hasLabel("3"))
			return nil
		},
		"as of": func(f *fixture) error {
			s, err := f.SnapshotAsOf(f.t.Context(), f.clock.now().Add(-36*time.Hour))
			if err == nil {
				require.EqualValues(f.t, 2, s.Version())
				s.Close()
			} else if !errors.Is(err, table.ErrExpired) {
				return err
			}
			return nil
		},
		"verify": func(f *fixture) error { _, err := f.Verify(f.t.Context()); return err },
		"backup": func(f *fixture) error { _, err := f.Backup(f.t.Context(), storage.NewMemory()); return err },
		"vacuum": func(f *fixture) error { f.trimLog(oneDay); return nil },
		"repair": func(f *fixture) error {
			result, err := table.Repair(f.t.Context(), f.store, table.RepairOptions{Now: f.clock.now})
			require.Empty(f.t, result.Damaged)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			sample := logSample(t, 4)
			for n, reached := 1, true; reached; n++ {
				if sample(n) {
					t.Run(fmt.Sprint(n), func(t *testing.T) { reached = readAcrossAVacuum(t, int64(n), read) })
				}
				reached = reached && !t.Failed()
			}
		})
	}
}

// readAcrossAVacuum has another handle remove commits just before the nth time that read opens a
// file. It reports whether read opened that many.
func readAcrossAVacuum(t *testing.T, n int64, read func(*fixture) error) bool {
	f := newFixture(t, keyed(t, "k int64, v int64"))
	f.loadDaily(4)
	other := f.reopened()
	var opens atomic.Int64
	var vacuumErr error
	f.store.Hook(func(ctx context.Context, c storagetest.Call) storagetest.Fault {
		if c.Op == storagetest.Open && opens.Add(1) == n {
			_, vacuumErr = other.Vacuum(context.WithoutCancel(ctx), 0, table.VacuumOptions{LogRetain: new(time.Duration(0))})
		}
		return storagetest.Fault{}
	})
	err := read(f)
	f.store.Heal()
	require.NoError(t, errors.Join(err, vacuumErr))
	return opens.Load() >= n
}
