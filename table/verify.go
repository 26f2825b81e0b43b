package table

import (
	"context"
	"errors"
	"io/fs"

	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/verify"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// VerifyResult says what Verify looked at.
type VerifyResult struct {
	Version       int64 `json:"version"`
	OldestVersion int64 `json:"oldest_version"`
	Commits       int64 `json:"commits"`
	Segments      int   `json:"segments"` // of all the versions kept
	ChangeFiles   int   `json:"change_files"`
	Bytes         int64 `json:"bytes"` // of both
	Rows          int64 `json:"rows"`  // of Version
}

// Verify reads the log, as far back as it is kept, and every file of the versions that are kept. It checks
//
//   - every checksum, and the key order in each segment;
//   - that checkpoints, file sizes, key bounds and row counts agree with the commits;
//   - that every row and change lies in the tablet that the log gives its file;
//   - that no key has two rows in the newest version;
//   - that the binlog leads from the oldest version kept to the newest: whole
//     rows if it is full or linked, and keys if it has only after images.
//
// It leaves out what a [Repair] has given up. It goes on past a bad file,
// and the error joins all that it found.
func (t *Table) Verify(ctx context.Context) (VerifyResult, error) {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return VerifyResult{}, err
	}
	defer leave()
	for {
		v, err := t.pinListed(ctx)
		if err != nil {
			return VerifyResult{}, adviseRepair(withCause(ctx, err))
		}
		result, err := verify.Run(ctx, t.store, t.log, t.versions, v)
		t.versions.Unpin(v)
		if t.trimmedSince(ctx, v, err) {
			continue
		}
		if errors.Is(err, fs.ErrNotExist) {
			if now, _ := t.versions.Refresh(ctx); now != nil && now.OldestVersion() > v.OldestVersion() {
				continue // another handle's vacuum has removed files of the versions being checked
			}
		}
		return VerifyResult(result), adviseRepair(withCause(ctx, err))
	}
}

// pinListed pins the newest version. It lists the whole log first, and so finds a
// run of missing commits that a refresh would take for the log's end.
func (t *Table) pinListed(ctx context.Context) (*versions.Version, error) {
	last, err := t.log.LastListed(ctx)
	if err != nil {
		return nil, err
	}
	v, err := t.versions.PinNewest(ctx)
	if err == nil && v.Number() < last {
		t.versions.Unpin(v)
		return nil, deltalog.Corruption(deltalog.CommitName(v.Number()+1), "the file is missing, though version %d exists", last)
	}
	return v, err
}
