package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/invariants"
	"github.com/cowseg/cowseg/internal/test/storekit"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/storage/storagetest"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// The loads of the swept workload, in commit order; load i has the label i.
var sweptLoads = []struct {
	rows         []string
	memtableSize int64
	deleteBelow  int // if set, it is no load but a delete of the lower keys
	partialRows  bool
	replace      bool
	undo         bool // it is no load but a restore of the version before the last
}{
	{rows: numbered("%d,a", 0, 500, 1)},
	{rows: []string{"1,x", "1,b"}, memtableSize: 1},          // repeats a key across memtables
	{rows: append(numbered("-%d", 0, 500, 2), "1,c")},        // needs a vector file, and is rebased
	{rows: []string{"3,d", "-5"}},                            // in format 1, leaves a vector inline for the upgrade to move
	{rows: []string{"7,e"}},                                  // is open across the upgrade
	{rows: []string{"9,f", "9,_", "7,_"}, partialRows: true}, // is rebased, to inherit from the load before
	{deleteBelow: 100},                                       // drops the small segments, and hides rows of the large one
	{rows: []string{"101,a", "103,g", "2,g"}, replace: true}, // keeps one row, and is rebased on the delete
	{undo: true},
}

func sweptRows(loads int) []string {
	if loads > 0 && sweptLoads[loads-1].undo {
		return sweptRows(loads - 2)
	}
	rows := map[string]string{}
	for _, load := range sweptLoads[:loads] {
		if load.replace {
			clear(rows)
		}
		for key := range load.deleteBelow {
			delete(rows, strconv.Itoa(key))
		}
		for _, row := range load.rows {
			if key, _, _ := strings.Cut(row, ","); key[0] == '-' {
				delete(rows, key[1:])
			} else if !strings.HasSuffix(row, absentValue) {
				rows[key] = row
			}
		}
	}
	return slices.Sorted(maps.Values(rows))
}

// A sweep is a kind of table, and how that table is divided.
type sweep struct {
	kind
	layout flush.Layout
}

// newSweep gives a table in format 2 a few tablets, half of the time.
func newSweep(t *testing.T, k kind) sweep {
	s := sweep{kind: k}
	r := testkit.Rand(t)
	if k.format == deltalog.Format2 && r.IntN(2) == 0 {
		s.layout = []flush.Layout{
			{Buckets: 2}, {Buckets: 3}, {PartitionBy: "half"}, {PartitionBy: "half", Buckets: 2},
		}[r.IntN(4)]
		t.Logf("layout %+v", s.layout)
	}
	return s
}

func (s sweep) divided() bool { return s.layout.PartitionBy != "" || s.layout.Buckets > 0 }

func (s sweep) definition(t *testing.T) table.Definition {
	def := withBinlog(keyed(t, "k int64, v string"), s.mode)
	if s.divided() {
		def.Schema = testkit.Schema(t, "k int64, half bool, v string", "k", "half")
		def.Layout = s.layout
	}
	return def
}

// rows returns rows of k and v as the sweep's table takes them.
func (s sweep) rows(rows []string) []string {
	if !s.divided() {
		return rows
	}
	out := make([]string, len(rows))
	for i, row := range rows {
		key, _, _ := strings.Cut(row, ",")
		half := must(strconv.Atoi(strings.TrimPrefix(key, "-")))%4 < 2
		out[i] = fmt.Sprintf("%s,%t%s", key, half, row[len(key):])
	}
	return out
}

// sweptRun is one run of the workload, and what it was told had succeeded.
type sweptRun struct {
	t       *testing.T
	sweep   sweep
	version int64 // -1 before the table was created
	loads   int
	err     error
}

func (r *sweptRun) begin(tab *table.Table, i int) (*table.Load, error) {
	load := sweptLoads[i]
	l, err := tab.Begin(r.t.Context(), table.LoadOptions{
		Label: fmt.Sprint(i), MemtableSize: load.memtableSize, PartialRows: load.partialRows, Replace: load.replace,
	})
	if err != nil {
		return nil, err
	}
	return l, send(r.t, l, nil, r.sweep.rows(sweptLoads[i].rows)...)
}

func (r *sweptRun) commit(l *table.Load) error {
	c, err := l.Commit(r.t.Context())
	if err == nil {
		r.version, r.loads = c.Version, r.loads+1
		err = l.Close()
	}
	return err
}

// runSwept does everything that touches a store, up to the first error.
func runSwept(t *testing.T, s sweep, store storage.Store) sweptRun {
	ctx := t.Context()
	r := sweptRun{t: t, sweep: s, version: -1}
	pool := flush.NewPool(flush.PoolOptions{Workers: 1})
	opts := table.Options{Pool: pool}
	var tab *table.Table
	loads := make([]*table.Load, len(sweptLoads))
	begin := func(i int) func() error { return func() (err error) { loads[i], err = r.begin(tab, i); return } }
	commit := func(i int) func() error { return func() error { return r.commit(loads[i]) } }
	acked := func(version int64, err error) error {
		if err == nil {
			r.version = version
		}
		return err
	}
	alter := func(opts table.AlterOptions) func() error {
		return func() error { c, err := tab.Alter(ctx, opts); return acked(c.Version, err) }
	}
	for _, step := range []func() error{
		func() (err error) {
			tab, err = table.OpenOrCreate(creating(t, s.format), store, s.definition(t), opts)
			return
		},
		begin(0), commit(0),
		begin(2), begin(1), commit(1), commit(2),
		func() (err error) {
			if err = tab.Close(); err == nil {
				tab, err = table.Open(ctx, store, opts)
			}
			return err
		},
		func() error {
			c, err := tab.Compact(ctx, table.CompactOptions{Full: true})
			return acked(c.Version, err)
		},
		begin(3), commit(3),
		alter(adding("w date")),
		func() error { v, err := tab.Vacuum(ctx, 0, table.VacuumOptions{}); return acked(v.Version, err) },
		begin(4),
		func() error { v, _, err := tab.Upgrade(ctx); return acked(v, err) },
		begin(5), alter(dropping("w")), commit(4), commit(5),
		alter(table.AlterOptions{Add: adding("w int32").Add, Indexes: []string{"v"}}), // rewrites every segment
		begin(7),
		func() error { return r.deleteWhere(tab, 6) },
		commit(7),
		func() error { return r.undo(tab, 8) },
		func() error { _, err := keysAndValues(ctx, tab); return err },
	} {
		if r.err = step(); r.err != nil {
			break
		}
	}
	if tab != nil {
		r.err = errors.Join(r.err, tab.Close())
	}
	require.Zero(t, pool.Stats().Memory, "memory left in the pool")
	require.NoError(t, pool.Close())
	return r
}

func keysAndValues(ctx context.Context, tab *table.Table) ([]string, error) {
	s, err := tab.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	rows, err := scanText(ctx, s, table.ScanOptions{Columns: []string{"k", "v"}})
	return sorted(rows), err
}

// checkSurvivor checks that store holds every acknowledged commit and no part
// of another, and returns the number of loads in it.
func checkSurvivor(t *testing.T, store storage.Store, r sweptRun, what string) (loads int) {
	ctx := t.Context()
	tab, err := table.Open(ctx, store, table.Options{})
	if r.version < 0 && errors.Is(err, table.ErrNotFound) {
		return 0
	}
	require.NoError(t, err, what)
	defer tab.Close()
	require.GreaterOrEqual(t, tab.Version(), r.version, what)
	for loads < len(sweptLoads) {
		_, ok, err := tab.LabelVersion(ctx, fmt.Sprint(loads))
		require.NoError(t, err, what)
		if !ok {
			break
		}
		loads++
	}
	require.Contains(t, []int{r.loads, r.loads + 1}, loads, what)

	// Whatever the failure left behind is an orphan, and nothing else is.
	_, err = tab.Vacuum(ctx, time.Hour, table.VacuumOptions{OrphanAge: 1})
	require.NoError(t, err, what)
	require.Empty(t, storekit.Names(t, store, deltalog.SpillDir), what)
	rows, err := keysAndValues(ctx, tab)
	require.NoError(t, err, what)
	require.Equal(t, sweptRows(loads), rows, what)
	_, err = tab.Verify(ctx)
	require.NoError(t, err, what)
	return loads
}

// sweepSample says which points of a sweep to try: all, but a seeded fifth in
// the slow builds that check invariants, unless COWSEG_STRESS is set.
func sweepSample(seed uint64) func(n int) bool {
	return func(n int) bool { return !invariants.Enabled || testkit.Rounds(1) > 1 || (seed+uint64(n))%5 == 0 }
}

// sample says which points of this sweep to try. Unless COWSEG_STRESS is set, it is a seeded fifth in
// the slow builds, and for a binlog without before images, whose calls are nearly all among those of
// a full one. With tablets it is a seventh of that, since each tablet repeats the same calls.
func (s sweep) sample(seed uint64) func(n int) bool {
	stride := uint64(1)
	if invariants.Enabled || !s.mode.HasBeforeImages() {
		stride *= 5
	}
	if s.divided() {
		stride *= 7
	}
	return func(n int) bool { return testkit.Rounds(1) > 1 || (seed+uint64(n))%stride == 0 }
}

// inSweptKinds runs a sweep in every kind of table. The slow builds that check invariants run it
// in one, chosen by the seed, unless COWSEG_STRESS is set.
func inSweptKinds(t *testing.T, sweep func(*testing.T, kind), modes ...binlog.Mode) {
	if !invariants.Enabled || testkit.Rounds(1) > 1 {
		inEveryKind(t, sweep, modes...)
		return
	}
	kinds := []kind{{deltalog.Format1, binlog.Full}, {deltalog.Format2, binlog.Full}, {deltalog.Format2, binlog.Linked}}
	sweep(t, kinds[testkit.Rand(t).IntN(len(kinds))])
}

func TestPowerLossAtEveryStepKeepsAcknowledgedCommits(t *testing.T) {
	inSweptKinds(t, losePowerAtEveryStep)
}

func losePowerAtEveryStep(t *testing.T, k kind) {
	testkit.NoLeaks(t)
	seed := testkit.Seed(t)
	s := newSweep(t, k)
	sample := s.sample(seed)
	for round := range uint64(testkit.Rounds(1)) {
		step := 0
		stops := storagetest.SweepCrashes(seed+round,
			func(d *storagetest.Disk) sweptRun {
				// A run whose crash will not be checked is stopped at once.
				step++
				if !sample(step) {
					d.StopAt(1)
				}
				r := runSwept(t, s, d.Store())
				require.Equal(t, d.Stopped(), r.err != nil, "%v", r.err)
				return r
			},
			func(c storagetest.Crash, r sweptRun) bool {
				if sample(c.Step) {
					checkSurvivor(t, c.Disk.Store(), r, c.String())
				}
				return true
			})
		require.Greater(t, stops, 80)
	}
}

func TestPowerLossDuringACheckpointLosesNoLabel(t *testing.T) {
	ctx, seed := t.Context(), testkit.Seed(t)
	commitLabels := func(d *storagetest.Disk, last int64) (acked int64) {
		tab := must(table.OpenOrCreate(ctx, d.Store(), keyed(t, "k int64"), table.Options{}))
		defer tab.Close()
		for acked = tab.Version(); acked < last; acked++ {
			l, err := tab.Begin(ctx, table.LoadOptions{Label: fmt.Sprint(acked + 1)})
			if err == nil {
				_, err = l.Commit(ctx)
			}
			if err != nil {
				require.ErrorIs(t, err, storagetest.ErrCrashed)
				break
			}
		}
		return acked
	}
	const checkpoint = 2 * deltalog.CheckpointInterval
	prepared := storagetest.NewDisk()
	commitLabels(prepared, checkpoint-1)
	for step, stopped := 1, true; stopped; step++ {
		if !sweepSample(seed)(step) {
			continue
		}
		d := prepared.Reboot(storagetest.KeepAll, seed)
		d.StopAt(step)
		acked := commitLabels(d, checkpoint+1)
		stopped = d.Stopped()
		for _, keep := range []storagetest.Keep{storagetest.KeepNone, storagetest.KeepSome, storagetest.KeepAll} {
			tab, err := table.Open(ctx, d.Reboot(keep, seed+uint64(step)).Store(), table.Options{})
			require.NoError(t, err, "step %d, keeping %s", step, keep)
			for v := int64(1); v <= acked; v++ {
				got, _, err := tab.LabelVersion(ctx, fmt.Sprint(v))
				require.NoError(t, err)
				require.Equal(t, v, got, "step %d, keeping %s", step, keep)
			}
			_, err = tab.Verify(ctx)
			require.NoError(t, errors.Join(err, tab.Close()), "step %d, keeping %s", step, keep)
		}
	}
}

func TestFaultAtEveryCallLeavesNothingBehind(t *testing.T) { inSweptKinds(t, failAtEveryCall) }

func failAtEveryCall(t *testing.T, k kind) {
	s := newSweep(t, k)
	for _, lasting := range []bool{false, true} {
		for _, when := range []storagetest.When{storagetest.Before, storagetest.After} {
			t.Run(fmt.Sprintf("lasting=%t,applied=%t", lasting, when), func(t *testing.T) {
				testkit.NoLeaks(t)
				defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
				sample := s.sample(testkit.Seed(t))
				for n := 1; !sample(n) || failAt(t, s, n, lasting, when); n++ {
				}
			})
		}
	}
}

// failAt runs the workload with its nth call failing, and reports whether it
// made that many. A read that fails after it took effect is the same as one
// that fails before, so with storagetest.After only the other calls count.
func failAt(t *testing.T, s sweep, n int, lasting bool, when storagetest.When) bool {
	store := storagetest.NewFaulty(storage.NewMemory())
	var mu sync.Mutex
	var calls int
	var failed storagetest.Call
	var afterCommit bool // the call had a deadline, which only the work that outlives a commit's context has
	store.Hook(func(ctx context.Context, c storagetest.Call) storagetest.Fault {
		mu.Lock()
		defer mu.Unlock()
		if when == storagetest.Before || c.Op != storagetest.Open && c.Op != storagetest.ReadAt {
			calls++
		}
		if calls == n && failed.N == 0 {
			failed = c
			_, afterCommit = ctx.Deadline()
		} else if !lasting || failed.N == 0 {
			return storagetest.Fault{}
		}
		return storagetest.Fault{Err: storagetest.ErrInjected, When: when}
	})
	r := runSwept(t, s, store)
	store.Heal()
	what := fmt.Sprintf("%+v: %v", failed, r.err)

	// A single fault may pass unreported only where the call is repeated, or
	// is for a checkpoint or for a file that is no longer needed.
	absorbed := !lasting && slices.Contains([]storagetest.Op{storagetest.PutIfAbsent, storagetest.Put, storagetest.Remove, storagetest.Abort}, failed.Op)
	// The reads that confirm a commit or a checkpoint are like its put.
	absorbed = absorbed || !lasting && afterCommit && (failed.Name == logStartName || strings.HasPrefix(failed.Name, "_delta_log/"))
	switch {
	case failed.N == 0:
		require.NoError(t, r.err)
		require.Greater(t, n, 50)
	case !absorbed || r.err != nil:
		require.ErrorIs(t, r.err, storagetest.ErrInjected, what)
	}
	require.Zero(t, store.OpenHandles(), what)
	if loads := checkSurvivor(t, store, r, what); loads > r.loads {
		require.ErrorIs(t, r.err, table.ErrUnknownOutcome, what)
	}
	return failed.N != 0
}
