// Package keycodec turns the key columns of a row into bytes that sort as the
// key does, and that no other key of those types shares.
//
// The columns follow one another. A number is big-endian at its own width, with
// the sign bit flipped if it has one; a bool is one byte; a fixed binary is
// itself. A string or binary is itself in the last column. In any other, each
// 00 becomes 00 FF and the value ends with 00 01.
package keycodec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cowseg/cowseg/column"
)

// Size returns the bytes that the keys of these columns take, escapes aside.
func Size(cols []column.View) int {
	size := 0
	for i, c := range cols {
		size += c.Len() * fixedWidth(c.Type())
		if fixedWidth(c.Type()) == 0 {
			offsets := c.UnsafeOffsets()
			size += int(offsets[c.Len()] - offsets[0])
			if i < len(cols)-1 {
				size += 2 * c.Len()
			}
		}
	}
	return size
}

func fixedWidth(t column.Type) int {
	if t.Kind() == column.Bool {
		return 1
	}
	return t.Width()
}

// Sequence encodes one value as [Keys.AppendSequences] does.
func Sequence(t column.Type, v column.Value) []byte {
	if v.IsNull() {
		return nil
	}
	return AppendValue([]byte{1}, t, v, true)
}

// DecodeSequences returns the column of these encoded sequence values.
func DecodeSequences(t column.Type, values [][]byte) (*column.Column, error) {
	m := column.New(t)
	defer m.Release()
	cols := []column.Editor{m.Edit()}
	for _, value := range values {
		if len(value) == 0 {
			cols[0].AppendNulls(1)
		} else if err := Decode(cols, value[1:]); err != nil {
			return nil, err
		}
	}
	return m.Freeze()
}

// A part reads one key column.
type part struct {
	form    form
	width   int
	flip    byte // the sign bit of a signed number, in its first encoded byte
	data    []byte
	offsets []int32
	bit     int // where a bool's bitmap starts in data
}

type form uint8

const (
	number form = iota
	boolean
	fixed   // a fixed binary
	last    // a string or binary in the key's last column
	escaped // a string or binary in any other
)

// layout returns the part for a column of type t, without its data.
func layout(t column.Type, isLast bool) part {
	p := part{width: fixedWidth(t)}
	switch kind := t.Kind(); {
	case kind == column.Bool:
		p.form = boolean
	case kind == column.FixedBinary:
		p.form = fixed
	case p.width == 0 && isLast:
		p.form = last
	case p.width == 0:
		p.form = escaped
	case kind < column.Uint8 || kind > column.Uint64:
		p.flip = 0x80
	}
	return p
}

func newPart(c column.View, isLast bool) part {
	p := layout(c.Type(), isLast)
	if p.form == boolean {
		p.data, p.bit = c.UnsafeBits()
		return p
	}
	p.data = c.UnsafeBytes()
	if p.width == 0 {
		p.offsets = c.UnsafeOffsets()
	}
	return p
}

func (p *part) append(dst []byte, row int) []byte {
	switch p.form {
	case boolean:
		return append(dst, p.data[(p.bit+row)>>3]>>((p.bit+row)&7)&1)
	case fixed:
		return append(dst, p.data[row*p.width:][:p.width]...)
	case last:
		return append(dst, p.data[p.offsets[row]:p.offsets[row+1]]...)
	case escaped:
		return appendEscaped(dst, p.data[p.offsets[row]:p.offsets[row+1]])
	}
	value := p.data[row*p.width:][:p.width]
	if p.width == 8 {
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(value)^uint64(p.flip)<<56)
	}
	dst = append(dst, value[p.width-1]^p.flip)
	for i := p.width - 2; i >= 0; i-- {
		dst = append(dst, value[i])
	}
	return dst
}

func appendEscaped(dst, value []byte) []byte {
	for {
		i := bytes.IndexByte(value, 0)
		if i < 0 {
			return append(append(dst, value...), 0, 1)
		}
		dst = append(append(dst, value[:i]...), 0, 0xFF)
		value = value[i+1:]
	}
}

// AppendValue encodes one value of type t that is not NULL, as the last column
// of a key or as an earlier one.
func AppendValue(dst []byte, t column.Type, v column.Value, isLast bool) []byte {
	p := layout(t, isLast)
	switch p.form {
	case boolean:
		if v.Bool() {
			return append(dst, 1)
		}
		return append(dst, 0)
	case fixed, last:
		return append(dst, v.Text()...)
	case escaped:
		return appendEscaped(dst, []byte(v.Text()))
	}
	var wide [16]byte
	if t.Kind() == column.Decimal {
		binary.BigEndian.PutUint64(wide[:], uint64(v.Decimal().Hi))
		binary.BigEndian.PutUint64(wide[8:], v.Decimal().Lo)
	} else {
		binary.BigEndian.PutUint64(wide[8:], v.Uint())
	}
	wide[16-p.width] ^= p.flip
	return append(dst, wide[16-p.width:]...)
}

// ErrMalformed means that bytes are not a key of the given types.
var ErrMalformed = errors.New("the bytes are not an encoded key of these columns")

// Decode appends the values of one key to the editors of its columns. After an
// error some of them may have a row more than the others.
func Decode(cols []column.Editor, key []byte) error {
	for i, e := range cols {
		p := layout(e.Type(), i == len(cols)-1)
		if len(key) < p.width {
			return ErrMalformed
		}
		value := key[:p.width]
		rest := key[p.width:]
		var err error
		switch p.form {
		case boolean:
			e.AppendBool(value[0] != 0)
		case number:
			// Flip the sign bit back, and turn big-endian into little-endian.
			slot := e.UnsafeExtendFixed(1)
			copy(slot, value)
			slot[0] ^= p.flip
			slices.Reverse(slot)
		case fixed:
			err = e.AppendBytes(value)
		case last:
			rest = nil
			err = e.AppendBytes(key)
		case escaped:
			// A 00 inside the value is followed by FF, so the first 00 01 is the end.
			var ended bool
			value, rest, ended = bytes.Cut(key, []byte{0, 1})
			if !ended {
				return ErrMalformed
			}
			err = e.AppendBytes(bytes.ReplaceAll(value, []byte{0, 0xFF}, []byte{0}))
		}
		if err != nil {
			return err
		}
		key = rest
	}
	if len(key) > 0 {
		return ErrMalformed
	}
	return nil
}
