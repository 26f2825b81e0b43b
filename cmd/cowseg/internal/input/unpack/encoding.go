package unpack

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"github.com/cowseg/cowseg/internal/utf8check"
)

// Encoding returns the encoding of a name such as shift_jis.
func Encoding(name string) (encoding.Encoding, error) {
	e, err := htmlindex.Get(name)
	if err != nil || e == encoding.Replacement {
		return nil, fmt.Errorf("unknown encoding %q: use a name such as utf-8, utf-16le, windows-1252 or shift_jis", name)
	}
	return e, nil
}

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	utf32LE = utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	utf32BE = utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
)

// Text returns r as UTF-8 with no byte-order mark. A mark overrules name. With
// neither, the encoding is guessed, and guessed is called if it is Windows-1252.
// Bytes that the encoding does not allow come out as invalid UTF-8, so that their
// row is rejected.
func Text(r io.Reader, name string, guessed func()) (io.Reader, error) {
	head, r, err := Peek(r, 512)
	if err != nil {
		return nil, err
	}
	// unicode.BOMOverride would take UTF-32 for UTF-16, and would not say which
	// encoding it chose, which strict must know.
	for _, e := range []encoding.Encoding{unicode.UTF8, utf32LE, utf32BE, utf16LE, utf16BE} {
		if mark, _ := e.NewEncoder().Bytes([]byte("\ufeff")); bytes.HasPrefix(head, mark) {
			_, err := io.CopyN(io.Discard, r, int64(len(mark)))
			return decode(r, e), err
		}
	}
	if name == "" {
		return guess(r, head, guessed), nil
	}
	e, err := Encoding(name)
	if err != nil {
		return nil, err
	}
	return decode(r, e), nil
}

func decode(r io.Reader, e encoding.Encoding) io.Reader {
	if e == unicode.UTF8 {
		return r // each value is validated in its column
	}
	return transform.NewReader(r, strict{e.NewDecoder(), e})
}

// strict is a decoder that does not hide damage. Those of x/text write U+FFFD for
// what they cannot decode, and that would be stored as if the file held it.
type strict struct {
	transform.Transformer
	encoding encoding.Encoding
}

func (s strict) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = s.Transformer.Transform(dst, src, atEOF)
	if text := dst[:nDst]; bytes.Contains(text, []byte("\ufffd")) {
		// A U+FFFD that the file really holds encodes back to the file's bytes.
		if again, _ := s.encoding.NewEncoder().Bytes(text); !bytes.Equal(again, src[:nSrc]) {
			copy(text, bytes.ReplaceAll(text, []byte("\ufffd"), []byte("\xff\xff\xff")))
		}
	}
	return nDst, nSrc, err
}

// guess reads a stream that begins with head and does not name its encoding.
func guess(r io.Reader, head []byte, guessed func()) io.Reader {
	// In UTF-16 a comma has a zero beside it. Below a header that has none, zeros are part of the values.
	header, _, _ := bytes.Cut(head, []byte{'\n'})
	if bytes.ContainsRune(header, ',') && !bytes.ContainsRune(header, 0) && utf8.Valid(header) {
		return &undecided{r, guessed}
	}
	// Mostly Latin text in UTF-16 has a zero in every other byte, and few elsewhere.
	var zeros [2]int
	for i, c := range head {
		if c == 0 {
			zeros[i%2]++
		}
	}
	for i, e := range []encoding.Encoding{utf16BE, utf16LE} {
		if zeros[i] > len(head)/4 && zeros[i] > 8*zeros[1-i] {
			return decode(r, e)
		}
	}
	return &undecided{r, guessed}
}

// undecided passes ASCII through, and chooses between UTF-8 and Windows-1252
// at the first other byte, however late that comes.
type undecided struct {
	r       io.Reader
	guessed func() // nil once the choice is made
}

func (u *undecided) Read(p []byte) (int, error) {
	n, err := u.r.Read(p)
	if u.guessed == nil || err != nil && err != io.EOF || utf8check.IsASCII(p[:n]) { //nolint:errorlint // only a bare io.EOF is a clean end
		return n, err
	}
	// The evidence is the 64 KiB from the first byte that is not ASCII.
	ascii := slices.IndexFunc(p, func(c byte) bool { return c >= utf8.RuneSelf })
	window, whole, err := Peek(io.MultiReader(bytes.NewReader(bytes.Clone(p[:n])), u.r), ascii+64<<10)
	if err != nil {
		return 0, err
	}
	if looksWestern(window[ascii:]) {
		whole = decode(whole, charmap.Windows1252)
		u.guessed()
	}
	*u = undecided{r: whole}
	return u.Read(p)
}

// looksWestern reports whether b is Windows-1252 rather than damaged UTF-8 or
// another legacy encoding. Western text has accents here and there, while
// Cyrillic, Greek and East Asian text has runs of high bytes.
func looksWestern(b []byte) bool {
	var high, inLongRuns, wellFormed int
	for run := range bytes.FieldsFuncSeq(b, func(r rune) bool { return r < utf8.RuneSelf }) {
		high += len(run)
		wellFormed += len(bytes.ToValidUTF8(run, nil))
		if len(run) >= 3 {
			inLongRuns += len(run)
		}
	}
	unlikely := func(c byte) bool { return c == 0xff || charmap.Windows1252.DecodeByte(c) == utf8.RuneError }
	return wellFormed*20 < high && inLongRuns*4 < high && !slices.ContainsFunc(b, unlikely)
}
