package soak

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/internal/parallel"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/internal/test/workload"
)

const (
	loaders   = 3
	memoryMiB = 512               // of each loader
	maxRSSMiB = 2*memoryMiB + 128 // what any command with that memory may take

	// longestCycle is the time that one table gets, which bounds the disk.
	longestCycle = 10 * time.Minute
)

// scale is the size of a soak.
type scale struct {
	rows, files     int // of a round
	months, buckets int
}

// scaleFor returns the size that takes two cores about so long.
func scaleFor(length time.Duration) scale {
	// A tablet gets at least nine segments, however few rows it has, so the tablets are rationed too.
	const files, rowsPerSecond, tabletsPerSecond = 1000, 3000, 3
	seconds := max(int(length.Seconds()), 1)
	tablets := seconds * tabletsPerSecond
	months := min(max(tablets/128, 2), 12)
	return scale{rows: max(seconds*rowsPerSecond, 10*files), files: files, months: months, buckets: min(tablets/months, 128)}
}

func TestThreeLoadersFillAndOverwriteOneTableOfTablets(t *testing.T) {
	seed := testkit.Seed(t)
	cowseg := build(t)
	if os.Getenv("COWSEG_SOAK") == "" {
		newSoak(t, cowseg, scale{rows: testkit.Rounds(600), files: 30, months: 2, buckets: 2}, t.TempDir()).run(seed)
		return
	}

	length, err := time.ParseDuration(os.Getenv("COWSEG_SOAK"))
	require.NoError(t, err, "COWSEG_SOAK")
	require.Positive(t, length, "COWSEG_SOAK")
	cycles := int((length + longestCycle - 1) / longestCycle)
	for cycle := 1; cycle <= cycles && !t.Failed(); cycle++ {
		t.Run(fmt.Sprint("table ", cycle), func(t *testing.T) {
			dir := os.Getenv("COWSEG_SOAK_DIR")
			if dir == "" || cycle < cycles {
				dir = t.TempDir()
			}
			s := newSoak(t, cowseg, scaleFor(length/time.Duration(cycles)), dir)
			s.run(seed + uint64(cycle))
			s.offerToOtherEngines()
		})
	}
}

// soak is the life of one table.
type soak struct {
	scale
	t      *testing.T
	cowseg command
	dir    string // holds the table
	table  string

	probes  probes
	rowsNow contents                     // what the table must hold
	changes map[changeID]workload.Digest // what its binlog must hold
}

func newSoak(t *testing.T, cowseg command, size scale, dir string) *soak {
	return &soak{
		scale: size, t: t, cowseg: cowseg, dir: dir, table: tableIn(dir),
		changes: map[changeID]workload.Digest{},
	}
}

func tableIn(dir string) string { return filepath.Join(dir, "table") }

func (s *soak) run(seed uint64) {
	first := workload.Wide107ByMonth(seed, "a-", s.rows, s.months)
	second := workload.Wide107ByMonth(seed+1<<32, "b-", s.rows, s.months)
	s.probes = probesOf(first, s.rows)
	s.t.Logf("%d rows a round in %d files; %d months of %d buckets", s.rows, s.files, s.months, s.buckets)

	_, err := s.cowseg.run(s.t.Context(), nil, "create", s.table, "--schema", first.Schema().String(), "--key", "trace_id,ts",
		"--binlog", "full", "--index", indexedColumn+",tag_0",
		"--partition-by", "month(ts)", "--buckets", strconv.Itoa(s.buckets), "--bucket-by", "trace_id")
	require.NoError(s.t, err)

	s.play(round{name: "round 1, new keys", rows: first})
	s.play(round{name: "round 2, other keys", rows: second})
	s.play(round{name: "round 3, overwrites", rows: first.Revision(1), replaces: &first})

	s.checkScans()
	s.checkChanges()
	s.verify()
}

// loadResult is what `cowseg load --json` prints.
type loadResult struct {
	Version, Rows, Inserted, Updated, Deleted, Stale, Rejected int64
}

// play writes the files of a round, has the loaders load them at once, and notes what they changed.
func (s *soak) play(r round) {
	t := s.t
	start := time.Now()
	inputs := t.TempDir()
	shares := s.writeShares(r, inputs)
	t.Logf("%s: wrote the input in %v", r.name, since(start))

	var results [loaders]loadResult
	var costs [loaders]cost
	err := parallel.Each(t.Context(), loaders, loaders, func(ctx context.Context, i int) (err error) {
		costs[i], err = s.cowseg.report(ctx, &results[i], "load", s.table, shares[i].folder,
			"--timeout", "1h", "--max-bad-ratio", "0.1", fmt.Sprintf("--memory=%dMiB", memoryMiB))
		return err
	})
	require.NoError(t, err, r.name)
	require.NoError(t, os.RemoveAll(inputs))

	for i, share := range shares {
		got := results[i]
		t.Logf("%s: version %d, %d rows and %d bad ones, %v", r.name, got.Version, got.Rows, got.Rejected, costs[i])
		assert.LessOrEqual(t, costs[i].peakMiB, int64(maxRSSMiB), "peak RSS")
		require.Positive(t, share.bad, "every loader must meet bad rows")

		sent := share.sent.whole.digest
		want := loadResult{Version: got.Version, Rows: sent.Rows, Rejected: share.bad}
		if r.replaces == nil {
			want.Inserted = sent.Rows
			s.changes[changeID{got.Version, "insert"}] = sent
		} else {
			want.Updated = sent.Rows
			s.changes[changeID{got.Version, "update_preimage"}] = share.replaced.whole.digest
			s.changes[changeID{got.Version, "update_postimage"}] = sent
		}
		require.Equal(t, want, got, r.name)
		s.rowsNow.add(share.sent)
		s.rowsNow.remove(share.replaced)
	}
}

func since(start time.Time) time.Duration { return time.Since(start).Round(100 * time.Millisecond) }
