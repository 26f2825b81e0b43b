package versions

import (
	"context"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// ChangeFile describes f for package binlog, in a table whose binlog has this mode. For a dropped
// segment it reads the deletion vector that the segment had.
func ChangeFile(ctx context.Context, log *deltalog.Log, f deltalog.ChangeFile, mode binlog.Mode) (binlog.File, error) {
	file := binlog.File{Name: f.Path, Size: f.Size, Records: f.Records}
	if !f.Dropped {
		return file, nil
	}
	before := &Segment{File: &deltalog.File{Path: f.Path, Vector: f.Vector}}
	hidden, err := before.HiddenRows(ctx, log)
	file.Dropped = &binlog.Dropped{Mode: mode, Hidden: hidden}
	return file, err
}
