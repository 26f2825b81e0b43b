package settle

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/segment"
)

// Saved is a prepared load, as its token file holds it.
//
// That file is a stored format: a line with the format's version and the CRC-32 of the rest,
// and then Saved as JSON. So the names of the fields of Saved and of all that it holds are
// part of the format, as are the records of package resolve.
type Saved struct {
	// These are of the load's options.
	Schema    *block.Schema
	Columns   []string
	Binlog    binlog.Mode
	WriteOnce bool
	Divided   bool // into tablets

	Replace       bool `json:",omitempty"`
	SkipUnchanged bool `json:",omitempty"`
	PartialRows   bool `json:",omitempty"`

	IgnoreSequence bool `json:",omitempty"`

	Rows       int64    // that the load was given
	RepairRoom int64    // the bytes of memory that a repair may ask for
	Files      []string // all that the load has in the store, but for the token file
	Named      int      // how many file names it has used, that of the token file included
	Packed     []loadfiles.Packed
	States     []*State
}

const (
	savedVersion = 1
	savedHeader  = "cowseg prepared load, format %d, crc32 %x\n"
)

// Encode writes the token file.
func (s *Saved) Encode(out io.Writer) error {
	body, err := json.Marshal(s)
	if err != nil {
		return err
	}
	_, err = out.Write(append(fmt.Appendf(nil, savedHeader, savedVersion, crc32.ChecksumIEEE(body)), body...))
	return err
}

// Decode reads a token file.
func Decode(data []byte) (*Saved, error) {
	header, body, _ := bytes.Cut(data, []byte("\n"))
	var version int
	var sum uint32
	_, err := fmt.Sscanf(string(header), savedHeader, &version, &sum)
	if version > savedVersion { // ahead of err, since a newer header need not parse
		return nil, fmt.Errorf("%w: it has format %d, and this version of cowseg reads up to %d", segment.ErrNewerFormat, version, savedVersion)
	}
	if err != nil || version != savedVersion || sum != crc32.ChecksumIEEE(body) {
		return nil, fmt.Errorf("%w: the file is damaged, or is no token", segment.ErrCorrupt)
	}
	s := new(Saved)
	return s, json.Unmarshal(body, s)
}
