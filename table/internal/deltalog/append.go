package deltalog

import (
	"context"
	"errors"
	"fmt"
)

// Append is Put for a new commit of the table with the id tableID. It also makes sure that the
// answer is not one about a name which vacuum has freed: see start.go.
func (l *Log) Append(ctx context.Context, tableID string, c Info, data []byte) error {
	answer := l.Put(ctx, c.Version, c.ID, data)
	if answer != nil && !errors.Is(answer, ErrConflict) {
		return answer
	}

	// A lost race is in doubt too. The winner may be a stray, in the place of this very commit.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), putTimeout)
	defer cancel()
	won := answer == nil
	err := putRetries.Do(ctx, func() error {
		sure, err := l.stillHolds(ctx, c.Version-1, c.Parent)
		if err == nil && !sure {
			won, err = l.settle(ctx, tableID, c, answer == nil)
		}
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("version %d: %w: %w", c.Version, ErrUnknownOutcome, err)
	case !won:
		return ErrConflict
	}
	return nil
}

// settle reports whether the table went on from c, whose parent has left the log. holdsName says
// whether c had the file of its version when it was put.
func (l *Log) settle(ctx context.Context, tableID string, c Info, holdsName bool) (won bool, err error) {
	newest, err := l.Latest(ctx)
	if err != nil {
		return false, err
	}
	start := newest.LogStart()
	sameTable := newest.Metadata.ID == tableID
	switch {
	case !sameTable && c.Version > 0:
		return false, ErrReplaced
	case c.Version >= start:
		return holdsName, nil
	}

	// Version 0 gave the table its id. Of the others, the base remembers the latest.
	id := ""
	if c.Version > 0 {
		past, err := l.readPast(ctx, start)
		if err != nil {
			return false, err
		}
		id = past.idOf(c.Version)
	}
	won = id == c.ID || c.Version == 0 && sameTable
	if holdsName {
		l.dropStray(ctx, c.Version)
	}
	if id == "" && c.Version > 0 {
		return false, fmt.Errorf("vacuum has removed it and over %d commits after it, so only its label or offset can tell whether it was committed", idsKept)
	}
	return won, nil
}

// dropStray removes the file of a version before the log's start, unless that would be out of
// turn. A file that stays misleads nobody, and the next vacuum removes it.
func (l *Log) dropStray(ctx context.Context, version int64) {
	if version > 0 {
		if _, err := l.ReadInfo(ctx, version-1); !IsLost(err) {
			return
		}
	}
	// The start may so far be only a mark, and then every commit must stay.
	if written, err := l.readStart(ctx); err != nil || written <= version {
		return
	}
	if err := l.store.Remove(ctx, CommitName(version)); err != nil {
		l.logger.WarnContext(ctx, "an unused file was left for vacuum", "error", err)
	}
}
