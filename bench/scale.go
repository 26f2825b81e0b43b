package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
)

// arrowFile is some rows, as input for the command.
type arrowFile struct {
	path   string
	digest workload.Digest // of those that a table keeps
}

// commandLoad is a load by the command into a new table.
type commandLoad struct {
	contender
	dir    string
	digest workload.Digest
	peak   int64 // resident bytes, the most of any round
}

// measureScale loads one million rows and ten million with the command, under
// the same memory budget, and then updates a thousand rows of each table.
func measureScale(s *session) error {
	s.dropDataset()
	files, err := s.writeArrowFiles(wide107(), sequence(10*s.scaled(1_000_000)))
	if err != nil {
		return err
	}
	flags := []string{"--key", "trace_id", "--memory", "512MiB"}
	large := s.commandLoad(files, flags...)
	small := s.commandLoad(files[:1], flags...)
	if err := s.loadAtScale(large, small); err != nil {
		return err
	}
	if err := removeInput(files); err != nil {
		return err
	}

	n := min(1000, int(small.digest.Rows))
	var field []*contender
	var checks []func() error
	for _, l := range []*commandLoad{large, small} {
		t, err := s.openTable(l.dir)
		if err != nil {
			return err
		}
		u := newUpdater(t, l.digest)
		field = append(field, u.contender(l.name, n))
		checks = append(checks, func() error { return t.checkRows(u.want.Rows) })
	}
	if s.stage("scale/update-1k") {
		title := "update " + report.Count(n) + " random rows of a table ten times as large"
		if err := errors.Join(s.warmUp(field...), s.race(field...)); err != nil {
			return err
		}
		s.record(milliseconds(title+", as the load left it", 3).figure(field[0], field[1]))

		// The same race again, from no laps, with both tables' segments in the page cache.
		field[0].laps = nil
		field[1].laps = nil
		if err := errors.Join(readAll(large.dir), readAll(small.dir), s.race(field...)); err != nil {
			return err
		}
		s.record(milliseconds(title+", warm cache", 3).figure(field[0], field[1]))
	}
	return errors.Join(checks[0](), checks[1]())
}

func segmentFiles(dir string) ([]string, error) {
	names, err := filepath.Glob(filepath.Join(dir, "data", "*.parquet"))
	if len(names) == 0 {
		return nil, errors.Join(err, fmt.Errorf("%s has no segments", dir))
	}
	return names, nil
}

// readAll brings a table's segments into the page cache.
func readAll(dir string) error {
	names, err := segmentFiles(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) loadAtScale(large, small *commandLoad) error {
	if !s.stage("scale/load") {
		return s.warmUp(&small.contender, &large.contender)
	}
	if err := s.race(&small.contender, &large.contender); err != nil {
		return err
	}
	loading := cost{title: "load of ten times the rows, --memory 512MiB", unit: "s", perSecond: 1, atMost: 12}
	s.record(loading.figure(&large.contender, &small.contender))
	for _, l := range []*commandLoad{small, large} {
		if l.peak > 0 {
			s.record(report.Figure{
				Title: "peak RSS of the load of " + l.name, Unit: "MiB",
				Ours:   report.Reading{Name: report.Us, Value: float64(l.peak) / (1 << 20), Rounds: len(l.laps)},
				Target: report.Target{AtMost: 800},
			})
		}
	}
	return nil
}

func (s *session) commandLoad(files []arrowFile, flags ...string) *commandLoad {
	return s.commandLoadBy(thisBuild, files, flags...)
}

func (s *session) commandLoadBy(b build, files []arrowFile, flags ...string) *commandLoad {
	l := &commandLoad{dir: s.onDisk()}
	args := append([]string{"load", l.dir, "--format", "arrow"}, flags...)
	for _, f := range files {
		args = append(args, f.path)
		l.digest = l.digest.Plus(f.digest)
	}
	l.name = report.Count(int(l.digest.Rows)) + " rows"
	l.run = func(int) (lap, error) {
		if err := remove(l.dir); err != nil {
			return lap{}, err
		}
		elapsed, peak, err := s.runBuild(b, args...)
		if err != nil {
			return lap{}, err
		}
		l.peak = max(l.peak, peak)
		size, err := sizeOf(l.dir)
		return lap{elapsed, size}, err
	}
	return l
}

// writeArrowFiles writes these rows, in this order, as ten files: on tmpfs if memory
// can spare the room, so that the disk has only the load's own writes to serve.
func (s *session) writeArrowFiles(g workload.Generator, rows []int) ([]arrowFile, error) {
	const count, kibPerRow = 10, 1
	folder := s.inMemory
	if kib, ok := procKiB("/proc/meminfo", "MemAvailable"); ok && kib < int64(len(rows))*kibPerRow*3/2 {
		fmt.Fprintln(s.out, "memory is short, so the input goes on the disk")
		folder = s.onDisk
	}
	files := make([]arrowFile, count)
	var writers errgroup.Group
	writers.SetLimit(s.threads)
	for i := range files {
		f := &files[i]
		part := rows[i*len(rows)/count : (i+1)*len(rows)/count]
		f.path = folder()
		writers.Go(func() error {
			err := peer.WriteIPC(f.path, g.Schema(), func(yield func(block.View) bool) {
				for batch := range slices.Chunk(part, workload.BatchRows) {
					b := g.Pick(batch)
					f.digest = f.digest.Plus(workload.DigestOf(b.View()))
					more := s.ctx.Err() == nil && yield(b.View())
					b.Release()
					if !more {
						return
					}
				}
			})
			return errors.Join(err, s.ctx.Err())
		})
	}
	return files, writers.Wait()
}

func removeInput(files []arrowFile) (err error) {
	for _, f := range files {
		err = errors.Join(err, remove(f.path))
	}
	return err
}
