package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/internal/invariants"
	"github.com/cowseg/cowseg/internal/test/testkit"
)

const (
	// erasedToken is part of each erased value. Alone, it also finds one that was cut short or shares a prefix.
	erasedToken = "q7Zk9vXw2LmT4r"
	leastKey    = `!Åsa "x" <a+` + erasedToken + `@b.se>`
	greatestKey = `Åsa "x" <a+` + erasedToken + `@b.se>`
)

// An erasure is a table of people, one of whom is to be erased.
type erasure struct {
	t        *testing.T
	dir, key string
	position string   // the file of a consumer of the changes
	others   []string // the keys of the rows that must stay
}

func (e *erasure) run(command string, args ...string) string {
	e.t.Helper()
	return inProcess(e.t, slices.Concat([]string{command, e.dir}, args)...)
}

// follow runs a command of docs/retention.md, which must have it word for word.
func (e *erasure) follow(line string) {
	page, err := os.ReadFile("../../docs/retention.md")
	require.NoError(e.t, err)
	require.Contains(e.t, string(page), line+"\n")
	words := strings.Fields(line)
	e.run(words[1], words[3:]...)
}

// load gives each key the sequence value n, and a note that holds the key.
func (e *erasure) load(keys []string, n int, flags ...string) {
	e.t.Helper()
	records := [][]string{{"email", "shop", "n", "note"}}
	for _, key := range keys {
		records = append(records, []string{key, "1", fmt.Sprint(n), fmt.Sprint(n, " for ", key)})
	}
	var text strings.Builder
	require.NoError(e.t, csv.NewWriter(&text).WriteAll(records))
	input := filepath.Join(e.t.TempDir(), "rows.csv")
	require.NoError(e.t, os.WriteFile(input, []byte(text.String()), 0o666))
	e.run("load", append([]string{input}, flags...)...)
}

func (e *erasure) add(first, count int, flags ...string) {
	var keys []string
	for i := range count {
		keys = append(keys, fmt.Sprintf("person-%03d@example.com", first+i))
	}
	e.load(keys, 1, flags...)
	e.others = append(e.others, keys...)
}

// changes returns the consumer's next records, each as its kind and key.
func (e *erasure) changes(flags ...string) (records [][]string) {
	for line := range strings.Lines(e.run("changes", append(flags, "--position-file", e.position, "--format", "jsonl")...)) {
		var record struct {
			Kind  string `json:"_change_type"`
			Email string
		}
		require.NoError(e.t, json.Unmarshal([]byte(line), &record))
		records = append(records, []string{record.Kind, record.Email})
	}
	return records
}

func (e *erasure) search(dir string) []trace { return search(e.t, dir, e.key, erasedToken) }

func (e *erasure) requireTraces(patterns ...string) {
	e.t.Helper()
	var whole []string
	for _, found := range search(e.t, e.dir, e.key) {
		whole = append(whole, found.String())
	}
	for _, pattern := range patterns {
		require.True(e.t, slices.ContainsFunc(whole, regexp.MustCompile(pattern).MatchString), "no %s in\n%s", pattern, strings.Join(whole, "\n"))
	}
}

// spread gets the key into every kind of file that can hold one.
func (e *erasure) spread(neighbours int) {
	t := e.t
	e.add(0, neighbours)
	e.load([]string{e.key}, 1, "--label", "first")
	e.add(neighbours, 1)
	e.run("compact", "--full") // which writes a checkpoint, unless each row has a partition to itself

	// A repair sets aside the commit that was cut short.
	e.load([]string{e.key}, 2)
	commits, err := filepath.Glob(filepath.Join(e.dir, "_delta_log", "*.json"))
	require.NoError(t, err)
	e.add(neighbours+1, 1)
	cut, err := os.ReadFile(commits[len(commits)-1])
	require.NoError(t, err)
	require.NoError(t, os.Remove(commits[len(commits)-1]))
	require.NoError(t, os.WriteFile(commits[len(commits)-1], cut[:len(cut)-2], 0o666))
	e.run("repair")

	// A crash just after an abort leaves the load's segment, scratch data and token as orphans.
	e.load([]string{e.key}, 3, "--prepare", "--label", "aborted")
	before := t.TempDir()
	require.NoError(t, os.CopyFS(before, os.DirFS(e.dir)))
	e.run("abort", "--label", "aborted")
	for _, path := range filesUnder(t, before) {
		if place := e.dir + strings.TrimPrefix(path, before); !slices.Contains(filesUnder(t, e.dir), place) {
			require.NoError(t, os.MkdirAll(filepath.Dir(place), 0o777))
			require.NoError(t, os.Rename(path, place))
		}
	}
	e.load([]string{e.key}, 4, "--prepare", "--label", "committed")
	e.run("commit", "--label", "committed")
}

func TestTheDocumentedErasureLeavesNoTraceOfTheKey(t *testing.T) {
	inSegments := []string{`^data/\S+ pages plain`, `^data/\S+ footer plain`, `^_delta_log/\d+\.json bytes json-twice`}
	inKeys := []string{`^data/\S+ bytes encoded-key`, `^_delta_log/\d+\.json bytes base64-0`, `^_cowseg/damaged/\S+ bytes base64-0`, `^_cowseg/spill/\S+ bytes base64-0`}
	inCheckpoint := []string{`checkpoint\.parquet pages base64-0`, `checkpoint\.parquet pages json$`}
	inPartition := []string{`^_delta_log/\d+\.json bytes url-path`}
	everywhere := slices.Concat(inSegments, inKeys, inCheckpoint)
	cases := map[string]struct {
		key, create string
		where       bool
		traces      []string
	}{
		"by key": {
			key: leastKey, create: "--key email,shop --codec zstd --index email,note --bloom email",
			traces: slices.Concat(everywhere, []string{`^_change_data/\S+ pages plain`}),
		},
		"by key, sequenced":       {key: greatestKey, create: "--key email,shop --sequence n --binlog after", traces: everywhere},
		"by key, partitioned":     {key: greatestKey, create: "--key email,shop --partition-by email", traces: slices.Concat(inKeys, inPartition)},
		"by filter, sequenced":    {key: greatestKey, create: "--key email,shop --sequence n --binlog linked --buckets 2", where: true, traces: everywhere},
		"by filter, partitioned":  {key: leastKey, create: "--key email,shop --partition-by email", where: true, traces: slices.Concat(inKeys, inPartition)},
		"by filter, without keys": {key: leastKey, where: true, traces: inSegments},
	}
	names := slices.Sorted(maps.Keys(cases))
	if invariants.Enabled && testkit.Rounds(1) == 1 {
		names = names[testkit.Rand(t).IntN(len(names)):][:1] // the slow builds take a seeded one
	}
	for _, name := range names {
		c := cases[name]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := &erasure{t: t, dir: filepath.Join(t.TempDir(), "people"), key: c.key, position: filepath.Join(t.TempDir(), "position")}
			e.run("create", append(strings.Fields(c.create), "--schema", "email string not null, shop int32 not null, n int64, note string")...)
			neighbours := 100
			if strings.Contains(c.create, "--partition-by") {
				neighbours = 2
			}
			e.spread(neighbours)
			backup := filepath.Join(t.TempDir(), "backup")
			e.run("backup", backup)
			require.NotEmpty(t, e.search(backup))
			e.changes("--snapshot")
			e.add(900, 1, "--prepare", "--label", "pending")
			e.requireTraces(c.traces...)

			if c.where {
				e.run("delete", "--where", "email = '"+e.key+"'")
			} else {
				e.load([]string{e.key}, 5, "--delete")
			}
			var seen [][]string
			finish := func() {
				e.follow("cowseg compact people --purge")
				seen = append(seen, e.changes()...)
				e.follow("cowseg vacuum people --retain 0s --log-retain 0s --orphan-age 0s")
			}
			if !c.where && strings.Contains(c.create, "--sequence") {
				finish()
				e.requireTraces(`^data/\S+ bytes encoded-key`) // the tombstone
				e.run("alter", "--horizon", "6")
			}
			finish()
			require.Empty(t, e.search(e.dir))
			e.run("backup", backup)
			require.Empty(t, e.search(backup))

			// The consumer has had the delete, and goes on. So does the load that was prepared.
			require.Equal(t, [][]string{{"delete", e.key}}, slices.CompactFunc(seen, slices.Equal))
			e.run("commit", "--label", "pending")
			require.Equal(t, [][]string{{"insert", "person-900@example.com"}}, e.changes())
			var want [][]string
			for _, key := range e.others {
				want = append(want, []string{key, "1", "1", "1 for " + key})
			}
			require.ElementsMatch(t, want, parseCSV(t, e.run("scan")))
			e.run("verify")
			require.Empty(t, e.search(e.dir))
		})
	}
}

func TestTheDocumentedErasureTakesADroppedColumnAndAReplacedValue(t *testing.T) {
	e := &erasure{t: t, dir: t.TempDir(), key: greatestKey}
	mustRun(t, "id,v,secret\n1,a,"+erasedToken+"\n", "load", e.dir, "-", "--key", "id")
	mustRun(t, "id,v,secret\n2,"+erasedToken+",x\n3,c,x\n", "load", e.dir, "-")
	mustRun(t, "id,v,secret\n2,b,x\n", "load", e.dir, "-")
	e.run("alter", "--drop", "secret")
	require.NotEmpty(t, e.search(e.dir))
	e.follow("cowseg compact people --purge")
	e.follow("cowseg vacuum people --retain 0s --log-retain 0s --orphan-age 0s")
	require.Empty(t, e.search(e.dir))
	require.Equal(t, "id,v\n1,a\n2,b\n3,c\n", e.run("scan", "--ordered"))
}
