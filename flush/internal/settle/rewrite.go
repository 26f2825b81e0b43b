package settle

import (
	"context"

	"github.com/cowseg/cowseg/binlog"
	"github.com/cowseg/cowseg/flush/internal/loadfiles"
	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/run"
	"github.com/cowseg/cowseg/flush/internal/sched"
)

// rewriteChanges writes a new change file for each run that has lost records, as many at
// once as there are workers and room.
func (s Settler) rewriteChanges(state *State) error {
	var jobs []func(*sched.Task) error
	var memory int64
	for i, written := range state.Runs {
		rev := &state.Revisions[i]
		if !rev.outdated {
			continue
		}
		rev.outdated = false
		rev.Change = run.Change{}
		if rev.Dropped.Len() == written.Change.Records {
			continue
		}
		// A rewrite holds one row group at a time, which may have all of the run's images.
		cost := int64(written.RowSize)*int64(written.Rows) + written.OldBytes
		if len(jobs) == s.Task.Workers() || len(jobs) > 0 && !s.Room.Fits(memory+cost) {
			if err := s.Task.Fork(jobs); err != nil {
				return err
			}
			jobs = nil
			memory = 0
		}
		memory += cost
		jobs = append(jobs, func(t *sched.Task) error { return s.rewrite(t, written, rev) })
	}
	return s.Task.Fork(jobs)
}

// rewrite copies what is left of a run's records. Unless they are links, the copy holds its
// own after images, since those of the segment are no longer all final.
func (s Settler) rewrite(t *sched.Task, r *run.Run, rev *Revision) error {
	name := s.Env.Files.NextName(loadfiles.Change)
	file, err := s.Env.WriteChangeFile(t, name, func(dst *binlog.Writer) error {
		return t.Wait(func() error { return s.copyRecords(t.Context(), dst, r, rev) })
	})
	if err != nil {
		return err
	}
	file.MinKey, file.MaxKey = r.MinKey, r.MaxKey
	rev.Change = file
	s.Env.Meter.Add(meter.WrittenBytes, file.Size)
	return nil
}

func (s Settler) copyRecords(ctx context.Context, dst *binlog.Writer, r *run.Run, rev *Revision) error {
	src, err := binlog.Open(ctx, s.Env.Files, r.Change.File)
	if err != nil {
		return err
	}
	defer src.Close()
	return src.CopyTo(ctx, dst, rev.Dropped.RowSet())
}
