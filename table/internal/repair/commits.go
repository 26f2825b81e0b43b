package repair

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
	"github.com/cowseg/cowseg/table/internal/versions"
)

// mendCommits replays the log, with a stand-in for each commit that is lost, and returns the newest state.
func (e *examiner) mendCommits(ctx context.Context) (*deltalog.State, error) {
	// This refuses a first backup that is unfinished, of which nothing would be left.
	last, err := e.log.LastListed(ctx)
	if errors.Is(err, deltalog.ErrNoTable) {
		last, err = e.lastWithoutLog(ctx)
	}
	if err != nil {
		return nil, err
	}
	e.unfinished, err = e.log.DropUnfinished(ctx)
	if err != nil {
		return nil, err
	}
	if e.unfinished {
		e.noteDamage(deltalog.CommitName(last+1), errors.New("a backup was interrupted here"), "its unfinished commits were removed")
	}
	checkpoints, err := e.log.Checkpoints(ctx)
	if err != nil {
		return nil, err
	}
	// A checkpoint shows that its commit has happened.
	if len(checkpoints) > 0 {
		last = max(last, checkpoints[len(checkpoints)-1])
	}

	s, err := e.mendBase(ctx)
	if err != nil {
		return nil, err
	}
	for s.Head.Version < last {
		var fault error
		for c, err := range e.log.Commits(ctx, s.Head.Version+1, last) {
			if err != nil {
				fault = err
				break
			}
			s, err = s.Apply(c)
			if err != nil {
				return nil, fmt.Errorf("the repair has changed nothing, since a sound commit does not fit the log before it: %w", err)
			}
		}
		if versions.IsDamage(fault) {
			s, fault = e.bridge(ctx, s, last, checkpoints)
		}
		if fault != nil {
			return nil, fault
		}
	}
	return s, nil
}

// mendBase returns the state from which the log is replayed, which is empty unless vacuum has trimmed it.
func (e *examiner) mendBase(ctx context.Context) (_ *deltalog.State, err error) {
	e.start, err = e.log.FindStart(ctx)
	if err != nil || e.start == 0 {
		return deltalog.Empty(), err
	}
	s, mended, err := e.log.MendBase(ctx, e.start)
	if versions.IsDamage(err) {
		return nil, fmt.Errorf("the repair has changed nothing, since it cannot rebuild the log's first version: "+
			"restore the file from a backup or, if the table still opens, give that version up with `cowseg vacuum --log-retain`: %w", err)
	}
	for _, m := range mended {
		e.noteDamage(m.Name, m.Problem, m.Outcome)
	}
	return s, err
}

// lastWithoutLog is LastListed for a log with no commit file. Only a checkpoint can show a table there.
func (e *examiner) lastWithoutLog(ctx context.Context) (int64, error) {
	checkpoints, err := e.log.Checkpoints(ctx)
	if err == nil && len(checkpoints) == 0 {
		err = deltalog.ErrNoTable
	}
	return -1, err
}

// bridge writes stand-ins for the lost commits that follow s, and returns the state after them.
func (e *examiner) bridge(ctx context.Context, s *deltalog.State, last int64, checkpoints []int64) (*deltalog.State, error) {
	var problems []error
	for version := s.Head.Version + 1; version <= last; version++ {
		_, err := e.log.Read(ctx, version)
		if err == nil {
			break
		} else if !versions.IsDamage(err) {
			return nil, err
		}
		problems = append(problems, err)
		// A checkpoint tells its own version exactly, so the next one starts from there.
		if slices.Contains(checkpoints, version) {
			break
		}
	}

	// Of several in a row, only the last has a successor that tells of it. It takes all their changes.
	for i, problem := range problems {
		in := &standIn{examiner: e, before: s}
		if i == len(problems)-1 {
			if err := in.readSequel(ctx, last, checkpoints); err != nil {
				return nil, err
			}
		} else if s.Head.Version < 0 {
			// Version 0 cannot do without a definition, which is found after the whole stretch.
			if err := in.borrowDefinition(ctx, int64(len(problems)), last, checkpoints); err != nil {
				return nil, err
			}
		}
		var err error
		s, err = in.write(ctx)
		if err != nil {
			return nil, fmt.Errorf("rebuilding version %d: %w", in.before.Head.Version+1, err)
		}
		e.standIns++
		e.inexact = e.inexact || in.Rebuilt != deltalog.FromCheckpoint
		e.noteDamage(deltalog.CommitName(s.Head.Version), problem, in.outcome())
	}
	return s, nil
}

// mendDerived writes anew the checkpoints and runs of labels that are damaged, at odds with the
// commits, or missed by readers.
func (e *examiner) mendDerived(ctx context.Context) error {
	const rebuilt = "it was rebuilt from the commits"
	head := e.Head
	problems, err := e.log.Audit(ctx, max(e.start, head.LogStart()), head.Number(), func(*deltalog.Commit, *deltalog.State) error { return nil })
	if err != nil {
		return err
	}
	expiry := deltalog.Expiry{Now: e.now.UnixMilli(), Since: e.now.Add(-head.Def.LabelRetention).UnixMilli()}
	names, err := e.log.MissingRuns(ctx, max(e.start, head.LogStart()), head.Number(), expiry)
	if err != nil {
		return err
	}
	for _, name := range names {
		e.noteDamage(name, fs.ErrNotExist, rebuilt)
	}
	// All are taken away first, so that none is derived from another that is wrong.
	for _, problem := range problems {
		damage, _ := errors.AsType[*deltalog.CorruptionError](problem)
		if err := e.store.Remove(ctx, damage.File); err != nil {
			return err
		}
		names = append(names, damage.File)
		e.noteDamage(damage.File, damage, rebuilt)
	}
	for _, name := range names {
		if err := e.log.Derive(ctx, name); err != nil {
			return err
		}
	}
	name, err := e.log.MendPointer(ctx, head.State)
	if name != "" {
		e.noteDamage(name, errors.New("the pointer to the last checkpoint leads to none"), rebuilt)
	}
	return err
}

// describe returns what is wrong with a file, without repeating its name.
func describe(problem error) string {
	if errors.Is(problem, fs.ErrNotExist) {
		return "it is missing"
	}
	if damage, ok := errors.AsType[*deltalog.CorruptionError](problem); ok {
		return damage.Err.Error()
	}
	if damage, ok := errors.AsType[*segment.CorruptionError](problem); ok {
		return fmt.Sprintf("at offset %d, %s", damage.Offset, damage.Reason)
	}
	return problem.Error()
}
