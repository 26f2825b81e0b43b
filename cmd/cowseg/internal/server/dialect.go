package server

import (
	"cmp"
	"encoding/hex"
	"math"
	"net/http"
	"regexp"
	"strings"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
)

// readDialect returns how the headers say that a body is written.
func readDialect(header http.Header) (input.Options, error) {
	h := &headers{Header: header}
	h.refuseUnsupported()
	o := input.Options{
		Exact: true, LeadingZeros: true, EmptyIsText: !h.flag("empty_field_as_null"),
		SkipLines: h.number("skip_lines", 0, math.MaxInt32), Compression: readCompression(h),
		SeveralStreams: true, Lenient: h.oneOf("strict_mode", "true", "false") == "false",
	}
	if strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "multipart/") {
		h.failf("Content-Type", "a form is not supported: send the file itself, as curl -T does")
	}
	for _, name := range []string{"time_zone", "timezone"} {
		if zone := h.text(name); zone != "" {
			var err error
			o.Zone, err = convert.Location(zone)
			if err != nil {
				h.failf(name, "%w", err)
			}
		}
	}
	newline := h.delimiter("line_delimiter")
	if newline == "\n" {
		newline = "" // the default, which also takes a carriage return before the line feed
	}
	byLine := h.flag("read_json_by_line")
	inArray := h.flag("strip_outer_array")

	format := h.oneOf("format", "csv", "csv_with_names", "json", "parquet", "arrow")
	if format != "json" && strings.EqualFold(h.Get("unique_key_update_mode"), flexibleColumns) {
		h.failf("unique_key_update_mode", "%s needs format: json", flexibleColumns)
	}
	switch format {
	case "parquet", "arrow":
		o.Format = input.Format(format)
	case "json":
		o.Format = input.JSON
		o.IgnoreUnknown = o.Lenient
		if byLine && !inArray {
			o.Format = input.JSONLines
		}
		if strings.Trim(newline, "\r\n") != "" {
			h.failf("line_delimiter", "%q is not supported between JSON rows", newline)
		}
	default:
		o.Format = input.CSV
		o.Header = input.NoHeader
		if format == "csv_with_names" {
			o.Header = input.WithHeader
		}
		o.Dialect = record.Dialect{
			Separator: cmp.Or(h.delimiter("column_separator"), "\t"), Newline: newline,
			Quote: h.character("enclose"), Escape: h.character("escape"),
		}
		if err := o.Dialect.Check(); err != nil {
			h.failf("column_separator, line_delimiter, enclose or escape", "%w", err)
		}
		if byLine || inArray {
			h.failf("format", "read_json_by_line and strip_outer_array need format: json")
		}
	}
	if o.SkipLines > 0 && o.Header != input.NoHeader {
		h.failf("skip_lines", "it is supported only with format: csv")
	}
	return o, h.err
}

// readCompression returns "" if no header names one: the first bytes then tell.
func readCompression(h *headers) unpack.Compression {
	kinds := map[string]unpack.Compression{
		"gz": unpack.Gzip, "gzip": unpack.Gzip, "zstd": unpack.Zstd, "bz2": unpack.Bzip2, "lz4": unpack.LZ4, "plain": unpack.None,
	}
	stated := kinds[h.oneOf("compress_type", "gz", "gzip", "zstd", "bz2", "lz4", "plain")]
	encoding := kinds[h.oneOf("Content-Encoding", "gzip", "zstd", "lz4", "identity")]
	if stated != "" && encoding != "" && stated != encoding {
		h.failf("compress_type", "it contradicts Content-Encoding")
	}
	return cmp.Or(stated, encoding)
}

var (
	hexDelimiter = regexp.MustCompile(`^(?i:\\x([0-9a-f]{2})+)+$`)
	dropHexMarks = strings.NewReplacer(`\x`, "", `\X`, "")
	unescape     = strings.NewReplacer(`\t`, "\t", `\n`, "\n", `\r`, "\r", `\\`, `\`)
)

// delimiter reads bytes that a header cannot hold as they are: \x01, \t or \r\n.
func (h *headers) delimiter(name string) string {
	text := h.text(name)
	if !strings.HasPrefix(strings.ToLower(text), `\x`) {
		return unescape.Replace(text)
	}
	raw, err := hex.DecodeString(dropHexMarks.Replace(text))
	if err != nil || !hexDelimiter.MatchString(text) {
		h.failf(name, `%q needs pairs of hex digits after \x`, text)
	}
	return string(raw)
}

func (h *headers) character(name string) byte {
	text := h.delimiter(name)
	if len(text) > 1 || text == "\x00" {
		h.failf(name, "%q is not one character of ASCII", text)
	}
	if text == "" {
		return 0
	}
	return text[0]
}
