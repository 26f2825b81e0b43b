// Package output prints blocks as an aligned table, CSV, JSON lines or an
// Arrow stream.
package output

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
)

// bufferSize is how much output gathers before it is written.
const bufferSize = 64 << 10

// Format is the name of an output format.
type Format string

// The formats.
const (
	Table     Format = "table"
	CSV       Format = "csv"
	JSONLines Format = "jsonl"
	Arrow     Format = "arrow"
)

// Options says how to print.
type Options struct {
	Format Format
	// GuardFormulas puts an apostrophe before CSV text that a spreadsheet would
	// run. Such output is no longer exact.
	GuardFormulas bool
	// ByPlace promises that each column of a block is the one that the header has in its place. It
	// may then have another name and, except in Arrow, another type.
	ByPlace bool
}

// Writer prints rows. JSON lines name the columns of each block; the other formats
// refuse a block whose columns are not those of their header. It is not safe for concurrent use.
type Writer interface {
	// Write borrows b for the call. The rows may stay in a buffer.
	Write(b block.View) error
	// Flush hands every row so far to the destination.
	Flush() error
	// Close flushes and ends the output. With no rows it still prints the header.
	Close() error
}

// NewWriter returns a Writer to out.
func NewWriter(out io.Writer, schema *block.Schema, o Options) (Writer, error) {
	switch o.Format {
	case Table:
		return headed{newTableWriter(out, schema), schema, o}, nil
	case CSV:
		return headed{newCSVWriter(out, schema, o.GuardFormulas), schema, o}, nil
	case JSONLines:
		return &lineWriter{out: out, row: func(b block.View) Formatter { return jsonObject(b.Schema().Names(), columns(b)) }}, nil
	case Arrow:
		return headed{newArrowWriter(out, schema), schema, o}, nil
	}
	return nil, fmt.Errorf("unknown format %q: use table, csv, jsonl or arrow", o.Format)
}

// ErrColumnsChanged is the error for a block that does not fit the header. None of it was written.
var ErrColumnsChanged = errors.New("the table's columns have changed since the header was written")

// headed is a Writer that names its columns once.
type headed struct {
	Writer
	header *block.Schema
	opts   Options
}

func (w headed) Write(b block.View) error {
	if b.Schema() != w.header && !slices.EqualFunc(b.Schema().Fields(), w.header.Fields(), w.fits) {
		return ErrColumnsChanged
	}
	return w.Writer.Write(b)
}

func (w headed) fits(f, inHeader block.Field) bool {
	sameType := f.Type.Equal(inHeader.Type)
	if w.opts.ByPlace {
		return sameType || w.opts.Format != Arrow
	}
	return sameType && f.Name == inHeader.Name
}

func columns(b block.View) []column.View {
	views := make([]column.View, b.Schema().Len())
	for i := range views {
		views[i] = b.Column(i)
	}
	return views
}

// lineWriter prints a line for each row.
type lineWriter struct {
	out io.Writer
	row func(block.View) Formatter
	buf []byte
}

func (w *lineWriter) Write(b block.View) error {
	format := w.row(b)
	for i := range b.Len() {
		w.buf = append(format(w.buf, i), '\n')
		if len(w.buf) >= bufferSize {
			if err := w.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *lineWriter) Flush() error {
	if len(w.buf) == 0 {
		return nil
	}
	_, err := w.out.Write(w.buf)
	w.buf = w.buf[:0]
	return err
}

func (w *lineWriter) Close() error { return w.Flush() }
