package peer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"iter"
	"os"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/compress"
	"github.com/apache/arrow/go/v17/parquet/file"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"

	"github.com/cowseg/cowseg/block"
)

// Arrow holds rows as records for Arrow's Go writer, pqarrow.
type Arrow []arrow.Record

// NewArrow shares the memory of batches.
func NewArrow(batches []block.View) Arrow {
	var records Arrow
	for _, b := range batches {
		records = append(records, block.ToArrow(b))
	}
	return records
}

// Release drops the records.
func (a Arrow) Release() {
	for _, record := range a {
		record.Release()
	}
}

// Write writes the rows as one Parquet file. Of the layout's encodings it
// takes only the choice of a dictionary: Arrow v17 cannot read back its own
// nullable delta-encoded columns.
func (a Arrow) Write(out io.Writer, layout Layout) error {
	codec := compress.Codecs.Snappy
	if layout.Codec == "zstd" {
		codec = compress.Codecs.Zstd
	}
	options := []parquet.WriterProperty{
		parquet.WithCompression(codec), parquet.WithCompressionLevel(1),
		parquet.WithMaxRowGroupLength(int64(layout.RowGroupRows)), parquet.WithBatchSize(8192),
	}
	schema := a[0].Schema()
	for col, choice := range layout.Columns {
		name := schema.Field(col).Name
		options = append(options, parquet.WithDictionaryFor(name, choice.Encoding == Dictionary))
		if !choice.Compress && choice.Encoding != Delta {
			options = append(options, parquet.WithCompressionFor(name, compress.Codecs.Uncompressed))
		}
	}
	// The buffer also keeps pqarrow from closing out.
	buffered := bufio.NewWriterSize(out, 256<<10)
	w, err := pqarrow.NewFileWriter(schema, buffered, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	for _, record := range a {
		if err := w.WriteBuffered(record); err != nil {
			return errors.Join(err, w.Close())
		}
	}
	return errors.Join(w.Close(), buffered.Flush())
}

// ReadArrow reads a Parquet file with pqarrow, and lends visit each record.
func ReadArrow(ctx context.Context, path string, visit func(block.View)) error {
	f, err := file.OpenParquetFile(path, true)
	if err != nil {
		return err
	}
	defer f.Close()
	r, err := pqarrow.NewFileReader(f, pqarrow.ArrowReadProperties{BatchSize: 32 << 10}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	records, err := r.GetRecordReader(ctx, nil, nil)
	if err != nil {
		return err
	}
	defer records.Release()
	for records.Next() {
		if err := lend(records.Record(), visit); err != nil {
			return err
		}
	}
	if err := records.Err(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// WriteIPC writes batches to a new file as an Arrow stream, the form in which
// other processes are given their input.
func WriteIPC(path string, schema *block.Schema, batches iter.Seq[block.View]) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	buffered := bufio.NewWriterSize(f, 1<<20)
	w := ipc.NewWriter(buffered, ipc.WithSchema(block.SchemaToArrow(schema)))
	for b := range batches {
		record := block.ToArrow(b)
		err := w.Write(record)
		record.Release()
		if err != nil {
			return err
		}
	}
	// Synced, so that writing it back does not fall into someone's timing.
	return errors.Join(w.Close(), buffered.Flush(), f.Sync(), f.Close())
}

// readIPC lends visit each batch of an Arrow stream.
func readIPC(in io.Reader, visit func(block.View)) error {
	r, err := ipc.NewReader(in)
	if err != nil {
		return err
	}
	defer r.Release()
	for r.Next() {
		if err := lend(r.Record(), visit); err != nil {
			return err
		}
	}
	return r.Err()
}

// lend shows visit a record as a block, which copies nothing.
func lend(record arrow.Record, visit func(block.View)) error {
	b, err := block.FromArrow(record)
	if err != nil {
		return err
	}
	defer b.Release()
	visit(b.View())
	return nil
}
