package server

import (
	"context"
	"slices"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/table"
)

// maxHeldBytes bounds the decoded rows that one request holds for a group. They are
// outside the memory budget, and more of them are worth a commit of their own.
const maxHeldBytes = 1 << 20

// wantsGroup reports whether the headers ask for a group, and for nothing that a
// group cannot honour: its commit has no label, and its rows are whole.
func (m *meaning) wantsGroup() bool {
	return m.groupCommit && m.label == "" && !m.partial && !m.partialRows && !m.twoPhases
}

// heldRows are the rows of a Stream Load that is bound for a group. Rows cannot be
// taken out of a group again, so they are held until the whole body has proved sound.
//
// The request's sender fills them, and then its handler commits and releases them.
type heldRows struct {
	group   *table.Group
	schema  *block.Schema  // the table's, as the rows were decoded for it
	rows    *block.Mutable // nil if there are none
	deletes []bool
}

// add keeps a copy of batch, and reports whether it has. If not, the request must
// become a load of its own.
func (h *heldRows) add(t *target, batch input.Batch) (bool, error) {
	rows := batch.Rows
	size := rows.Size()
	if h.rows != nil {
		size += h.rows.Edit().Size()
	}
	if size > maxHeldBytes || t.deleteAll && lacksSequence(rows.Schema(), t.schema) {
		return false, nil
	}
	if h.rows == nil {
		h.schema = t.schema
		h.rows = block.New(rows.Schema())
	}
	deletes := batch.Deletes
	if deletes == nil {
		deletes = slices.Repeat([]bool{t.deleteAll}, rows.Len())
	}
	h.deletes = append(h.deletes, deletes...)
	return true, h.rows.Edit().AppendView(rows)
}

// lacksSequence reports whether rows leave out the sequence column of a table. Such
// deletes always apply, which only a load without that column can do.
func lacksSequence(rows, of *block.Schema) bool {
	return of.Sequence() >= 0 && rows.Index(of.Field(of.Sequence()).Name) < 0
}

// empty reports whether no rows are held. h may be nil.
func (h *heldRows) empty() bool { return h == nil || h.rows == nil }

// drain passes all the rows to use as one batch, unless there are none, and
// releases them. h may be nil.
func (h *heldRows) drain(use func(input.Batch) error) error {
	if h.empty() {
		return nil
	}
	defer h.release()
	rows, err := h.rows.Freeze()
	if err != nil {
		return err
	}
	defer rows.Release()
	return use(input.Batch{Rows: rows.View(), Deletes: h.deletes})
}

// commit makes the rows one call of the group. Of the counts of a commit, only that
// of the rows can be told for one call.
func (h *heldRows) commit(ctx context.Context) (commit table.Commit, err error) {
	err = h.drain(func(batch input.Batch) error {
		version, err := h.group.ApplyAs(ctx, h.schema, batch.Rows, batch.Deletes)
		if err == nil {
			commit = table.Commit{Version: version, Rows: int64(batch.Rows.Len())}
		}
		return err
	})
	return commit, err
}

// release drops the rows. h may be nil.
func (h *heldRows) release() {
	if h == nil {
		return
	}
	h.rows.Release()
	h.rows = nil
	h.deletes = nil
}
