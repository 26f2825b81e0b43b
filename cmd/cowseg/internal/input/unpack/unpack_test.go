package unpack

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func encode(t *testing.T, e encoding.Encoding, text string) string {
	out, err := e.NewEncoder().String(text)
	require.NoError(t, err)
	return out
}

func readText(t *testing.T, data, name string) (text string, guessed bool) {
	r, err := Text(iotest.HalfReader(iotest.DataErrReader(strings.NewReader(data))), name, func() { guessed = true })
	require.NoError(t, err)
	out, err := io.ReadAll(r)
	require.NoError(t, err)
	return string(out), guessed
}

func TestUnicodeEncodingsGiveTheSameText(t *testing.T) {
	want := strings.Repeat("id,name\n1,Zoë 😀 \uFFFD\n", 900)
	for name, e := range map[string]encoding.Encoding{
		"utf-8":             unicode.UTF8,
		"utf-8 marked":      unicode.UTF8BOM,
		"utf-16le marked":   unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"utf-16be marked":   unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"utf-32be marked":   utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
		"utf-16le unmarked": utf16LE,
		"utf-16be unmarked": utf16BE,
	} {
		got, guessed := readText(t, encode(t, e, want), "")
		require.Equal(t, want, got, name)
		require.False(t, guessed, name)
	}
	got, _ := readText(t, encode(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "a,é\n"), "")
	require.Equal(t, "a,é\n", got)
}

func TestZerosInTheValuesDoNotMakeAFileUTF16(t *testing.T) {
	want := "id,name\n1," + strings.Repeat("a\x00", 900)
	got, _ := readText(t, want, "")
	require.Equal(t, want, got)
}

func TestWindows1252IsFoundHoweverLateItShows(t *testing.T) {
	for _, ascii := range []int{0, 1, 300_000} {
		want := strings.Repeat("x", ascii) + "€5, informação, Größe – ok"
		got, guessed := readText(t, encode(t, charmap.Windows1252, want), "")
		require.Equal(t, want, got)
		require.True(t, guessed)
	}
}

func TestOtherBytesStayInvalidUntilTheirEncodingIsNamed(t *testing.T) {
	cyrillic := encode(t, charmap.Windows1251, "1,Москва\n")
	for _, data := range []string{
		cyrillic, encode(t, japanese.ShiftJIS, "1,東京都\n"), "a,\xff\n", "Zoë,caf\xe9\n",
		"\xff\xfea\x00\x00\xd8b\x00", "\xff\xfea\x00b",
	} {
		got, guessed := readText(t, data, "")
		require.False(t, guessed, "%q", data)
		require.False(t, utf8.ValidString(got), "%q", data)
	}
	got, _ := readText(t, cyrillic, "windows-1251")
	require.Equal(t, "1,Москва\n", got)
	got, _ = readText(t, "a\x81", "shift_jis")
	require.False(t, utf8.ValidString(got))
	_, err := Encoding("klingon")
	require.ErrorContains(t, err, "unknown encoding")
}

func TestCompressedStreamIsReadWholeOrFails(t *testing.T) {
	want := bytes.Repeat([]byte("1,2,3\n"), 5000)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(want)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	z, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	read := func(data []byte) ([]byte, error) {
		r, err := Decompress(bytes.NewReader(data), "")
		require.NoError(t, err)
		defer r.Close()
		head, _, err := Peek(r, 1<<20)
		return head, err
	}
	for _, data := range [][]byte{zipped.Bytes(), z.EncodeAll(want, nil)} {
		got, err := read(data)
		require.NoError(t, err)
		require.Equal(t, want, got)
		_, err = read(data[:len(data)-3])
		require.ErrorContains(t, err, "cut short")
	}
}

func TestCutGzipIsReportedOnce(t *testing.T) {
	r, err := Decompress(strings.NewReader("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b"), Gzip)
	require.NoError(t, err)
	_, err = io.ReadAll(r)
	require.ErrorContains(t, err, "cut short")
	require.NoError(t, r.Close())
}
