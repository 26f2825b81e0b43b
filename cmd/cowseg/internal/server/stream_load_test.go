package server

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/test/storekit"
	"github.com/cowseg/cowseg/internal/test/testkit"
	"github.com/cowseg/cowseg/table"
)

func gzipped(t *testing.T, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}

func zstdOf(text string) string { return string(zstd.EncodeTo(nil, []byte(text))) }

func arrowOf(t *testing.T, k, v, n string) string {
	schema := testkit.Schema(t, "k int64, v string, n int32")
	rows := testkit.Block(t, schema, testkit.TextRow(t, schema, k, v, n))
	defer rows.Release()
	var b bytes.Buffer
	w, err := output.NewWriter(&b, schema, output.Options{Format: output.Arrow})
	require.NoError(t, err)
	require.NoError(t, w.Write(rows.View()))
	require.NoError(t, w.Close())
	return b.String()
}

type parquetRow struct {
	K int64  `parquet:"k"`
	V string `parquet:"v,zstd"`
	N int32  `parquet:"n"`
}

func parquetOf(t *testing.T, rows ...parquetRow) string {
	var b bytes.Buffer
	require.NoError(t, parquet.Write(&b, rows))
	return b.String()
}

func TestHeadersSayWhatABodyMeans(t *testing.T) {
	const old = "1|old|1"
	for name, c := range map[string]struct {
		body    string
		headers []string
		want    []string
	}{
		"tabs, NULL and empty text": {"1\t\\N\t\\N\n2\t\t002\r\n", nil, []string{"1|NULL|NULL", "2||2"}},
		"no rows":                   {"", nil, []string{old}},
		"no quoting":                {"1\t\"a\"\t1", nil, []string{`1|"a"|1`}},
		"empty as NULL":             {"1\t\t1", []string{"empty_field_as_null: true"}, []string{"1|NULL|1"}},
		"enclose and escape":        {`1,'a,\'b',2`, []string{"column_separator: ,", "enclose: '", `escape: \`}, []string{"1|a,'b|2"}},
		"hex delimiters":            {"1\x01a\n\x012\x02\x032\x01b\x013", []string{`column_separator: \x01`, `line_delimiter: \x0203`}, []string{"1|a\n|2", "2|b|3"}},
		"long separator":            {"1||a||2\n", []string{"column_separator: ||", `line_delimiter: \n`}, []string{"1|a|2"}},
		"skipped lines":             {"title\n\n1\ta\t2\n", []string{"skip_lines: 2"}, []string{"1|a|2"}},
		"names":                     {"N\tk\tv\n2\t1\ta\n", []string{"format: CSV_WITH_NAMES"}, []string{"1|a|2"}},
		"columns over names":        {"x\ty\tz\n2\t1\ta\n", []string{"format: csv_with_names", "columns: n,k,v"}, []string{"1|a|2"}},
		"columns left out":          {"a\t1", []string{"columns: `v`, k"}, []string{"1|a|7"}},
		"a placeholder":             {"1\tx\ta\t2", []string{"columns: k,tmp,v,n"}, []string{"1|a|2"}},
		"JSON lines":                {`{"k":1,"v":"a","n":2}` + "\n" + `{"k":2}`, []string{"format: json", "read_json_by_line: true"}, []string{"1|a|2", "2|NULL|7"}},
		"JSON array":                {`[{"k":1,"v":"a","n":2}]`, []string{"format: json", "strip_outer_array: true"}, []string{"1|a|2"}},
		"JSON keys chosen":          {`{"k":1,"v":"a","x":2}`, []string{"format: json", "columns: k,v"}, []string{"1|a|7"}},
		"Arrow":                     {arrowOf(t, "1", "a", "2"), []string{"format: arrow"}, []string{"1|a|2"}},
		"Parquet":                   {parquetOf(t, parquetRow{1, "a", 2}), []string{"format: parquet"}, []string{"1|a|2"}},
		"gzip":                      {gzipped(t, "1\ta\t2"), []string{"compress_type: GZ"}, []string{"1|a|2"}},
		"zstd":                      {zstdOf("1\ta\t2"), []string{"Content-Encoding: zstd"}, []string{"1|a|2"}},
		"byte-order mark":           {"\ufeff1\ta\t2", nil, []string{"1|a|2"}},
		"partial":                   {"1\t5\n2\t6", []string{"partial_columns: true", "columns: k,n"}, []string{"1|old|5", "2|NULL|6"}},
		"partial JSON":              {`{"k":1,"n":5}`, []string{"format: json", "unique_key_update_mode: UPDATE_FIXED_COLUMNS"}, []string{"1|old|5"}},
		"delete whole rows":         {"1\tx\t9", []string{"merge_type: DELETE"}, nil},
		"delete keys":               {"1", []string{"merge_type: delete", "columns: k"}, nil},
		"merge":                     {"1\t\t1\t1\n2\tb\t2\t0", []string{"merge_type: MERGE", "delete: gone = 1", "columns: k,v,n,gone"}, []string{"2|b|2"}},
		"hidden sign":               {"1\t\t1\t1\n2\tb\t2\t0", []string{"hidden_columns: " + deleteSign}, []string{"2|b|2"}},
		"sign among columns":        {"1\t1\n0\t2", []string{"columns: " + deleteSign + ",k"}, []string{"2|NULL|7"}},
		"hidden sign in JSON":       {`[{"k":1,"` + deleteSign + `":"1"},{"k":2,"v":"b"}]`, []string{"format: json", "hidden_columns: " + deleteSign}, []string{"2|b|7"}},
		"harmless headers":          {"1\ta\t2", []string{"two_phase_commit: false", "strict_mode: true", "exec_mem_limit: 1", "where: "}, []string{"1|a|2"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, Options{}, func(_ *testing.T, f *fixture) {
				f.load("1\told\t1")
				f.load(c.body, c.headers...)
				f.requireRows(c.want...)
			})
		})
	}
}

func TestAHeaderThatCannotBeHonouredIsRefusedByName(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		for _, header := range []string{
			"where: k > 1", "columns: k, v, n = k + 1", "columns: k,upper(v)", "columns: k,,v", "two_phase_commit: yes",
			"jsonpaths: [\"$.k\"]", "json_root: $.rows", "partitions: p1", "negative: true", "strict_mode: maybe", "sql: select 1",
			"trim_double_quotes: true", "format: orc", "format: csv_with_names_and_types", "compress_type: lzo", "Content-Encoding: br",
			"max_filter_ratio: 2", "max_filter_ratio: NaN", "timeout: 0", "timeout: soon", "skip_lines: -1", "timezone: Mars/Olympus",
			"merge_type: MERGE", "merge_type: UPSERT", "hidden_columns: __DORIS_SEQUENCE_COL__", "function_column.sequence_col: n",
			"partial_columns: yes", "unique_key_update_mode: UPDATE_SOME_COLUMNS", "enclose: ab", `column_separator: \x1`,
			"Content-Type: multipart/form-data", "label: " + strings.Repeat("x", 2000),
		} {
			name, _, _ := strings.Cut(header, ":")
			f.put(streamPath, "1\ta\t1", header).require(t, http.StatusOK, "Fail", "header "+name+": ")
		}
		f.put(streamPath, "1\ta\t1", "merge_type: MERGE", "delete: k > 1").require(t, http.StatusOK, "Fail", "header delete: ")
		f.put(streamPath, "1\ta\t1", "label: a", "label: b").require(t, http.StatusOK, "Fail", "more than once")
		f.put(streamPath+"?label=a", "1\ta\t1").require(t, http.StatusOK, "Fail", `parameter "label"`)
		f.put(streamPath, "1\ta\t1", "columns: k,vv,n").require(t, http.StatusOK, "Fail", `no column "vv"`)
		f.put(streamPath, "1\t1", "columns: k,n", "partial_columns: true", "partial_update_new_key_behavior: ERROR").
			require(t, http.StatusOK, "Fail", "may only update")
		f.requireUntouched()
	})
}

func TestTheReplyHasTheFieldsThatClientsRead(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.load("1\ta\t1\n")
		a := f.load("1\tb\t1\n2\tb\t1\nx\tb\t1\n", "label: L", "max_filter_ratio: 0.5")
		var fields map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(a.text), &fields))
		require.ElementsMatch(t, strings.Fields(`Status Message TxnId Label TwoPhaseCommit NumberTotalRows NumberLoadedRows
			NumberFilteredRows NumberUnselectedRows LoadBytes LoadTimeMs BeginTxnTimeMs ReadDataTimeMs WriteDataTimeMs
			CommitAndPublishTimeMs FirstErrorMsg ErrorURL HeaderWaitTimeMs LoadId State Version NumberInsertedRows
			NumberUpdatedRows NumberDeletedRows NumberStaleRows`), slices.Collect(maps.Keys(fields)))
		require.Equal(t, Reply{
			TxnID: a.TxnID, Label: "L", TwoPhaseCommit: "false", Status: "Success", Message: "OK",
			NumberTotalRows: 3, NumberLoadedRows: 2, NumberFilteredRows: 1, LoadBytes: 18,
			FirstErrorMsg: a.FirstErrorMsg, ErrorURL: f.base + loadsPath + a.LoadID + "/errors",
			LoadID: a.LoadID, State: "committed", Version: 2, NumberInsertedRows: 1, NumberUpdatedRows: 1,
		}, a.Reply)
		require.Contains(t, a.FirstErrorMsg, `line 3, column "k": "x"`)
	})
}

func TestRejectedRowsCountAgainstTheRatioAndAreListed(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		const body = "1\ta\t1\n2\tb\tmany\n3\tc\n4\td\t4\n"
		var list string
		for _, ratio := range []string{"", "0.49"} {
			a := f.put(streamPath, body, "max_filter_ratio: "+ratio).require(t, http.StatusOK, "Fail", "too many filtered rows")
			require.Equal(t, []int64{4, 0, 2}, []int64{a.NumberTotalRows, a.NumberLoadedRows, a.NumberFilteredRows})
			list = strings.TrimPrefix(a.ErrorURL, f.base)
			require.Regexp(t, `^\{.*"line":2,"column":"n","value":"many".*\}\n\{.*"line":3.*\}\n$`, f.get(list).text)
		}
		f.requireRows()
		f.load(body, "max_filter_ratio: 0.5")
		f.requireRows("1|a|1", "4|d|4")

		a := f.load(strings.Repeat("x\n", 3*listedRejects), "max_filter_ratio: 1")
		require.EqualValues(t, 3*listedRejects, a.NumberFilteredRows)
		require.Equal(t, listedRejects, strings.Count(f.get(loadsPath+a.LoadID+"/errors").text, "\n"))
		for range keptLists {
			f.put(streamPath, "x")
		}
		require.Equal(t, http.StatusGone, f.get(list).code)
	})
}

func TestALabelLoadsOnce(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.put(streamPath, "bad", "label: L").require(t, http.StatusOK, "Fail", "") // which does not use the label up
		more, wait := f.slowly(streamPath, "1\ta\t1\n", "label: L")
		a := f.put(streamPath, "2\tb\t2", "label: L").require(t, http.StatusOK, "Label Already Exists", `"L"`)
		require.Equal(t, "RUNNING", a.ExistingJobStatus)
		more.Close()
		wait().require(t, http.StatusOK, "Success", "OK")
		for _, header := range []string{"merge_type: APPEND", "merge_type: DELETE"} {
			a = f.put(streamPath, "1\tb\t2", "label: L", header).require(t, http.StatusOK, "Label Already Exists", `"L"`)
			require.Equal(t, "FINISHED", a.ExistingJobStatus)
			require.EqualValues(t, 1, a.Version)
			require.Zero(t, a.LoadBytes)
		}
		f.requireRows("1|a|1")
	})
}

func TestSequenceColumnAndTimezone(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.create("db/s", "k int64, s int64, at timestamp(s, UTC)")
		a := f.put("/api/db/s/_stream_load", "1\t5\t2025-01-01 08:00:00\n1\t4\t\\N\n", "timezone: +08:00", "function_column.sequence_col: s")
		require.EqualValues(t, 1, a.require(t, http.StatusOK, "Success", "OK").NumberStaleRows)
		require.Equal(t, []string{"1|5|2025-01-01T00:00:00Z"}, f.rows("db/s"))
	})
}

func TestTheServerFollowsWhatOthersDoToATable(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.put("/api/db/new/_stream_load", "1").require(t, http.StatusOK, "Fail", "there is no table db/new")
		f.create("db/new", "k int64")
		f.put("/api/db/new/_stream_load", "1").require(t, http.StatusOK, "Success", "OK")

		before := f.open()
		f.withTable("db/t", func(ctx context.Context, tab *table.Table) {
			_, err := tab.AddColumns(ctx, block.Field{Name: "note", Type: column.String.Type(), Nullable: true})
			require.NoError(t, err)
		})
		f.load("1\ta\t1\tnew")
		f.put(before, "2\tb\t2").require(t, http.StatusOK, "OK", "OK")
		f.post(before+"/commit").require(t, http.StatusOK, "Success", "OK")
		f.requireRows("1|a|1|new", "2|b|2|NULL")

		for _, name := range storekit.Names(t, f.store, "db/t/") {
			require.NoError(t, f.store.Remove(t.Context(), name))
		}
		f.create("db/t", "k string")
		f.load("again")
		f.requireRows("again")
	})
}

func TestSmallLoadsAreCompactedInTheBackground(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		for k := range 40 {
			f.load(numbered(k, k+1, 1))
		}
		synctest.Wait()
		require.Positive(t, f.metric(`table_compactions_total{table="db/t"}`))
		require.Less(t, f.metric(`table_segments{table="db/t"}`), 20)
		require.Len(t, f.rows("db/t"), 40)
	})
}

func TestCurlLoadsATable(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	f := onLoopback(t, Options{Credentials: Credentials{"root", "secret"}})
	file := filepath.Join(t.TempDir(), "rows.tsv")
	require.NoError(t, os.WriteFile(file, []byte(numbered(0, 3000, 1000)), 0o600))
	curl := func(stdin string, args ...string) (r Reply) {
		args = append([]string{"-q", "-sS", "--noproxy", "*", "--location-trusted", "-u", "root:secret", f.base + streamPath}, args...)
		cmd := exec.CommandContext(t.Context(), "curl", args...)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.NoError(t, json.Unmarshal(out, &r), "%s", out)
		return r
	}
	require.EqualValues(t, 3000, curl("", "-T", file, "-H", "label:first", "-H", "Expect:100-continue").NumberLoadedRows)
	require.EqualValues(t, 1, curl("-1,piped,1\n", "-T", "-", "-H", "column_separator:,").NumberLoadedRows)
	for _, expect := range []string{"Expect:100-continue", "Expect:"} {
		require.Equal(t, "Label Already Exists", curl("", "-T", file, "-H", "label:first", "-H", expect).Status)
	}
	rows := f.rows("db/t")
	require.Len(t, rows, 3001)
	require.Equal(t, "-1|piped|1", rows[0])
}

func TestASlipInColumnsLoadsNothing(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		f.load("1\told\t1")
		for format, body := range map[string]string{
			"csv": "1\ta\t2", "json": `{"k":1,"v":"a","n":2}`, "arrow": arrowOf(t, "1", "a", "2"), "parquet": parquetOf(t, parquetRow{1, "a", 2}),
		} {
			for _, kind := range []string{"merge_type: APPEND", "partial_columns: true", "merge_type: DELETE"} {
				f.put(streamPath, body, "format: "+format, "columns: k,vv,n", kind).require(t, http.StatusOK, "Fail", `no column "vv"`)
			}
		}
		f.do(http.MethodPost, "/api/db/t/_loads", nil, "columns: k,vv").require(t, http.StatusBadRequest, "Fail", `no column "vv"`)
		f.requireRows("1|old|1")

		const path = "/api/db/s/_stream_load"
		f.create("db/s", "k int64, s int64, note string")
		f.put(path, "1\t5\ta").require(t, http.StatusOK, "Success", "OK")
		f.put(path, "1\t4", "merge_type: DELETE", "columns: k,ss").require(t, http.StatusOK, "Fail", `no column "ss"`)
		// The slip may also be the body's.
		for format, body := range map[string]string{"arrow": arrowOf(t, "1", "a", "2"), "parquet": parquetOf(t, parquetRow{1, "a", 2})} {
			f.put(path, body, "format: "+format, "merge_type: DELETE", "columns: k,s").require(t, http.StatusOK, "Fail", `no column "s"`)
			f.put(path, body, "format: "+format, "columns: k,note").require(t, http.StatusOK, "Fail", `no column "note"`)
		}
		require.Equal(t, []string{"1|5|a"}, f.rows("db/s"))
	})
}

func TestAnEmptyBodyMakesAVersionOnlyForItsLabel(t *testing.T) {
	simulate(t, Options{}, func(t *testing.T, f *fixture) {
		require.EqualValues(t, 1, f.load("1\ta\t1").Version)
		require.EqualValues(t, 1, f.load("").Version)
		require.EqualValues(t, 2, f.load("", "label: nothing").Version)
	})
}
