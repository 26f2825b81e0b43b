package table

import (
	"context"
	"errors"
	"io/fs"
)

// turnToReplace makes a load that is being begun or resumed one with [LoadOptions.Replace].
func (l *Load) turnToReplace() error {
	if err := l.begun.RequireFormat2("a load that replaces the table"); err != nil {
		return err
	}
	l.replacer = l.table.newReplacer(l.tx)
	l.tx.operation = OperationReplace
	return nil
}

// operation returns that of the commit which publishes the load.
func (l *Load) operation() Operation {
	if l.replacer != nil {
		return OperationReplace
	}
	return OperationLoad
}

// replaceAhead writes the files that a finished replace is likely to need, while the handle's other
// commits can go on. The plan then writes only those of the segments that have changed.
func (l *Load) replaceAhead(ctx context.Context) error {
	// The files of a draft that may have been committed must stay as they are.
	if l.replacer == nil || l.basis == nil || l.tx.unsettled != nil {
		return nil
	}
	_, err := l.replacer.replacementOn(ctx, l.basis, l.result)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // another handle has vacuumed that version, and the plan needs only the newest
	}
	return err
}

// planReplace adds to d the rebased load, and the deletes of all other rows.
func (l *Load) planReplace(ctx context.Context, d *draft) error {
	r, err := l.replacer.replacementOn(ctx, d.base, l.result)
	if err != nil {
		return err
	}
	d.Counts.Deleted = r.Deleted
	return d.addReplacement(r, l.linked)
}
