package table

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// PreparedState says what has become of a prepared load. Only Pending can change.
type PreparedState string

// The states of a prepared load. One whose deadline has passed is Aborted.
const (
	Pending   PreparedState = "pending"
	Committed PreparedState = "committed"
	Aborted   PreparedState = "aborted"
)

// Prepared describes a load that [Load.Prepare] made durable.
type Prepared struct {
	// ID is random, positive and below 2^53, so JSON holds it exactly.
	ID       int64         `json:"id"`
	Label    string        `json:"label,omitempty"`
	Deadline time.Time     `json:"deadline"`
	Rows     int64         `json:"rows"` // given to the load
	State    PreparedState `json:"state"`
	Version  int64         `json:"version,omitempty"` // that committed it
}

func newPrepared(p deltalog.Prepared, state PreparedState) Prepared {
	return Prepared{ID: p.ID, Label: p.Label, Deadline: time.UnixMilli(p.Deadline).UTC(), Rows: p.Rows, State: state}
}

// ErrNotPrepared means that the table knows of no such prepared load. It forgets one that
// was settled longer ago than its LabelRetention. For one that ran into its deadline, that
// time may count from Prepare.
var ErrNotPrepared = errors.New("no such prepared load")

// SettledError says that a prepared load was committed or aborted before.
type SettledError struct{ Prepared }

func (e *SettledError) Error() string {
	if e.State == Committed {
		return fmt.Sprintf("prepared load %d is already committed, as version %d", e.ID, e.Version)
	}
	return fmt.Sprintf("prepared load %d is already aborted", e.ID)
}

// LabelHeldError says that a pending prepared load has the label. It is no duplicate, since
// that load may yet be aborted.
type LabelHeldError struct{ Prepared }

func (e *LabelHeldError) Error() string {
	return fmt.Sprintf("label %q is held by prepared load %d until %s: commit or abort that first", e.Label, e.ID, e.Deadline.Format(time.RFC3339))
}

// PreparedLoads returns the pending prepared loads, oldest first.
func (t *Table) PreparedLoads(ctx context.Context) ([]Prepared, error) {
	v, err := t.versions.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	loads := []Prepared{}
	for _, p := range v.PendingAt(t.nowMilli()) {
		loads = append(loads, newPrepared(p, Pending))
	}
	return loads, nil
}

// FindPrepared returns the prepared load with this ID, or ErrNotPrepared. If it finds the
// load pending past its deadline, it aborts it: only a commit makes that outcome final
// for handles whose clocks differ.
func (t *Table) FindPrepared(ctx context.Context, id int64) (Prepared, error) {
	return t.findPrepared(ctx, preparedQuery{id: id})
}

// FindPreparedByLabel is [Table.FindPrepared] for the last load that was prepared with a label.
func (t *Table) FindPreparedByLabel(ctx context.Context, label string) (Prepared, error) {
	return t.findPrepared(ctx, preparedQuery{label: label})
}

// A preparedQuery asks for a prepared load by one of its fields.
type preparedQuery struct {
	id    int64
	label string
}

func (q preparedQuery) matches(p deltalog.Prepared) bool {
	return p.ID == q.id || q.label != "" && p.Label == q.label
}

func (t *Table) findPrepared(ctx context.Context, q preparedQuery) (Prepared, error) {
	v, err := t.versions.Refresh(ctx)
	if err != nil {
		return Prepared{}, err
	}
	found, err := t.preparedAt(ctx, v, q)
	if err != nil || found.State != Pending || t.nowMilli() < found.Deadline.UnixMilli() {
		return found, err
	}
	err = t.AbortPrepared(ctx, found.ID)
	if settled, ok := errors.AsType[*SettledError](err); ok {
		return settled.Prepared, nil
	}
	if err != nil {
		return Prepared{}, err
	}
	found.State = Aborted
	return found, nil
}

// preparedAt returns what the log says of a prepared load, in version v or a later one. It
// looks at no clock.
func (t *Table) preparedAt(ctx context.Context, v *versions.Version, q preparedQuery) (Prepared, error) {
	for _, p := range v.Pending {
		if q.matches(p) {
			return newPrepared(p, Pending), nil
		}
	}
	last, ok, err := t.labels.find(ctx, t.log, labelKey{prepared: q}, v.Number(), t.labelExpiry(v))
	switch {
	case err != nil:
		return Prepared{}, err
	case !ok && q.label != "":
		return Prepared{}, fmt.Errorf("label %q: %w", q.label, ErrNotPrepared)
	case !ok:
		return Prepared{}, fmt.Errorf("id %d: %w", q.id, ErrNotPrepared)
	case last > v.Number(): // another goroutine has read further, so v may not know the load yet
		newer, err := t.versions.Refresh(ctx)
		if err != nil {
			return Prepared{}, err
		}
		return t.preparedAt(ctx, newer, q)
	}

	// The load is no longer pending, so the last commit that names it tells why. If that is
	// still the one that prepared it, its deadline has passed.
	info, err := t.log.PreparedInfo(ctx, last)
	if errors.Is(err, ErrExpired) {
		return Prepared{}, fmt.Errorf("%w: %w", ErrNotPrepared, err)
	}
	if err != nil {
		return Prepared{}, err
	}
	if op := Operation(info.Operation); op != OperationLoad && op != OperationReplace {
		return newPrepared(info.Prepared, Aborted), nil
	}
	committed := newPrepared(info.Prepared, Committed)
	committed.Version = info.Version
	return committed, nil
}
