package table

import (
	"context"
	"errors"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// AlterOptions are the changes of one [Table.Alter]. They apply in the order of these fields, so
// a column can be dropped and its name given to another. All but Add, Horizon and a Binlog of
// binlog.Full need format 2.
type AlterOptions struct {
	// Drop names columns to remove. It cannot name one of the key, the sequence column, or one that
	// decides a row's tablet. No file is touched: the values stay until a full compaction.
	Drop []string
	// Rename maps old names to new ones. All apply at once, so two columns can swap their names.
	Rename map[string]string
	// Widen gives columns a type that holds every value of the one they have; see
	// [block.Schema.Widen]. Here and below, a column that Rename renames goes by its new name.
	Widen map[string]column.Type
	// Add has new columns for the end of the schema. They are NULL in the rows that exist, so each
	// must be nullable and have no default.
	Add []block.Field
	// Indexes and Blooms name further columns that get an inverted index and a Bloom filter, in
	// the segments that exist too.
	Indexes, Blooms []string
	// Horizon, unless NULL, is that of [Table.SetHorizon].
	Horizon column.Value
	// Binlog, unless nil, is the mode of [Table.SetBinlog].
	Binlog *binlog.Mode
}

// Alter changes the table's definition in one commit, which changes no row and adds nothing to the
// binlog. It borrows opts, and is safe for concurrent use. docs/columns.md is the manual.
//
// A rename, a widening and a new index rewrite the live segments that have the column. So does a
// name that comes back, for those that still have the column which was dropped. Loads go on
// meanwhile, and Alter catches up with them. One that is still open when a column of its own is
// renamed or widened, or its name given to another, fails with flush.ErrConflict. Since a prepared
// load must not fail, such a change is refused while there is one.
//
// After any error but ErrUnknownOutcome the table is as it was, and Alter has removed its files.
func (t *Table) Alter(ctx context.Context, opts AlterOptions) (Commit, error) {
	if err := opts.check(); err != nil {
		return Commit{}, err
	}
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return Commit{}, err
	}
	defer leave()
	v, err := t.versions.Refresh(ctx)
	if err != nil {
		return Commit{}, adviseRepair(withCause(ctx, err))
	}

	tx := t.begin(OperationAlter, v)
	a := &alteration{table: t, opts: opts, tx: tx, copies: &copies{table: t, id: tx.id}}
	a.tx.plan = a.plan
	after, err := a.commit(ctx)
	if err != nil {
		if a.tx.unsettled == nil {
			err = errors.Join(err, a.copies.removeUnused(ctx, v))
		}
		return Commit{}, err
	}
	if err := a.copies.removeUnused(ctx, after); err != nil {
		t.opts.Logger.WarnContext(ctx, "an alter left files for vacuum to remove", "error", err)
	}
	// The commit has written a checkpoint itself if its version is a regular one.
	if len(a.copies.written) > 0 && after.Number()%deltalog.CheckpointInterval != 0 {
		t.checkpoint(ctx, after)
	}
	return newCommit(after.Head), nil
}

// AddColumns commits new columns at the end of the schema. They are NULL in the rows that exist, so
// each must be nullable and have no default. No file is rewritten, and loads that are running still
// commit, unless a column has had the name before: see [Table.Alter].
func (t *Table) AddColumns(ctx context.Context, fields ...block.Field) (Commit, error) {
	if len(fields) == 0 {
		return Commit{}, errors.New("no column to add")
	}
	return t.Alter(ctx, AlterOptions{Add: fields})
}

// SetHorizon commits a value of the sequence column below which tombstones are
// ignored, and dropped by compaction. A deleted key can then come back through
// a row that is older than its delete, so set it only to a value below which
// no row can still arrive. The horizon cannot be lowered, nor raised while a
// prepared load has stale rows.
func (t *Table) SetHorizon(ctx context.Context, horizon column.Value) (Commit, error) {
	if horizon.IsNull() {
		return Commit{}, errors.New("the horizon cannot be NULL")
	}
	return t.Alter(ctx, AlterOptions{Horizon: horizon})
}

// SetBinlog commits a change of the binlog from binlog.Full to binlog.Linked, or back. The
// two give the same records, so positions stay valid and a range may have both. No file is
// rewritten, and a load that is running commits in the mode that it began in. Linked needs
// format 2. No other mode can be changed, or changed to.
func (t *Table) SetBinlog(ctx context.Context, mode binlog.Mode) (Commit, error) {
	return t.Alter(ctx, AlterOptions{Binlog: &mode})
}
