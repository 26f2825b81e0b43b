package main

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/require"
)

// A trace is one spelling of a secret in one part of a file.
type trace struct{ file, part, spelling string }

func (t trace) String() string { return t.file + " " + t.part + " " + t.spelling }

// spellings returns, by name, the ways in which a file could hold a string.
func spellings(secret string) map[string]string {
	quoted, _ := json.Marshal(secret) // a string cannot fail
	escaped := string(quoted[1 : len(quoted)-1])
	twice, _ := json.Marshal(escaped) // statistics are JSON inside JSON
	all := map[string]string{
		"plain":       secret,
		"encoded-key": secret + "\x00\x01",
		"hex":         hex.EncodeToString([]byte(secret)),
		"upper-hex":   strings.ToUpper(hex.EncodeToString([]byte(secret))),
		"json":        escaped,
		"json-twice":  string(twice[1 : len(twice)-1]),
		"url-query":   url.QueryEscape(secret),
		"url-path":    url.PathEscape(secret),
	}
	for before := range 3 {
		// The characters at either end also depend on the bytes around the secret.
		padded := append(make([]byte, before), secret...)
		from := (before*8 + 5) / 6
		to := len(padded) * 8 / 6
		all[fmt.Sprint("base64-", before)] = base64.RawStdEncoding.EncodeToString(padded)[from:to]
		all[fmt.Sprint("base64url-", before)] = base64.RawURLEncoding.EncodeToString(padded)[from:to]
	}
	return all
}

// search returns the traces of the secrets in the names and contents of all files under dir.
func search(t *testing.T, dir string, secrets ...string) (found []trace) {
	for _, path := range filesUnder(t, dir) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		name, err := filepath.Rel(dir, path)
		require.NoError(t, err)
		// Key indexes, inverted indexes and tombstones are not compressed, so they are among the bytes.
		parts := map[string][]byte{"name": []byte(name), "bytes": data}
		if bytes.HasPrefix(data, []byte("PAR1")) && bytes.HasSuffix(data, []byte("PAR1")) {
			parts["pages"], parts["footer"] = readParquet(t, data)
		}
		for _, secret := range secrets {
			for spelling, text := range spellings(secret) {
				for part, content := range parts {
					if bytes.Contains(content, []byte(text)) {
						found = append(found, trace{filepath.ToSlash(name), part, spelling})
					}
				}
			}
		}
	}
	return found
}

// readParquet decodes a file with a reader that is not ours, and knows nothing of hidden rows. It
// returns every value and dictionary entry, and the footer.
func readParquet(t *testing.T, data []byte) (values, footer []byte) {
	f, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	for _, group := range f.RowGroups() {
		for _, chunk := range group.ColumnChunks() {
			pages := chunk.Pages()
			for {
				page, err := pages.ReadPage()
				if errors.Is(err, io.EOF) {
					break
				}
				require.NoError(t, err)
				values = appendValues(t, values, page)
				if dictionary := page.Dictionary(); dictionary != nil {
					values = appendValues(t, values, dictionary.Page())
				}
			}
			require.NoError(t, pages.Close())
		}
	}
	end := len(data) - len("size") - len("PAR1")
	return values, data[end-int(binary.LittleEndian.Uint32(data[end:])) : end]
}

func appendValues(t *testing.T, out []byte, page parquet.Page) []byte {
	values := make([]parquet.Value, page.NumValues())
	n, err := page.Values().ReadValues(values)
	if !errors.Is(err, io.EOF) {
		require.NoError(t, err)
	}
	require.Len(t, values, n)
	for _, v := range values {
		out = append(v.AppendBytes(out), '\n')
	}
	return out
}

func TestTheSearchForErasedValuesFindsEachSpelling(t *testing.T) {
	const secret = `Åsa "x" <a+b@example.com>`
	inBase64 := func(before string) string { return base64.StdEncoding.EncodeToString([]byte(before + secret + "z")) }
	for spelling, content := range map[string]string{
		"base64-0": inBase64("abc"), "base64-1": inBase64("a"), "base64-2": inBase64("ab"),
		"hex":      fmt.Sprintf("%x", secret),
		"json":     `Åsa \"x\" \u003ca+b@example.com\u003e`,
		"url-path": "%C3%85sa%20%22x%22%20%3Ca+b@example.com%3E",
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "f"), []byte(content), 0o666))
		require.Contains(t, search(t, dir, secret), trace{"f", "bytes", spelling})
	}
}
