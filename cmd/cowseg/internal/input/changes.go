package input

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/convert"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/record"
	"github.com/cowseg/cowseg/column"
)

// With Options.Changes each row is a record of change. Its _change_type takes the place of a delete
// column, and also marks the before images, which are left out.

const (
	changesHint    = "--changes reads what 'cowseg changes' prints as csv, jsonl or arrow, with " + block.ChangeType + " among its columns"
	notChangesHint = "--changes loads the output of 'cowseg changes'"
)

var (
	errChangeType = errors.New("want insert, update_preimage, update_postimage or delete")
	errNoRecord   = errors.New("the row does not say what kind of change it is")
	errKeyless    = errors.New("a table without a key cannot tell which of its rows is meant, so it takes only inserts")
)

// isChangeType reports whether one of a file's names is that of a record's operation. Unlike others
// it must be spelt exactly, since a table may have a column such as change_type.
func isChangeType(name string) bool { return strings.EqualFold(name, block.ChangeType) }

// isAboutCommit reports whether one of a file's names tells when a change was made.
func isAboutCommit(name string) bool {
	return strings.EqualFold(name, block.CommitVersion) || strings.EqualFold(name, block.CommitTimestamp)
}

// parseOp returns the operation that a value of _change_type names, in any case.
func parseOp(text []byte) (binlog.Op, bool) {
	text = bytes.TrimSpace(text)
	for op := binlog.Insert; op <= binlog.Delete; op++ {
		if name := op.String(); len(text) == len(name) && strings.EqualFold(string(text), name) {
			return op, true
		}
	}
	return binlog.Insert, false
}

// readOps takes the operations of the rows from their _change_type.
func (s *sieve) readOps(types column.View) {
	keyless := len(s.file.table.Key()) == 0
	ops := make([]binlog.Op, s.rows)
	for row := range ops {
		text := types.UnsafeBytesAt(row)
		op, known := parseOp(text)
		switch {
		case types.IsNull(row):
			s.rejectRecord(row, nil, errNoRecord)
			s.bad[row].Hint = changesHint
		case !known:
			s.rejectRecord(row, text, errChangeType)
		case keyless && op != binlog.Insert:
			// To leave the record out would leave the table with a row that its source has lost.
			s.rejectRecord(row, text, errKeyless)
			s.bad[row].Hint = "make the replica with a --key, or load a scan of the source with --replace"
			s.bad[row].rejectable = false
		default:
			ops[row] = op
			s.deletes[row] = op == binlog.Delete
		}
	}
	s.ops = ops
}

// rejectRecord rejects a row for its _change_type.
func (s *sieve) rejectRecord(row int, changeType []byte, reason error) {
	s.reject(block.ChangeType, convert.Problem{Row: row, Value: record.Excerpt(changeType), Err: reason})
}

// isBeforeImage reports whether a row is left out, since the after image replaces the whole of it.
func (s *sieve) isBeforeImage(row int) bool { return s.ops != nil && s.ops[row] == binlog.UpdateBefore }

func (s *sieve) hasBeforeImages() bool { return slices.Contains(s.ops, binlog.UpdateBefore) }

// imagePairs looks for the before images of a file that no after image follows.
type imagePairs struct {
	open bool // the last record was a before image
	lone int
}

func (p *imagePairs) add(ops []binlog.Op) {
	for _, op := range ops {
		if p.open && op != binlog.UpdateAfter {
			p.lone++
		}
		p.open = op == binlog.UpdateBefore
	}
}

// warn tells of them once the file has ended.
func (p *imagePairs) warn(f *File) {
	if p.open {
		p.lone++
	}
	if p.lone > 0 {
		f.noticef("before images with no after image: %d. Their rows stay as they are, though they have changed in the source; "+
			"'changes --where' leaves out such an after image", p.lone)
	}
}
