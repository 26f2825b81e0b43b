package server

import (
	"crypto/rand"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
)

const (
	deleteSign      = "__DORIS_DELETE_SIGN__"
	flexibleColumns = "UPDATE_FLEXIBLE_COLUMNS"
	maxLabelBytes   = 1024
	maxTimeout      = 72 * time.Hour
)

// loadHeaders say what a load means, so they are fixed when it is opened.
var loadHeaders = []string{
	"label", "columns", "hidden_columns", "merge_type", "delete", "partial_columns", "unique_key_update_mode",
	"partial_update_new_key_behavior", "function_column.sequence_col", "max_filter_ratio", "timeout",
}

// unsupported lists the headers of Doris that would change a load's meaning,
// each with the one value, if any, that changes nothing.
var unsupported = map[string]struct{ harmless, advice string }{
	"where":                {"", "filter the rows before sending them"},
	"txn_id":               {"", "send it to /api/{db}/" + secondPhaseRoute},
	"txn_operation":        {"", "send it to /api/{db}/" + secondPhaseRoute},
	"jsonpaths":            {"", "keys are matched to columns by name"},
	"json_root":            {"", "send the rows as the outermost objects"},
	"partition":            {"", "a table has no partitions"},
	"partitions":           {"", "a table has no partitions"},
	"temporary_partitions": {"", "a table has no partitions"},
	"negative":             {"false", "a table has no aggregates"},
	"sql":                  {"", "name the fields with the columns header"},
	"trim_double_quotes":   {"false", `use enclose: "`},
	"content-range":        {"", "send whole rows in each request"},
}

// headers reads a request's headers, and keeps the first fault that it finds.
// An empty header counts as absent.
type headers struct {
	http.Header
	err error
}

func (h *headers) failf(name, format string, args ...any) {
	if h.err == nil {
		h.err = badRequestf("header "+name+": "+format, args...)
	}
}

func (h *headers) text(name string) string {
	if values := h.Values(name); len(slices.Compact(slices.Clone(values))) > 1 {
		h.failf(name, "it is given more than once, as %q", values)
	}
	return h.Get(name)
}

// oneOf returns the header as one of words, whatever its case, or "".
func (h *headers) oneOf(name string, words ...string) string {
	text := h.text(name)
	i := slices.IndexFunc(words, func(w string) bool { return strings.EqualFold(w, text) })
	if i >= 0 {
		return words[i]
	}
	if text != "" {
		h.failf(name, "%q is not supported: use one of %s", text, strings.Join(words, ", "))
	}
	return ""
}

func (h *headers) flag(name string) bool { return h.oneOf(name, "true", "false") == "true" }

func (h *headers) number(name string, least, most int) int {
	text := h.text(name)
	n, err := strconv.Atoi(text)
	if text != "" && (err != nil || n < least || n > most) {
		h.failf(name, "%q is not a whole number from %d to %d", text, least, most)
	}
	return n
}

func (h *headers) refuseUnsupported() {
	for _, name := range slices.Sorted(maps.Keys(unsupported)) {
		text := h.text(name)
		u := unsupported[name]
		if text != "" && !strings.EqualFold(text, u.harmless) {
			h.failf(name, "%q is not supported: %s", text, u.advice)
		}
	}
}

// columnName matches a name in backticks as group 1, or a bare one as group 2. A bare
// name may hold inner spaces, but nothing that would make it an expression.
const columnName = "\\s*(?:`([^`]+)`|([^`,=()\\s](?:[^`,=()]*[^`,=()\\s])?))\\s*"

var (
	nextColumn      = regexp.MustCompile("^" + columnName + "(,|$)")
	deleteCondition = regexp.MustCompile("^" + columnName + `=\s*(?i:1|true|'1'|"1")$`)
)

// names reads a list of columns, each bare or in backticks.
func (h *headers) names(name string) (names []string) {
	for rest := h.text(name); rest != ""; {
		m := nextColumn.FindStringSubmatch(rest)
		if m == nil {
			h.failf(name, "expressions are not supported, only names separated by commas: see %.80q", rest)
			return nil
		}
		names = append(names, m[1]+m[2])
		rest = rest[len(m[0]):]
	}
	return names
}

// meaning is what the loadHeaders ask for.
type meaning struct {
	label        string
	columns      []string // nil: the table's, or those that the body names
	partial      bool
	partialRows  bool // each row names its own columns
	updateOnly   bool
	deleteAll    bool
	deleteColumn string
	hiddenSign   bool // hidden_columns has the delete sign, and columns does not
	signOptional bool // the sign is the last of columns, and a body may lack it
	sequence     string
	maxFiltered  float64
	timeout      time.Duration
	groupCommit  bool
	twoPhases    bool
}

func readMeaning(header http.Header) (meaning, error) {
	h := &headers{Header: header}
	h.refuseUnsupported()
	m := meaning{
		label: h.text("label"), columns: h.names("columns"), partial: h.flag("partial_columns"),
		sequence: strings.Trim(h.text("function_column.sequence_col"), "`"),
		timeout:  time.Duration(h.number("timeout", 1, int(maxTimeout.Seconds()))) * time.Second,
	}
	if len(m.label) > maxLabelBytes || !utf8.ValidString(m.label) {
		h.failf("label", "it must be UTF-8 of at most %d bytes", maxLabelBytes)
		m.label = ""
	}
	if text := h.text("max_filter_ratio"); text != "" {
		var err error
		m.maxFiltered, err = strconv.ParseFloat(text, 64)
		if err != nil || !(m.maxFiltered >= 0 && m.maxFiltered <= 1) {
			h.failf("max_filter_ratio", "%q is not a number from 0 to 1", text)
		}
	}
	switch mode := h.oneOf("unique_key_update_mode", "UPSERT", "UPDATE_FIXED_COLUMNS", flexibleColumns); {
	case mode == "UPSERT" && m.partial:
		h.failf("unique_key_update_mode", "UPSERT contradicts partial_columns")
	case mode == "UPDATE_FIXED_COLUMNS":
		m.partial = true
	case mode == flexibleColumns: // which overrules partial_columns
		m.partial = false
		m.partialRows = true
	}
	m.updateOnly = h.oneOf("partial_update_new_key_behavior", "APPEND", "ERROR") == "ERROR"
	if m.updateOnly && !m.partial && !m.partialRows {
		h.failf("partial_update_new_key_behavior", "it needs partial_columns: true, or a unique_key_update_mode that updates columns")
	}
	// An answer always means durable, so async_mode is sync_mode.
	groupMode := h.oneOf("group_commit", "sync_mode", "async_mode", "off_mode")
	m.groupCommit = groupMode == "sync_mode" || groupMode == "async_mode"
	m.twoPhases = h.flag("two_phase_commit")
	if m.twoPhases && m.label == "" {
		m.label = rand.Text() // the client may settle the load by the label of its reply
	}
	m.readDeletes(h)
	return m, h.err
}

// checkOnePhase is for the requests of a load of several requests.
func checkOnePhase(header http.Header) error {
	h := &headers{Header: header}
	if h.flag("two_phase_commit") {
		h.failf("two_phase_commit", "it is only for a Stream Load: this load commits by its id")
	}
	return h.err
}

// readDeletes reads the three ways to ask for deletes: a hidden column of delete
// signs, merge_type MERGE with a condition, and merge_type DELETE.
func (m *meaning) readDeletes(h *headers) {
	hidden := h.names("hidden_columns")
	for _, name := range hidden {
		if !strings.EqualFold(name, deleteSign) {
			h.failf("hidden_columns", "%q is not supported, only %s", name, deleteSign)
		}
	}
	if hasName(m.columns, deleteSign) {
		m.deleteColumn = deleteSign
	}
	m.hiddenSign = hidden != nil && m.deleteColumn == ""

	merge := h.oneOf("merge_type", "APPEND", "DELETE", "MERGE")
	condition := h.text("delete")
	switch match := deleteCondition.FindStringSubmatch(condition); {
	case (merge == "MERGE") != (condition != ""):
		h.failf("merge_type", "MERGE and the delete header go together")
	case merge != "" && merge != "APPEND" && (m.deleteColumn != "" || m.hiddenSign && m.columns == nil):
		h.failf("merge_type", "%s cannot be combined with %s", merge, deleteSign)
	case merge == "DELETE" && m.partialRows:
		h.failf("merge_type", "DELETE cannot be combined with %s: give a row %s to delete its key", flexibleColumns, deleteSign)
	case merge == "MERGE" && match == nil:
		h.failf("delete", "%q is not supported, only COLUMN=1 for a field of 0 or 1 that the table does not store", condition)
	case merge == "MERGE":
		m.deleteColumn = match[1] + match[2]
	case merge == "DELETE":
		m.deleteAll = true
	}
	// Any flexible row may have the sign. Doris takes no header for it there.
	if m.partialRows && m.deleteColumn == "" {
		m.deleteColumn = deleteSign
	}
}

// placeHiddenSign decides what hidden_columns means for a table. Flink sends that header
// whether or not its rows have the sign, since Doris ignores it beside a columns header
// and for a table without a key. Other senders do append the sign to their columns.
func (m *meaning) placeHiddenSign(schema *block.Schema) {
	otherDeletes := m.deleteAll || m.deleteColumn != ""
	if !m.hiddenSign || otherDeletes || len(schema.Key()) == 0 {
		return
	}
	m.deleteColumn = deleteSign
	if m.columns != nil {
		m.columns = append(m.columns, deleteSign)
		m.signOptional = true
	}
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// check says why a table of that schema cannot take the load.
func (m *meaning) check(schema *block.Schema) error {
	if m.sequence != "" && (schema.Sequence() < 0 || schema.Index(m.sequence) != schema.Sequence()) {
		return badRequestf("header function_column.sequence_col: %q is not the table's sequence column", m.sequence)
	}
	if m.partialRows && len(schema.Key()) == 0 {
		return badRequestf("header unique_key_update_mode: %s needs a table with a key", flexibleColumns)
	}
	if m.namesEveryColumn(schema) {
		return nil
	}
	// A name that the table lacks may be a misspelling of a column that is left out,
	// whose values would then be lost.
	for i, place := range input.Places(schema, m.columns) {
		if name := m.columns[i]; place < 0 && !strings.EqualFold(name, m.deleteColumn) {
			return badRequestf("header columns: the table has no column %q, and such a name skips a field only if all the table's columns are named too", name)
		}
	}
	return nil
}

// namesEveryColumn reports whether the columns header leaves none of the table's out.
func (m *meaning) namesEveryColumn(schema *block.Schema) bool {
	named := map[int]bool{}
	for _, i := range input.Places(schema, m.columns) {
		if i >= 0 {
			named[i] = true
		}
	}
	return len(named) == schema.Len()
}
