package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/table"
)

// savePositionEvery bounds how often a run that does not follow saves its position,
// since each save syncs the disk.
const savePositionEvery = time.Second

type changeFlags struct {
	rows         rowFlags
	scanner      table.ScannerOptions
	since, until int64
	snapshot     bool
	position     table.Position
	file         positionFile
	memory       memoryFlags
}

func (a *app) changesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "changes TABLE",
		Short: "Print the binlog: every changed row, before and after",
		Long: `Print the changes of the versions after --since, up to --until. Each record has
the table's columns, _change_type and _commit_version; --columns may also name
_commit_timestamp. An update is two records: update_preimage, update_postimage.`,
		Example: `  cowseg changes orders --since 1
  cowseg changes orders --mode min-delta --since 10 --until 20
  cowseg changes orders --shard 3/8 --position-file orders-3.pos
  cowseg changes orders --snapshot --follow --position-file orders.pos --format jsonl`,
	}
	f := changeFlags{since: table.Latest, until: table.Latest}
	flags := cmd.Flags()
	flags.Var(count(&f.since), "since", "begin after this version (default: the oldest kept)")
	flags.Var(count(&f.until), "until", "end with this version (default: the newest)")
	flags.Var(choice(&f.scanner.Mode, "mode", map[string]table.ChangeMode{"detail": table.Detail, "min-delta": table.MinDelta, "append-only": table.AppendOnly}),
		"mode", "detail (every record; the default), min-delta (each key's net change) or append-only (inserts)")
	flags.TextVar(&f.scanner.Shard, "shard", table.Shard{}, "only this `part` of the table's buckets, such as 3/8; the first is 0/8")
	flags.BoolVar(&f.scanner.Follow, "follow", false, "wait for new commits until interrupted")
	flags.BoolVar(&f.snapshot, "snapshot", false, "begin with the rows, as inserts: the present ones, or those of --since")
	flags.StringVar((*string)(&f.file), "position-file", "", "resume from this `file` if it exists, and keep it current")
	flags.Var(flagOf(&f.position, "token", table.ParsePosition), "position", "resume from a position that an error printed")
	f.memory.addBudget(cmd, 256<<20, "memory for the records that are being read or netted")
	f.rows.add(cmd)
	return a.onTableWithin(cmd, &f.memory, func(ctx context.Context, t *table.Table, name string) error {
		from, err := f.start(cmd)
		if err != nil {
			return err
		}
		f.scanner.Filters, err = f.rows.filters(t.ChangeSchema())
		if err != nil {
			return err
		}
		// Only JSON lines can follow the table's columns if they change while they are printed.
		hasHeader := f.rows.output.Format != output.JSONLines
		columns := t.Schema()
		f.scanner.Columns = f.rows.columns
		if f.rows.columns == nil && hasHeader {
			f.scanner.Columns = columns.Names()
		}
		f.rows.output.ByPlace = true
		f.scanner.Limit = max(0, f.rows.limit)
		f.scanner.Memory = max(int64(f.memory.memory)/2, 1) // the other half is for printing
		s := table.NewScanner(f.scanner)
		defer s.Close()
		if err := s.Add(ctx, name, t, from); err != nil {
			return err
		}
		schema, _ := s.Schema(name)
		w, err := f.rows.writer(cmd, schema)
		if err != nil {
			return err
		}
		var watch *columnWatch
		if hasHeader {
			watch = &columnWatch{app: a, table: t, header: schema, warnAdd: f.rows.columns == nil, tableSchema: columns, batchSchema: schema}
		}
		// A file that cannot be written should fail before any record is printed.
		from, _ = s.Position(name)
		if err := f.file.save(from); err != nil || f.rows.limit == 0 {
			return errors.Join(err, w.Close())
		}
		return f.print(ctx, s, w, from, watch)
	})
}

// start returns where to begin. --position comes first, then a saved position, and
// then --snapshot and --since.
func (f *changeFlags) start(cmd *cobra.Command) (table.Position, error) {
	given := cmd.Flags().Changed("position")
	switch {
	case given && (f.snapshot || f.since != table.Latest):
		return table.Position{}, usageErrorf("--position says where to begin, so it goes with neither --since nor --snapshot")
	case f.until != table.Latest && f.until < f.since:
		return table.Position{}, usageErrorf("--until %d is before --since %d", f.until, f.since)
	case given:
		return f.position.Until(f.until), nil
	}
	from, saved, err := f.file.load()
	switch {
	case saved:
	case f.snapshot:
		from = table.FromSnapshot(f.since)
	case f.since != table.Latest:
		from = table.Since(f.since)
	}
	return from.Until(f.until), err
}

// print saves a position only once the records before it have been written out,
// so that a crash can repeat records but never lose one.
func (f *changeFlags) print(ctx context.Context, s *table.Scanner, w output.Writer, at table.Position, watch *columnWatch) error {
	for saved := time.Now(); ; {
		b, err := s.Poll(ctx)
		// An interrupt is the normal end of --follow.
		if err == io.EOF || (err != nil && f.scanner.Follow && ctx.Err() != nil) { //nolint:errorlint // a fault may wrap io.EOF
			return f.stop(w, nil, at)
		}
		if err != nil {
			return f.stop(w, err, at)
		}
		watch.check(b.Block.Schema(), at)
		err = w.Write(b.Block.View())
		b.Block.Release()
		if errors.Is(err, output.ErrColumnsChanged) {
			return f.stop(w, err, at)
		}
		if err != nil {
			return err
		}
		at = b.Position
		saveDue := f.file != "" && time.Since(saved) > savePositionEvery
		if f.scanner.Follow || saveDue {
			if err := w.Flush(); err != nil {
				return err
			}
			if err := f.file.save(at); err != nil {
				return err
			}
			saved = time.Now()
		}
	}
}

// stop ends the output, which has all the records up to a position. cause is nil for a normal end.
func (f *changeFlags) stop(w output.Writer, cause error, at table.Position) error {
	if err := w.Close(); err != nil {
		return err
	}
	if cause == nil {
		return f.file.save(at)
	}
	return errors.Join(cause, f.file.save(at), f.resume(cause, at))
}

// resume says how to go on after a fault.
func (f *changeFlags) resume(cause error, at table.Position) error {
	how := fmt.Sprint("--since ", at.Version())
	switch {
	case errors.Is(cause, table.ErrExpired), errors.Is(cause, table.ErrReplaced):
		return errors.New("to start again, use --snapshot with no saved position")
	case f.file != "":
		how = fmt.Sprint("--position-file ", f.file)
	case at.Partial():
		how = fmt.Sprint("--position ", at)
	}
	// Only --since can take the place of itself; other flags would clash with the advice.
	clashes := f.snapshot || (at.Partial() && f.since != table.Latest) || f.position != table.Position{}
	if f.file == "" && clashes {
		how += " in place of the flags that say where to begin"
	}
	fault, ok := errors.AsType[*table.ChangeError](cause)
	if !ok || fault.Retriable() || errors.Is(cause, table.ErrProjection) {
		return fmt.Errorf("resume with %s", how)
	}
	if past, ok := fault.Skip(); ok && errors.Is(cause, table.ErrLost) {
		return fmt.Errorf("to start again from the rows, use --snapshot with no saved position\nto go on past the gap, drop --since and --snapshot and add --position %s", past)
	} else if ok {
		return fmt.Errorf("once that is repaired, resume with %s\nto give up its records instead, drop --since and --snapshot and add --position %s", how, past)
	}
	return fmt.Errorf("once that is repaired, resume with %s", how)
}
