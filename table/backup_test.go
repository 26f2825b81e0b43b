package table_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/internal/test/storekit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// on returns a fixture of the table in another store, with the same clock.
func (f *fixture) on(t *testing.T, store storage.Store) *fixture {
	other := *f
	other.t = t
	other.store = storagetest.NewFaulty(store)
	return other.reopened()
}

// contents returns all the files of a store, by name.
func contents(t *testing.T, store storage.Store) map[string]string {
	files := map[string]string{}
	for _, name := range storekit.Names(t, store, "") {
		files[name] = string(must(storage.ReadFile(t.Context(), store, name)))
	}
	return files
}

func storeOf(t *testing.T, files map[string]string) *storagetest.Faulty {
	store := storage.NewMemory()
	for name, data := range files {
		require.NoError(t, store.Put(t.Context(), name, []byte(data)))
	}
	return storagetest.NewFaulty(store)
}

func (f *fixture) rowsAt(version int64) []string {
	f.t.Helper()
	s := f.snapshot(version)
	defer s.Close()
	rows, err := scanText(f.t.Context(), s, table.ScanOptions{})
	require.NoError(f.t, err)
	return rows
}

func (f *fixture) backup(dest storage.Store) table.BackupResult {
	f.t.Helper()
	result, err := f.Backup(f.t.Context(), dest)
	require.NoError(f.t, err)
	return result
}

// requireBackup checks that dest verifies, and has the rows that the table has.
func (f *fixture) requireBackup(dest storage.Store) *fixture {
	f.t.Helper()
	restored := f.on(f.t, dest)
	require.Equal(f.t, f.rowsAt(table.Latest), restored.rowsAt(table.Latest))
	_, err := restored.Verify(f.t.Context())
	require.NoError(f.t, err)
	return restored
}

// churn replaces all the table's files, and vacuums the old ones.
func (f *fixture) churn(round int) {
	f.load(fmt.Sprintf("1,round %d", round), fmt.Sprintf("%d,new", 100+round))
	f.compact()
	f.clock.advance(time.Second)
	f.vacuum(0)
}

func TestABackupHasAllThatTheTableKeeps(t *testing.T) {
	inEveryKind(t, func(t *testing.T, k kind) {
		ctx := t.Context()
		f := busyTableOf(t, k)
		f.commit(f.open(table.LoadOptions{Label: "monday", Source: "queue", Offset: 7}, "30,labelled"))
		dest := storagetest.NewFaulty(storage.NewMemory())
		require.Equal(t, f.Version()+1, f.backup(dest).Commits)
		require.Equal(t, table.BackupResult{Version: f.Version()}, f.backup(dest))

		// The second run passes a checkpoint, and copies the files of one load.
		for f.Version() < 33 {
			f.commit(f.open(table.LoadOptions{Label: fmt.Sprint(f.Version())}))
		}
		before := len(f.files("data/")) + len(f.files("_change_data/"))
		f.load("31,later")
		require.Equal(t, len(f.files("data/"))+len(f.files("_change_data/"))-before, f.backup(dest).Files)
		require.Equal(t, f.files(""), storekit.Names(t, dest, ""))
		f.upgrade()
		pending := must(f.open(table.LoadOptions{}, "1,prepared", "-2").Prepare(ctx, table.PrepareOptions{}))
		f.backup(dest)

		restored := f.requireBackup(dest)
		require.Equal(t, f.rowsAt(2), restored.rowsAt(2))
		first := must(f.scanner(table.Since(0), table.ScannerOptions{BatchRows: 3}).Poll(ctx))
		first.Block.Release()
		require.Equal(t, f.changes(first.Position, table.ScannerOptions{}), restored.changes(first.Position, table.ScannerOptions{}))
		for _, resend := range []table.LoadOptions{{Label: "monday"}, {Source: "queue", Offset: 7}} {
			_, err := restored.Begin(ctx, resend)
			require.ErrorIs(t, err, table.ErrDuplicate)
		}
		require.EqualValues(t, 1, must(restored.CommitPrepared(ctx, pending.ID)).Deleted)
	}, binlog.Full, binlog.Linked)
}

func TestAnInterruptedBackupLeavesTheEarlierOneOrTheNew(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,a", "2,b")
	first := storage.NewMemory()
	f.backup(first)
	earlier := f.rowsAt(table.Latest)
	// The versions between the two backups have lost their files.
	f.churn(0)
	f.load("-2")

	for _, start := range []map[string]string{contents(t, first), {}} {
		for step, done := 1, false; !done; step++ {
			dest := storeOf(t, start)
			var changes atomic.Int64
			dest.Hook(func(_ context.Context, c storagetest.Call) storagetest.Fault {
				if c.Op == storagetest.Open || c.Op == storagetest.ReadAt || c.Op == storagetest.List || changes.Add(1) < int64(step) {
					return storagetest.Fault{}
				}
				return storagetest.Fault{Err: storagetest.ErrInjected}
			})
			_, err := f.Backup(t.Context(), dest)
			done = err == nil
			dest.Heal()

			result, err := verifyStore(t.Context(), dest)
			if len(start) == 0 && err != nil {
				require.Regexp(t, "no table here|unfinished", err.Error())
			} else if result.Version != f.Version() {
				require.NoError(t, err, "step %d", step)
				require.Equal(t, earlier, f.on(t, dest).rowsAt(table.Latest))
			} else {
				require.NoError(t, err, "step %d", step)
			}
			f.backup(dest)
			f.requireBackup(dest)
		}
	}
}

func TestAnUnfinishedBackupTakesLoadsOnlyAfterARepair(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	dest := storagetest.NewFaulty(storage.NewMemory())
	f.load("1,a")
	f.backup(dest)
	f.churn(0)
	dest.Hook(func(_ context.Context, c storagetest.Call) storagetest.Fault {
		if c.Op == storagetest.PutIfAbsent && c.Name == deltalog.CommitName(2) {
			return storagetest.Fault{Err: storagetest.ErrInjected}
		}
		return storagetest.Fault{}
	})
	_, err := f.Backup(t.Context(), dest)
	require.ErrorIs(t, err, storagetest.ErrInjected)
	dest.Heal()

	restored := f.on(t, dest)
	_, err = restored.open(table.LoadOptions{}, "2,b").Commit(t.Context())
	require.ErrorContains(t, err, "`cowseg repair` to go on from version 1")
	require.Empty(t, restored.repair().LostVersions)
	restored.load("2,b")
	restored.requireRows("1,a", "2,b")
	must(restored.Verify(t.Context()))
}

func TestABackupKeepsUpWithAVacuumAndWithASettledLoad(t *testing.T) {
	f := newFixture(t, withBinlog(keyed(t, "k int64, v string"), binlog.Linked))
	other := f.reopened()
	f.load("1,a", "2,b")
	for round, overtaken := 1, true; overtaken; round++ {
		other.load("2,again")
		pending := must(other.open(table.LoadOptions{}, "3,prepared").Prepare(t.Context(), table.PrepareOptions{}))
		overtake := func() {
			must(other.CommitPrepared(t.Context(), pending.ID))
			other.churn(round)
		}
		// The other handle does all that just before the backup opens one of the table's files.
		var opens atomic.Int64
		f.store.Hook(func(_ context.Context, c storagetest.Call) storagetest.Fault {
			inLog := strings.HasPrefix(c.Name, "_delta_log/") || c.Name == logStartName
			if c.Op == storagetest.Open && !inLog && opens.Add(1) == int64(round) {
				overtake()
			}
			return storagetest.Fault{}
		})
		dest := storage.NewMemory()
		version := f.backup(dest).Version
		f.store.Heal()
		overtaken = opens.Load() >= int64(round)
		result, err := verifyStore(t.Context(), dest)
		require.NoError(t, err)
		require.Equal(t, version, result.Version)
		f.backup(dest)
		f.requireBackup(dest)
	}
}

func TestABackupRemovesWhatVacuumHasRemoved(t *testing.T) {
	f := busyTable(t)
	dest := storage.NewMemory()
	f.backup(dest)
	f.churn(0)
	require.Positive(t, f.backup(dest).Removed)
	require.Equal(t, f.files("data/"), storekit.Names(t, dest, "data/"))
	require.Empty(t, storekit.Names(t, dest, "_change_data/"))
}

func TestABackupRefusesAnotherTableAndOneThatHasDiverged(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	refuses := func(dest storage.Store, want error) {
		before := contents(t, dest)
		_, err := f.Backup(t.Context(), dest)
		require.ErrorIs(t, err, want)
		require.Equal(t, before, contents(t, dest))
	}
	refuses(newFixture(t, keyed(t, "k int64, v string")).store, table.ErrExists)
	dest := storage.NewMemory()
	f.backup(dest)
	f.on(t, dest).load("1,theirs")
	for range 3 { // the backup is ahead, level, and behind
		refuses(dest, table.ErrDiverged)
		f.load("1,ours")
	}
}

func TestABackupCopiesNoDamage(t *testing.T) {
	f := newFixture(t, keyed(t, "k int64, v string"))
	f.load("1,a", "2,b")
	f.load("1,c")
	must(f.open(table.LoadOptions{}, "2,prepared").Prepare(t.Context(), table.PrepareOptions{}))
	for _, name := range f.files("") {
		restore := f.spoil(name, func(data []byte) []byte {
			data[len(data)/2] ^= 1
			return data
		})
		dest := storage.NewMemory()
		_, err := f.Backup(t.Context(), dest)
		require.ErrorContains(t, err, "cowseg repair", name)
		_, err = table.Open(t.Context(), dest, table.Options{})
		require.ErrorIs(t, err, table.ErrNotFound)
		restore()
	}
}
