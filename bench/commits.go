package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
	"github.com/cowseg/cowseg/table"
)

// The rows of a small commit: new keys, and updates and deletes of random live
// ones. The first commit has only new keys.
const commitInserts, commitUpdates, commitDeletes = 60, 30, 10

// smallCommit is one load and, once it has run, its timing.
type smallCommit struct {
	rows    *block.Block
	deletes []bool

	begun, committed, followed time.Time
	segments                   int // live afterwards
}

// measureCommits makes many small durable commits, one after another, while
// compaction and a follower run.
func measureCommits(s *session) error {
	commits, want := planCommits(max(10, s.scaled(10_000)))
	defer func() {
		for _, c := range commits {
			c.rows.Release()
		}
	}()
	t, err := s.createTable(s.onDisk(), table.Definition{Schema: commits[0].rows.Schema()}, table.Options{Compactor: table.NewCompactor(1)})
	if err != nil {
		return err
	}
	s.afterwards(t.Close)

	// The time covers the writer and the follower, which ends when it has seen the last commit.
	var log replay
	_, err = s.timeOurs(func() error {
		ctx, cancel := context.WithCancel(s.ctx)
		defer cancel()
		followed := make(chan error)
		go func() { followed <- t.follow(ctx, commits, &log) }()
		err := t.commitAll(commits)
		if err != nil {
			cancel()
		}
		return errors.Join(err, <-followed)
	})
	if err != nil {
		return err
	}

	// The figures count only if the table and the follower's replica both came out right.
	if n := t.Stats().CompactionFailures; n > 0 {
		return fmt.Errorf("%d compactions failed", n)
	}
	if err := errors.Join(t.checkRows(want), checkRows("the follower's replica", log.rows(), want)); err != nil {
		return err
	}
	s.recordCommits(commits)
	return nil
}

// planCommits also returns the digest of the table that the commits leave.
func planCommits(n int) ([]smallCommit, workload.Digest) {
	g := workload.Narrow(seed)
	r := rand.New(rand.NewPCG(seed, 0))
	commits := make([]smallCommit, n)
	var live []int      // the numbers of the rows that the table holds
	var revisions []int // for each row, the last commit that wrote it
	for i := range commits {
		// A commit's rows are its deletes, its updates and its inserts. The first has only inserts.
		var rows []int
		inserts := commitInserts + commitUpdates + commitDeletes
		deletes := 0
		if i > 0 {
			inserts = commitInserts
			deletes = commitDeletes
			for range commitDeletes + commitUpdates {
				at := r.IntN(len(live))
				rows = append(rows, live[at])
				// The row leaves the list, so that it is drawn once. An updated one returns below.
				live[at] = live[len(live)-1]
				live = live[:len(live)-1]
			}
		}
		for range inserts {
			rows = append(rows, len(revisions))
			revisions = append(revisions, 0)
		}
		commits[i] = smallCommit{rows: g.Revision(i).Pick(rows), deletes: make([]bool, len(rows))}
		for j, row := range rows {
			revisions[row] = i
			commits[i].deletes[j] = j < deletes
		}
		live = append(live, rows[deletes:]...)
	}
	return commits, digestAt(g, live, func(row int) int { return revisions[row] }, workload.DigestOf)
}

func (t ourTable) commitAll(commits []smallCommit) error {
	for i := range commits {
		c := &commits[i]
		label := fmt.Sprint("commit-", i)
		c.begun = time.Now()
		l, err := t.Begin(t.s.ctx, table.LoadOptions{Label: label})
		if err != nil {
			return err
		}
		if err = l.Apply(t.s.ctx, c.rows.View(), c.deletes); err == nil {
			_, err = l.Commit(t.s.ctx)
		}
		c.committed = time.Now()
		if err := errors.Join(err, l.Close()); err != nil {
			return err
		}
		c.segments = t.Stats().Segments
	}
	return nil
}

// follow replays the table's changes into log until it has seen all commits.
func (t ourTable) follow(ctx context.Context, commits []smallCommit, log *replay) error {
	seen := 0
	return t.readChanges(ctx, table.Position{}, table.ScannerOptions{Follow: true}, func(batch table.ChangeBatch) error {
		if batch.EndsCommit && batch.Commit.Operation == table.OperationLoad {
			commits[seen].followed = time.Now()
			seen++
		}
		if err := log.add(batch); err != nil || seen < len(commits) {
			return err
		}
		return io.EOF
	})
}

func (s *session) recordCommits(commits []smallCommit) {
	span := func(part []smallCommit) float64 { return part[len(part)-1].committed.Sub(part[0].begun).Seconds() }
	mostSegments := func(part []smallCommit) float64 {
		return float64(slices.MaxFunc(part, func(a, b smallCommit) int { return a.segments - b.segments }).segments)
	}
	all := report.Count(len(commits))
	lastAgainstFirst := func(title, unit string, parts int, value func([]smallCommit) float64, target report.Target) {
		n := len(commits) / parts
		first := value(commits[:n])
		last := value(commits[len(commits)-n:])
		s.record(report.Figure{
			Title: title, Unit: unit, Target: target,
			Ours:     report.Reading{Name: "last " + report.Count(n), Value: last, Rounds: 1},
			Baseline: report.Reading{Name: "first " + report.Count(n), Value: first, Rounds: 1},
		})
	}
	alone := func(title, unit string, value float64) {
		s.record(report.Figure{Title: title, Unit: unit, Ours: report.Reading{Name: report.Us, Value: value, Rounds: 1}})
	}
	lastAgainstFirst(all+" commits of 100 rows: time", "s", 10, span, report.Target{AtMost: 1.5})
	lastAgainstFirst(all+" commits: most live segments", "files", 2, mostSegments, report.Target{})
	alone(all+" commits: rate", "commits/s", float64(len(commits))/span(commits))
	var latencies, lags []float64
	for _, c := range commits {
		latencies = append(latencies, 1e3*c.committed.Sub(c.begun).Seconds())
		// The follower may hear of a commit before its writer does.
		lags = append(lags, 1e3*max(0, c.followed.Sub(c.committed).Seconds()))
	}
	alone(all+" commits: latency, median", "ms", median(latencies))
	alone(all+" commits: latency, 99th percentile", "ms", percentile(latencies, 99))
	alone(all+" commits: follower's lag, median", "ms", median(lags))
	alone(all+" commits: follower's lag, 99th percentile", "ms", percentile(lags, 99))
}
