package table_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// stallNextCommit is stallHook for the fixture's store, until Heal.
func (f *fixture) stallNextCommit(afterPut bool, meanwhile func(version int64)) {
	f.store.Hook(stallHook(afterPut, meanwhile))
}

// stallHook calls meanwhile inside the next commit: just before its put, or else as it goes on to
// look for its parent.
func stallHook(afterPut bool, meanwhile func(version int64)) func(context.Context, storagetest.Call) storagetest.Fault {
	var put atomic.Int64
	var stalled atomic.Bool
	return func(ctx context.Context, c storagetest.Call) storagetest.Fault {
		var version int64
		if _, err := fmt.Sscanf(c.Name, "_delta_log/%d.json", &version); err != nil {
			return storagetest.Fault{}
		}
		due := c.Op == storagetest.PutIfAbsent && put.CompareAndSwap(0, version)
		if afterPut {
			_, confirming := ctx.Deadline()
			due = confirming && c.Op == storagetest.Open && version == put.Load()-1
		}
		if due && !stalled.Swap(true) {
			meanwhile(put.Load())
		}
		return storagetest.Fault{}
	}
}

// trimPast vacuums until the commit of a version has been made and removed. Each vacuum commits.
func trimPast(ctx context.Context, tab *table.Table, version int64) error {
	for {
		var opts table.VacuumOptions
		if tab.Version() > version {
			opts.LogRetain = new(time.Duration(0))
		}
		result, err := tab.Vacuum(ctx, 0, opts)
		if err != nil || result.OldestCommit > version {
			return err
		}
	}
}

// The tables of these tests have no key, so a load that applies twice shows.
func newKeylessFixture(t *testing.T) *fixture {
	f := newFixture(t, table.Definition{Schema: testkit.Schema(t, "v string")})
	f.load("before")
	return f
}

func TestAWriterThatWinsARemovedVersionCommitsAgain(t *testing.T) {
	for name, parentComesBack := range map[string]bool{"the parent is gone": false, "a crash has brought the parent back": true} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			f := newKeylessFixture(t)
			other := f.reopened()
			l := f.open(table.LoadOptions{}, "stalled")
			f.stallNextCommit(false, func(version int64) {
				restore := f.spoil(deltalog.CommitName(version-1), func(data []byte) []byte { return data })
				other.load("other")
				require.NoError(t, trimPast(ctx, other.Table, version))
				if parentComesBack {
					restore()
				}
			})
			c := f.commit(l)
			require.Equal(t, other.Version()+1, c.Version)
			f.reopened().requireRows("before", "other", "stalled")
			if parentComesBack {
				f.vacuum(time.Hour)
			}
			requireLogFrom(t, f.store, f.describe().OldestCommit)
		})
	}
}

func TestAStalledWriterIsNotMisledByTheStrayOfAnother(t *testing.T) {
	f := newKeylessFixture(t)
	other := f.reopened()
	l := f.open(table.LoadOptions{}, "stalled")
	f.stallNextCommit(false, func(version int64) {
		stray := must(f.log().Read(t.Context(), version-1))
		require.NoError(t, trimPast(t.Context(), other.Table, version))
		// Only the parent's id gives this away.
		stray.ID = deltalog.NewID(0).String()
		require.NoError(t, f.log().Replace(t.Context(), stray, deltalog.Format2))
		require.NoError(t, f.store.Remove(t.Context(), logStartName))
	})
	f.commit(l)
	f.reopened().requireRows("before", "stalled")
}

func TestAWriterWhoseCommitIsRemovedBeforeItsCheckKnowsThatItWon(t *testing.T) {
	f := newKeylessFixture(t)
	other := f.reopened()
	l := f.open(table.LoadOptions{}, "stalled")
	f.stallNextCommit(true, func(version int64) { require.NoError(t, trimPast(t.Context(), other.Table, version)) })
	require.EqualValues(t, 2, f.commit(l).Version)
	require.Greater(t, other.describe().OldestCommit, int64(2))
	f.load("after")
	other.requireRows("before", "stalled", "after")
}

func TestTheKeptLogSettlesAnUnknownOutcome(t *testing.T) {
	for _, applied := range []storagetest.When{storagetest.Before, storagetest.After} {
		f := newKeylessFixture(t)
		l := f.open(table.LoadOptions{}, "once")
		f.fail(storagetest.PutIfAbsent, "_delta_log/", applied)
		_, err := l.Commit(t.Context())
		require.ErrorIs(t, err, table.ErrUnknownOutcome)
		f.store.Heal()
		require.NoError(t, trimPast(t.Context(), f.reopened().Table, 2))

		// The put succeeds either way, but counts for nothing while the base cannot be read.
		f.fail(storagetest.Open, "_cowseg/base/", storagetest.Before)
		_, err = l.Commit(t.Context())
		require.ErrorIs(t, err, table.ErrUnknownOutcome)
		f.store.Heal()
		require.Equal(t, applied == storagetest.After, f.commit(l).Version == 2)
		f.reopened().requireRows("before", "once")
		requireLogFrom(t, f.store, f.describe().OldestCommit)
	}
}

func TestAStallThatTheBaseHasForgottenIsLeftToTheLabel(t *testing.T) {
	ctx := t.Context()
	f := newKeylessFixture(t)
	other := f.reopened()
	l := f.open(table.LoadOptions{Label: "once"}, "once")
	f.stallNextCommit(true, func(version int64) {
		// A lost commit is forgotten as one far back is.
		for range deltalog.CheckpointInterval {
			other.load()
		}
		other.vacuum(0)
		require.NoError(t, f.store.Remove(ctx, deltalog.CommitName(version)))
		require.NoError(t, trimPast(ctx, other.Table, version))
	})
	_, err := l.Commit(ctx)
	require.ErrorIs(t, err, table.ErrUnknownOutcome)
	require.ErrorContains(t, err, "only its label or offset can tell")
	require.NoError(t, l.Close())
	require.True(t, f.reopened().hasLabel("once"))
	other.requireRows("before", "once")
}

// runStalled commits the second swept load, whose put stalls until another handle has removed the
// commits up to that version.
func runStalled(t *testing.T, s sweep, store storage.Store) sweptRun {
	ctx := t.Context()
	r := sweptRun{t: t, sweep: s, version: 1, loads: 1}
	var trimErr error
	stalling := storagetest.NewFaulty(store)
	stalling.Hook(stallHook(false, func(version int64) {
		var other *table.Table
		other, trimErr = table.Open(ctx, store, table.Options{})
		if trimErr == nil {
			trimErr = errors.Join(trimPast(ctx, other, version), other.Close())
		}
	}))
	tab, err := table.Open(ctx, stalling, table.Options{})
	if err != nil {
		r.err = err
		return r
	}
	l, err := r.begin(tab, 1)
	if err == nil {
		err = r.commit(l)
	}
	r.err = errors.Join(err, trimErr, tab.Close())
	return r
}

// inStalledSweeps runs a sweep on a disk that has a table with the first swept load.
func inStalledSweeps(t *testing.T, run func(*testing.T, sweep, *storagetest.Disk)) {
	testkit.NoLeaks(t)
	modes := []binlog.Mode{binlog.Full, binlog.Linked, binlog.After, binlog.Off}
	if testkit.Rounds(1) == 1 {
		modes = modes[testkit.Rand(t).IntN(len(modes)):][:1]
	}
	for _, mode := range modes {
		s := sweep{kind: kind{deltalog.Format2, mode}}
		d := storagetest.NewDisk()
		tab := must(table.Create(t.Context(), d.Store(), s.definition(t), table.Options{}))
		r := sweptRun{t: t, sweep: s}
		require.NoError(t, errors.Join(r.commit(must(r.begin(tab, 0))), tab.Close()))
		run(t, s, d)
	}
}

// checkTrimmedSurvivor also checks that a vacuum has finished the removal of commits.
func checkTrimmedSurvivor(t *testing.T, store storage.Store, r sweptRun, what string) (loads int) {
	loads = checkSurvivor(t, store, r, what)
	state := must((&fixture{store: storagetest.NewFaulty(store)}).log().Latest(t.Context()))
	requireLogFrom(t, store, state.LogStart())
	return loads
}

func TestPowerLossWhileAWriterStallsAcrossTheRemovalOfCommits(t *testing.T) {
	inStalledSweeps(t, func(t *testing.T, s sweep, prepared *storagetest.Disk) {
		seed := testkit.Seed(t)
		sample := logSample(t, 3)
		step := 1
		for stopped := true; stopped; step++ {
			if !sample(step) {
				continue
			}
			d := prepared.Reboot(storagetest.KeepAll, seed)
			d.StopAt(step)
			r := runStalled(t, s, d.Store())
			stopped = d.Stopped()
			require.True(t, stopped || r.err == nil, "%v", r.err)
			for _, keep := range []storagetest.Keep{storagetest.KeepNone, storagetest.KeepSome, storagetest.KeepAll} {
				checkTrimmedSurvivor(t, d.Reboot(keep, seed+uint64(step)).Store(), r, fmt.Sprintf("step %d, keeping %s", step, keep))
			}
		}
		require.Greater(t, step, 60)
	})
}

func TestFaultAtEveryCallOfAWriterThatStallsAcrossTheRemovalOfCommits(t *testing.T) {
	inStalledSweeps(t, func(t *testing.T, s sweep, prepared *storagetest.Disk) {
		seed := testkit.Seed(t)
		sample := logSample(t, 10)
		r := testkit.Rand(t)
		for n, reached := 1, true; reached; n++ {
			if !sample(n) {
				continue
			}
			store := storagetest.NewFaulty(prepared.Reboot(storagetest.KeepAll, seed).Store())
			fail := []func(int, storagetest.When){store.FailOnce, store.FailFrom}[r.IntN(2)]
			fail(n, r.IntN(2) == 0)
			run := runStalled(t, s, store)
			store.Heal()
			reached = store.Injected() > 0
			what := fmt.Sprintf("call %d: %v", n, run.err)
			if run.err != nil {
				require.ErrorIs(t, run.err, storagetest.ErrInjected, what)
			}
			if checkTrimmedSurvivor(t, store, run, what) > run.loads {
				require.ErrorIs(t, run.err, table.ErrUnknownOutcome, what)
			}
		}
	})
}
