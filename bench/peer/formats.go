package peer

import (
	"fmt"
	"time"

	"github.com/cowseg/cowseg/internal/test/workload"
)

// Format is one way to write a file with Lance or Vortex, each of which has a format of its own.
type Format struct {
	Engine string `json:"engine"`
	// Variant is the version of Lance's format, or Vortex's "default" or "compact".
	Variant string `json:"variant"`
	// BatchRows is the most rows that the writer is given at once, and that Lance's reader returns.
	BatchRows int `json:"batch_rows"`
}

func (f Format) String() string { return fmt.Sprintf("%s; batches of %d", f.Variant, f.BatchRows) }

// WriteFormat writes the staged rows as one file.
func (n *Native) WriteFormat(f Format, output string) (time.Duration, error) {
	r, err := n.call(request{Op: "write_format", Format: f, Output: output})
	return r.elapsed(), err
}

// ScanFormat reads a file of WriteFormat into Arrow's arrays.
func (n *Native) ScanFormat(f Format, input string) (rows int64, elapsed time.Duration, err error) {
	r, err := n.call(request{Op: "scan_format", Format: f, Input: input})
	return r.Rows, r.elapsed(), err
}

// DigestOfFormat returns the digest of the rows in a file of WriteFormat. They pass through the
// file exchange, which it removes.
func (n *Native) DigestOfFormat(f Format, input, exchange string) (workload.Digest, error) {
	return n.digestOfExport(request{Op: "export_format", Format: f, Input: input, Output: exchange})
}
