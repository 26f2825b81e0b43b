package peer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/internal/bitmap"
	"github.com/cowseg/cowseg/internal/workload"
)

// PebbleSettings is one way to run a PebbleTable.
type PebbleSettings struct {
	// Tuned departs from Pebble's defaults: bloom filters, no compression,
	// large memtables and cache, and compactions put off.
	Tuned bool
	// SkipWAL makes a large load durable by a flush, not by the write-ahead log.
	SkipWAL bool
}

// PebbleTable is a Keyed of rows as bytes. For each row it gets the old one,
// sets the new one and sets a log entry that holds both. A large load is many
// batches, so unlike the others it is not atomic.
type PebbleTable struct {
	db       *pebble.DB
	dir      string
	settings PebbleSettings
	walOff   bool
	entries  uint64
}

// The first bytes of keys.
const logSpace, rowSpace = 'l', 'r'

// NewPebbleTable makes a store in dir.
func NewPebbleTable(dir string, settings PebbleSettings) (*PebbleTable, error) {
	t := &PebbleTable{dir: dir, settings: settings}
	return t, t.open()
}

func (t *PebbleTable) open() (err error) {
	options := &pebble.Options{FormatMajorVersion: pebble.FormatNewest, Logger: quietLogger{pebble.DefaultLogger}, DisableWAL: t.walOff}
	if t.settings.Tuned {
		options.CacheSize = 2 << 30
		options.MemTableSize = 256 << 20
		options.MemTableStopWritesThreshold = 4
		options.L0CompactionThreshold, options.L0StopWritesThreshold = 32, 1000
		options.LBaseMaxBytes = 4 << 30
		options.TargetFileSizes[0] = 64 << 20
		options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
		options.Levels[0].BlockSize, options.Levels[0].IndexBlockSize = 16<<10, 256<<10
		options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	}
	t.db, err = pebble.Open(t.dir, options)
	return err
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

type pebbleRow struct{ key, value []byte }

// Upsert implements Keyed. Turning the rows into bytes is not timed.
func (t *PebbleTable) Upsert(batches []block.View) (time.Duration, error) {
	const rowsPerBatch = 2048
	var rows []pebbleRow
	for _, b := range batches {
		rows = append(rows, encodeRows(b)...)
	}
	if walOff := t.settings.SkipWAL && len(rows) > rowsPerBatch; walOff != t.walOff {
		t.walOff = walOff
		if err := errors.Join(t.db.Close(), t.open()); err != nil {
			return 0, err
		}
	}
	runtime.GC()
	start := time.Now()
	if t.settings.Tuned {
		// In key order, gets share blocks and files do not overlap.
		slices.SortFunc(rows, func(a, b pebbleRow) int { return bytes.Compare(a.key, b.key) })
	}
	batch := t.db.NewBatch()
	defer batch.Close()
	for chunk := range slices.Chunk(rows, rowsPerBatch) {
		for _, row := range chunk {
			if err := t.upsert(batch, row); err != nil {
				return 0, err
			}
		}
		if err := batch.Commit(pebble.NoSync); err != nil {
			return 0, err
		}
		batch.Reset()
	}
	err := t.sync()
	return time.Since(start), err
}

func (t *PebbleTable) sync() error {
	if t.walOff {
		return t.db.Flush()
	}
	return t.db.LogData(nil, pebble.Sync)
}

// upsert logs the length of the before image, that image and the new row.
func (t *PebbleTable) upsert(batch *pebble.Batch, row pebbleRow) error {
	before, closer, err := t.db.Get(row.key)
	if err == nil {
		defer closer.Close()
	} else if !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	t.entries++
	entry := batch.SetDeferred(9, 4+len(before)+len(row.value))
	entry.Key[0] = logSpace
	binary.BigEndian.PutUint64(entry.Key[1:], t.entries)
	binary.LittleEndian.PutUint32(entry.Value, uint32(len(before)))
	copy(entry.Value[4:], before)
	copy(entry.Value[4+len(before):], row.value)
	return errors.Join(entry.Finish(), batch.Set(row.key, row.value, nil))
}

// encodeRows gives each row a bitmap of its NULLs and then its other values,
// a string after its length in one byte: the workloads have no longer ones.
func encodeRows(b block.View) []pebbleRow {
	columns := b.Schema().Len()
	room := (columns + 7) / 8
	sizes := make([]int, b.Len())
	for col := range columns {
		v := b.Column(col)
		room += max(v.Type().Width(), 1)
		if v.Type().Kind() == column.String {
			offsets := v.UnsafeOffsets()
			for i := range sizes {
				sizes[i] += int(offsets[i+1] - offsets[i])
			}
		}
	}
	rows := make([]pebbleRow, b.Len())
	for i := range rows {
		rows[i].key = append([]byte{rowSpace}, b.Column(0).UnsafeBytesAt(i)...)
		rows[i].value = make([]byte, (columns+7)/8, room+sizes[i])
	}
	const rowsInCache = 256
	for from := 0; from < len(rows); from += rowsInCache {
		to := min(from+rowsInCache, len(rows))
		for col := range columns {
			appendColumn(rows[from:to], col, b.Column(col).Slice(from, to))
		}
	}
	return rows
}

func appendColumn(rows []pebbleRow, col int, v column.View) {
	var data []byte
	var offsets []int32
	kind, width := v.Type().Kind(), v.Type().Width()
	if kind == column.String {
		offsets = v.UnsafeOffsets()
	}
	if kind != column.Bool {
		data = v.UnsafeBytes()
	}
	validity, first := v.UnsafeValidity()
	for i := range rows {
		value := rows[i].value
		switch {
		case validity != nil && !bitmap.Get(validity, first+i):
			value[col/8] |= 1 << (col % 8)
		case width > 0:
			value = append(value, data[i*width:][:width]...)
		case kind == column.String:
			value = append(append(value, byte(offsets[i+1]-offsets[i])), data[offsets[i]:offsets[i+1]]...)
		case v.Bool(i):
			value = append(value, 1)
		default:
			value = append(value, 0)
		}
		rows[i].value = value
	}
}

func digestOfRow(value []byte) workload.Digest {
	return workload.Digest{Rows: 1, Sum: xxhash.Sum64(value)}
}

// Digest implements Keyed.
func (t *PebbleTable) Digest(rows block.View) (d workload.Digest) {
	for _, row := range encodeRows(rows) {
		d = d.Plus(digestOfRow(row.value))
	}
	return d
}

// Contents implements Keyed.
func (t *PebbleTable) Contents() (c Contents, err error) {
	it, err := t.db.NewIter(nil)
	if err != nil {
		return c, err
	}
	for it.First(); it.Valid(); it.Next() {
		value := it.Value()
		if it.Key()[0] == rowSpace {
			c.Rows = c.Rows.Plus(digestOfRow(value))
			continue
		}
		c.Records++
		if n := binary.LittleEndian.Uint32(value); n > 0 {
			c.Records++
			c.BeforeImages = c.BeforeImages.Plus(digestOfRow(value[4:][:n]))
		}
	}
	return c, it.Close()
}

// Close implements Keyed.
func (t *PebbleTable) Close() error { return t.db.Close() }
