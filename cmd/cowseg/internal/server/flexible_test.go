package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

const flexible = "unique_key_update_mode: " + flexibleColumns

func TestFlexibleRowsUpdateTheColumnsThatEachHas(t *testing.T) {
	const body = `{"k":1,"n":5} {"k":2,"v":null} {"k":3,"` + deleteSign + `":1} {"k":4,"v":"new"}`
	all := []string{"1|a|5", "2|NULL|2", "4|new|7"}
	for name, c := range map[string]struct{ headers, want []string }{
		"alone":               {nil, all},
		"with hidden_columns": {[]string{"hidden_columns: " + deleteSign}, all},
		"outside any group":   {[]string{"group_commit: sync_mode"}, all},
		"of chosen columns":   {[]string{"columns: k,n"}, []string{"1|a|5", "2|b|2", "4|NULL|7"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, Options{}, func(t *testing.T, f *fixture) {
				f.load("1\ta\t1\n2\tb\t2\n3\tc\t3")
				require.False(t, f.load(body, append(c.headers, flexible, "format: json")...).GroupCommit)
				f.requireRows(c.want...)
			})
		})
	}
}

func TestTheBodiesOfAFlexibleLoadMayDifferInTheirColumns(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.load("1\ta\t1")
		load := f.open(flexible, "format: json")
		f.put(load, `{"k":1,"n":5}`).require(t, http.StatusOK, "OK", "")
		f.put(load, "1\tb\t2", "format: csv").require(t, http.StatusBadRequest, "Fail", "needs format: json")
		f.put(load, `{"k":1,"v":"b"}`).require(t, http.StatusOK, "OK", "")
		f.post(load+"/commit").require(t, http.StatusOK, "Success", "OK")
		f.requireRows("1|b|5")
	})
}

func TestAFlexibleLoadCommitsInTwoPhases(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.load(`{"k":1,"n":5}`, flexible, "format: json", twoPhases, "label: l")
		f.load("1\tlater\t1")
		require.Contains(t, f.secondPhase(secondPhasePath, "txn_operation: commit", "label: l"), "Success")
		f.requireRows("1|later|5")
	})
}

func TestWhatAFlexibleLoadRefuses(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.put(streamPath, "1\ta\t1", flexible).require(t, http.StatusOK, "Fail", "needs format: json")
		f.put(streamPath, `{"v":"a"}`, flexible, "format: json").require(t, http.StatusOK, "Fail", "the key is missing")
		f.put(streamPath, `{"k":1}`, flexible, "format: json", "merge_type: DELETE").require(t, http.StatusOK, "Fail", "header merge_type")
		f.put(streamPath, `{"k":1}`, flexible, "format: json", "partial_update_new_key_behavior: ERROR").
			require(t, http.StatusOK, "Fail", "may only update")
		f.requireUntouched()
	})
}
