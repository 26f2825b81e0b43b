package input

import (
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go/format"

	"github.com/cowseg/cowseg/internal/container"
	"github.com/cowseg/cowseg/internal/input/arrowfile"
)

// ErrTooLarge says that a batch or a row group is over Options.MaxDecoded.
var ErrTooLarge = arrowfile.ErrTooLarge

// rowGroupsFit reports whether, by its footer, each row group of a Parquet file
// unpacks to no more than limit bytes. A footer that cannot be read is left for
// parquetfile to explain.
func rowGroupsFit(file *io.SectionReader, limit int64) bool {
	var tail [8]byte
	if _, err := file.ReadAt(tail[:], file.Size()-8); err != nil {
		return true
	}
	size := int64(binary.LittleEndian.Uint32(tail[:]))
	if size > file.Size()-8 {
		return true
	}
	footer := make([]byte, size)
	if _, err := file.ReadAt(footer, file.Size()-8-size); err != nil {
		return true
	}
	var meta format.FileMetaData
	if _, err := container.ParseThrift(footer, &meta); err != nil {
		return true
	}
	for _, group := range meta.RowGroups {
		room := limit
		for _, c := range group.Columns {
			// A value takes a byte or more once read, however few bits it has in its page.
			if room -= max(0, c.MetaData.TotalUncompressedSize, c.MetaData.NumValues); room < 0 {
				return false
			}
		}
	}
	return true
}
