package main

import (
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/internal/test/workload"
)

// measureCompaction merges ten segments of wide107, whose keys interleave, with the command of each build.
func measureCompaction(s *session) error {
	s.dropDataset()
	files, err := s.writeArrowFiles(wide107(), sequence(s.scaled(1_000_000)))
	if err != nil {
		return err
	}
	var all workload.Digest
	for _, f := range files {
		all = all.Plus(f.digest)
	}

	dir := s.onDisk()
	ours := s.compactionBy(thisBuild, dir, files)
	var rivals []*contender
	if earlier, ok := s.earlierBuild(); ok {
		rivals = append(rivals, s.compactionBy(earlier, s.onDisk(), files))
	}
	if err := s.race(append(rivals, ours)...); err != nil {
		return err
	}
	title := "compaction of " + report.Count(int(all.Rows)) + " rows of wide107 in ten segments"
	s.record(speed{title, float64(all.Rows), "rows/s", 2}.figure(ours, rivals...))

	t, err := s.openTable(dir)
	if err != nil {
		return err
	}
	return t.checkRows(all)
}

// compactionBy returns a contender that loads each file by itself into a new table, and times the compaction.
func (s *session) compactionBy(b build, dir string, files []arrowFile) *contender {
	run := func(int) (lap, error) {
		if err := remove(dir); err != nil {
			return lap{}, err
		}
		for _, f := range files {
			if _, _, err := s.runBuild(b, "load", dir, "--format", "arrow", "--key", "trace_id", f.path); err != nil {
				return lap{}, err
			}
		}
		before, err := sizeOf(dir)
		if err != nil {
			return lap{}, err
		}
		elapsed, _, err := s.runBuild(b, "compact", dir, "--full")
		if err != nil {
			return lap{}, err
		}
		after, err := sizeOf(dir)
		return lap{elapsed, after - before}, err
	}
	return &contender{name: b.name, run: run}
}
