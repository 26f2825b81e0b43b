package output

import (
	"bufio"
	"io"

	"github.com/apache/arrow/go/v17/arrow/ipc"

	"github.com/cowseg/cowseg/block"
)

type arrowWriter struct {
	*bufio.Writer
	stream *ipc.Writer
	schema *block.Schema
}

func newArrowWriter(out io.Writer, schema *block.Schema) Writer {
	buffered := bufio.NewWriterSize(out, bufferSize)
	return arrowWriter{buffered, ipc.NewWriter(buffered, ipc.WithSchema(block.SchemaToArrow(schema))), schema}
}

func (w arrowWriter) Write(b block.View) error {
	if b.Len() == 0 {
		return nil
	}
	// The IPC writer of Arrow v17 mishandles some sliced arrays, so it gets a
	// copy in which every array begins at 0. That also gives the columns the stream's names.
	dense := block.New(w.schema)
	defer dense.Release()
	for i, c := range columns(b) {
		if err := dense.Edit().Column(i).AppendView(c); err != nil {
			return err
		}
	}
	rows, err := dense.Freeze()
	if err != nil {
		return err
	}
	defer rows.Release()
	record := block.ToArrow(rows.View())
	defer record.Release()
	return w.stream.Write(record)
}

func (w arrowWriter) Close() error {
	if err := w.stream.Close(); err != nil {
		return err
	}
	return w.Flush()
}
