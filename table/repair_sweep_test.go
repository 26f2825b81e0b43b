package table_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/storage"
	"github.com/cowseg/cowseg/table"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// A harm returns what is left of a file, or nil to remove it.
type harm func(r *rand.Rand, data []byte) []byte

var harms = map[string]harm{
	"flipped": func(r *rand.Rand, data []byte) []byte {
		data[r.IntN(len(data))] ^= 1 << r.IntN(8)
		return data
	},
	"cut":     func(r *rand.Rand, data []byte) []byte { return data[:r.IntN(len(data))] },
	"emptied": func(_ *rand.Rand, data []byte) []byte { return data[:0] },
	"removed": func(*rand.Rand, []byte) []byte { return nil },
}

func (f *fixture) repair() table.RepairResult {
	f.t.Helper()
	result, err := table.Repair(f.t.Context(), f.store, table.RepairOptions{Now: f.clock.now})
	require.NoError(f.t, err)
	return result
}

// changesAroundGaps reads all the changes, by version, and skips where they are lost.
func (f *fixture) changesAroundGaps(opts table.ScannerOptions) (records map[int64][]string, gaps []int64) {
	f.t.Helper()
	records = map[int64][]string{}
	if f.Definition().Binlog == binlog.Off {
		return records, nil
	}
	s := f.scanner(table.Position{}, opts)
	defer s.Close()
	for {
		b, err := s.Poll(f.t.Context())
		if errors.Is(err, io.EOF) {
			return records, slices.Compact(gaps)
		} else if err == nil {
			records[b.Commit.Version] = append(records[b.Commit.Version], recordTexts(f.t, b)...)
			continue
		}
		require.ErrorIs(f.t, err, table.ErrLost)
		fault := changeError(f.t, err)
		past, ok := fault.Skip()
		require.True(f.t, ok)
		gaps = append(gaps, fault.Version)
		require.NoError(f.t, s.Seek(f.t.Context(), "t", past))
	}
}

// A victim is a small table with every kind of file.
type victim struct {
	name   string
	format deltalog.Format
	def    table.Definition
	// long gives it a checkpoint and a run of labels, and vacuumed takes its first versions away.
	long, vacuumed bool
}

func (v victim) build(t *testing.T) *fixture {
	f := newFixtureIn(t, v.format, v.def)
	keyed := len(v.def.Schema.Key()) > 0
	// fit drops the deletes of a table without a key, and gives the rows a sequence value if they need one.
	fit := func(rows ...string) []string {
		rows = slices.DeleteFunc(rows, func(row string) bool { return row[0] == '-' && !keyed })
		for i, row := range rows {
			if v.def.Schema.Sequence() < 0 {
				break
			}
			fields := strings.Split(row, ",")
			if row[0] == '-' {
				fields = append(fields, slices.Repeat([]string{"NULL"}, f.Schema().Len()-2)...)
			}
			rows[i] = strings.Join(slices.Insert(fields, 2, fmt.Sprint(f.Version())), ",")
		}
		return rows
	}
	load := func(rows ...string) {
		f.clock.advance(time.Second)
		f.load(fit(rows...)...)
	}
	load(numbered("%d,first", 0, 12, 1)...)
	load(append(numbered("%d,odd", 1, 16, 2), "-0", "-4", "20,new")...)
	f.clock.advance(time.Second)
	f.compact()
	if v.vacuumed {
		f.clock.advance(time.Second)
		f.vacuum(0)
	}
	f.addColumn("note string")
	f.commit(f.open(table.LoadOptions{Label: "monday", Source: "queue", Offset: 3}, fit("1,labelled,NULL", "30,labelled,noted")...))
	if v.format == deltalog.Format2 && v.def.Binlog != binlog.Off {
		f.deleteWhere("k in (7, 9)")
	}
	load("2,later,noted", "-20", "-30", "31,later")
	for v.long && f.Version() < 33 {
		f.commit(f.open(table.LoadOptions{Label: fmt.Sprint(f.Version())}))
	}
	if v.format == deltalog.Format2 {
		must(f.open(table.LoadOptions{}, fit("5,prepared")...).Prepare(t.Context(), table.PrepareOptions{}))
	}
	load("4,back", "-5", "31,last")
	return f
}

func TestARepairKeepsAllThatWasNotInTheDamagedFile(t *testing.T) {
	const fields = "k int64, v string"
	victims := []victim{
		{name: "full", format: deltalog.Format2, def: keyed(t, fields)},
		{name: "linked and long", format: deltalog.Format2, def: withBinlog(keyed(t, fields), binlog.Linked), long: true},
		{name: "format 1", format: deltalog.Format1, def: keyed(t, fields)},
		{name: "vacuumed", format: deltalog.Format2, def: withBinlog(keyed(t, fields), binlog.Linked), vacuumed: true},
		{name: "buckets", format: deltalog.Format2, def: table.Definition{Schema: keyed(t, fields).Schema, Layout: flush.Layout{Buckets: 2}}},
		{name: "keyless", format: deltalog.Format2, def: table.Definition{Schema: testkit.Schema(t, fields), Binlog: binlog.Off}},
		{name: "keyless and full", format: deltalog.Format2, def: table.Definition{Schema: testkit.Schema(t, fields)}},
		{name: "keyless and linked", format: deltalog.Format2, def: table.Definition{Schema: testkit.Schema(t, fields), Binlog: binlog.Linked}},
		{name: "tombstones and no binlog", format: deltalog.Format2, def: withBinlog(keyed(t, fields+", s int64"), binlog.Off)},
		{name: "tombstones and vacuumed", format: deltalog.Format2, def: keyed(t, fields+", s int64"), vacuumed: true},
	}
	r := testkit.Rand(t)
	// A plain run takes one table, and one harm for each file. COWSEG_STRESS=10 takes all the tables.
	start := r.IntN(len(victims))
	for round := range testkit.Rounds(1) {
		v := victims[(start+round)%len(victims)]
		t.Run(v.name, func(t *testing.T) {
			f := v.build(t)
			whole := contents(t, f.store)
			want := recordHistory(f)
			for _, name := range slices.Sorted(maps.Keys(whole)) {
				// The commits that only pad the log are all alike.
				if name > deltalog.CommitName(8) && name < deltalog.CommitName(31) {
					continue
				}
				how := slices.Sorted(maps.Keys(harms))[r.IntN(len(harms))]
				t.Run(name+" "+how, func(t *testing.T) {
					damaged := *f
					damaged.t = t
					damaged.store = storeOf(t, whole)
					damaged.spoil(name, func(data []byte) []byte { return harms[how](r, data) })
					want.checkRepair(&damaged, name, how)
				})
			}
		})
	}
}

// history is what a table held before it was damaged.
type history struct {
	oldest, newest int64
	rows           map[int64][]string // by version
	records        map[int64][]string // likewise
	rowsIn         map[string]int64   // the live ones, by segment
}

func recordHistory(f *fixture) history {
	d := f.describe()
	h := history{oldest: d.OldestVersion, newest: d.Version, rows: map[int64][]string{}, rowsIn: map[string]int64{}}
	for version := h.oldest; version <= h.newest; version++ {
		h.rows[version] = withoutNulls(f.rowsAt(version))
	}
	h.records, _ = f.changesAroundGaps(table.ScannerOptions{})
	for _, s := range d.Segments {
		h.rowsIn[s.Name] = s.Rows - s.Hidden
	}
	return h
}

// withoutNulls hides whether a column was added yet, which the log alone tells exactly.
func withoutNulls(rows []string) []string {
	for i, row := range rows {
		rows[i] = strings.TrimSuffix(row, ",NULL")
	}
	return rows
}

func (h history) checkRepair(f *fixture, name, how string) {
	t := f.t
	before := contents(t, f.store)
	dry, err := table.Repair(t.Context(), f.store, table.RepairOptions{DryRun: true, Now: f.clock.now})
	require.NoError(t, err)
	require.Equal(t, before, contents(t, f.store))
	result := f.repair()
	require.Equal(t, result.Damaged, dry.Damaged)
	require.Equal(t, result.LostRows, dry.LostRows)
	require.Equal(t, result.LostVersions, dry.LostVersions)
	f = f.reopened()
	_, err = f.Verify(t.Context())
	require.NoError(t, err)

	// A last commit that leaves no trace takes the table back by a version.
	newest := h.newest
	if name == deltalog.CommitName(h.newest) && (how == "removed" || slices.Contains(result.LostVersions, h.newest)) {
		newest--
	}
	got := withoutNulls(f.rowsAt(table.Latest))
	var lost int64
	for _, rows := range result.LostRows {
		require.Equal(t, name, rows.Segment)
		lost += rows.Rows
	}
	require.LessOrEqual(t, lost, h.rowsIn[name])
	require.Len(t, got, len(h.rows[newest])-int(lost)+int(result.RevivedRows))
	if result.RevivedRows == 0 {
		require.Subset(t, h.rows[newest], got)
	} else {
		require.Subset(t, got, h.rows[newest])
		require.Positive(t, h.oldest, "with every version kept, the vector can be rebuilt")
	}

	// What is not said to be lost is as it was.
	for version := h.oldest; version <= newest; version++ {
		if !slices.Contains(result.LostVersions, version) && (version < 9 || version > 30) {
			rows := withoutNulls(f.rowsAt(version))
			if len(f.Schema().Key()) > 0 {
				require.ElementsMatch(t, h.rows[version], rows, "version %d", version)
			} else {
				require.Equal(t, h.rows[version], rows, "version %d", version)
			}
		}
	}
	records, gaps := f.changesAroundGaps(table.ScannerOptions{})
	require.Subset(t, result.LostChanges, gaps)
	for version := h.oldest + 1; version <= newest; version++ {
		if !slices.Contains(gaps, version) {
			require.Equal(t, h.records[version], records[version], "version %d", version)
		}
	}
	if lost+result.RevivedRows > 0 && f.Definition().Binlog != binlog.Off {
		require.Contains(t, gaps, result.Version)
	}

	// The table goes on.
	for _, p := range must(f.PreparedLoads(t.Context())) {
		_, err := f.CommitPrepared(t.Context(), p.ID)
		require.NoError(t, err)
	}
	if f.Schema().Sequence() < 0 {
		f.load("1,after", "40,after")
	} else {
		f.load("1,after,99", "40,after,99")
	}
	f.compact()
	dest := storage.NewMemory()
	f.backup(dest)
	f.requireBackup(dest)
	require.Empty(t, f.repair().Damaged)
}
