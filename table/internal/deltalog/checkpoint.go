package deltalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
)

// CheckpointInterval divides the versions that can get a regular checkpoint; Schedule
// says which do. Knowing it, a reader finds them without listing the log.
const CheckpointInterval = 32

// regularBefore returns the greatest multiple of CheckpointInterval below a positive version.
func regularBefore(version int64) int64 {
	return (version - 1) / CheckpointInterval * CheckpointInterval
}

const (
	keyCommit      = "cowseg.commit"
	keyChecksum    = "cowseg.checksum"
	keyPending     = "cowseg.pending"
	checksumMarker = "cowseg-crc32c:"
)

// pointer is the content of _last_checkpoint.
type pointer struct {
	Version       int64 `json:"version"`
	Size          int   `json:"size"`
	SizeInBytes   int   `json:"sizeInBytes"`
	NumOfAddFiles int   `json:"numOfAddFiles"`
}

// Checkpoint writes a checkpoint of s and points to it. An error leaves the
// table whole, only slower to open.
func (l *Log) Checkpoint(ctx context.Context, s *State) error {
	name := checkpointName(s.Head.Version)
	p, err := l.putCheckpoint(ctx, name, s)
	if err != nil {
		return err
	}
	// A writer that has stalled must not bring back what vacuum has removed, nor point to it.
	written, err := l.readStart(ctx)
	if err != nil {
		return err
	}
	if s.Head.Version < written {
		return l.store.Remove(ctx, name)
	}
	return l.point(ctx, p)
}

func (l *Log) point(ctx context.Context, p pointer) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return l.store.Put(ctx, pointerName, data)
}

// putCheckpoint writes a checkpoint of s under a name, and returns the pointer to it.
func (l *Log) putCheckpoint(ctx context.Context, name string, s *State) (pointer, error) {
	rows := appendTxns([]action{{Protocol: s.Protocol}, {Metadata: s.Metadata}}, s.Txns)
	for f := range s.Files.All() {
		rows = append(rows, action{Add: newAddAction(f, false)})
	}
	options := []parquet.WriterOption{
		parquet.Compression(&parquet.Snappy),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
		parquet.DataPageVersion(1),
		parquet.PageBufferSize(32 << 10),
		parquet.KeyValueMetadata(keyCommit, s.Head.ID),
		parquet.KeyValueMetadata(keyChecksum, checksumMarker+blankChecksum),
	}
	if len(s.Pending) > 0 {
		pending, err := json.Marshal(s.Pending)
		if err != nil {
			return pointer{}, err
		}
		// In base64, no label can be taken for the checksum's marker.
		options = append(options, parquet.KeyValueMetadata(keyPending, base64.StdEncoding.EncodeToString(pending)))
	}
	var buf bytes.Buffer
	if err := parquet.Write(&buf, rows, options...); err != nil {
		return pointer{}, err
	}
	data := buf.Bytes()
	seal(data, bytes.LastIndex(data, []byte(checksumMarker))+len(checksumMarker))
	p := pointer{Version: s.Head.Version, Size: len(rows), SizeInBytes: len(data), NumOfAddFiles: s.Files.Len()}
	return p, l.store.Put(ctx, name, data)
}

// readPointer returns the version that _last_checkpoint names, or -1.
func (l *Log) readPointer(ctx context.Context) (int64, error) {
	p, err := load(ctx, l.store, pointerName, decodePointer)
	if l.dispensable(ctx, err) {
		return -1, nil
	}
	return p.Version, err
}

func decodePointer(data []byte) (pointer, error) {
	p := pointer{Version: -1}
	err := json.Unmarshal(data, &p)
	return p, err
}

// checkpointAtOrBefore tries version and then each regular checkpoint below
// it. If none will do, it returns the state at the log's start, which is empty for a whole log.
func (l *Log) checkpointAtOrBefore(ctx context.Context, start, version int64) (*State, error) {
	for v := version; v > start; v = regularBefore(v) {
		head, err := l.KnownInfo(ctx, v)
		if errors.Is(err, ErrCorrupt) && v < version {
			// All that a later version needs of this commit is its id, which the next one has too.
			if next, nextErr := l.ReadInfo(ctx, v+1); nextErr == nil {
				head = Info{ID: next.Parent, Version: v}
				err = nil
			}
		}
		if err != nil {
			return nil, err
		}
		s, err := l.readCheckpoint(ctx, head)
		if s != nil {
			return s, s.Protocol.check()
		}
		if err != nil && !l.dispensable(ctx, err) {
			return nil, err
		}
	}
	if start > 0 {
		return l.readBase(ctx, start)
	}
	return Empty(), nil
}

// readCheckpoint returns nil and no error for another engine's checkpoint.
func (l *Log) readCheckpoint(ctx context.Context, head Info) (*State, error) {
	return l.readCheckpointIn(ctx, checkpointName(head.Version), head)
}

func (l *Log) readCheckpointIn(ctx context.Context, name string, head Info) (*State, error) {
	return load(ctx, l.store, name, func(data []byte) (*State, error) {
		return decodeCheckpoint(data, head)
	})
}

// decodeCheckpoint gives the Parquet reader only bytes that we wrote. Another
// engine's checkpoint need not keep the tags and transactions that we rely on.
func decodeCheckpoint(data []byte, head Info) (*State, error) {
	at := bytes.LastIndex(data, []byte(checksumMarker))
	if at < 0 {
		// A whole Parquet file with no trace of our checksum is another engine's.
		const magic = "PAR1" // at both ends of a Parquet file
		if len(data) <= len(magic) || !bytes.HasSuffix(data, []byte(magic)) || bytes.Contains(data, []byte(keyChecksum)) {
			return nil, errors.New("it was cut short or changed")
		}
		return nil, nil
	}
	if err := checkSeal(data, at+len(checksumMarker)); err != nil {
		return nil, err
	}
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	// A repair reads a checkpoint whose commit is lost, and learns the id from it.
	id, _ := file.Lookup(keyCommit)
	head.ID = cmp.Or(head.ID, id)
	if id != head.ID {
		return nil, fmt.Errorf("it belongs to another log's version %d", head.Version)
	}
	reader := parquet.NewGenericReader[action](file)
	defer reader.Close()
	rows := make([]action, file.NumRows())
	for rest := rows; len(rest) > 0; {
		n, err := reader.Read(rest)
		rest = rest[n:]
		if err != nil && (len(rest) > 0 || !errors.Is(err, io.EOF)) {
			return nil, err
		}
	}

	// A checkpoint is one commit that makes the whole table out of nothing.
	var whole Commit
	for _, a := range rows {
		if err := whole.take(a); err != nil {
			return nil, err
		}
	}
	files := whole.Added
	whole.Added = nil // they are quicker to sort all at once
	s, err := Empty().apply(&whole)
	if err != nil {
		return nil, err
	}
	s.Head = head
	s.Files = newFiles(files)
	s.origin = head.Version
	s.work = 0
	if head.Version%CheckpointInterval != 0 {
		// A reader of an earlier version finds only regular checkpoints, so this one puts off none.
		s.work = int64(len(files))
	}
	s.Pending, err = decodePending(file)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func decodePending(checkpoint *parquet.File) (pending []Prepared, err error) {
	text, ok := checkpoint.Lookup(keyPending)
	if !ok {
		return nil, nil
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &pending)
	return pending, err
}
