package main

import (
	"errors"
	"fmt"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/internal/test/workload"
	"github.com/cowseg/cowseg/table"
)

// The tables of commits/segments have a partition for each day, and at first one segment in each tablet.
const (
	bucketsPerDay = 4
	rowsPerDay    = 200
	rowsPerCommit = 100
)

// measureCommitsBySegments makes the same small commits to a table of many segments and to one
// of few. A round is long enough for the larger table to write checkpoints too.
func measureCommitsBySegments(s *session) error {
	commits := max(10, s.scaled(1000))
	var field []*contender
	var checks []func() error
	for _, segments := range []int{20_000, 200} {
		d, err := s.newDailyTable(s.scaled(segments / bucketsPerDay))
		if err != nil {
			return err
		}
		field = append(field, &contender{
			name: report.Count(d.Stats().Segments) + " segments",
			run: func(int) (lap, error) {
				elapsed, err := s.timeOurs(func() error { return d.update(commits) })
				return lap{elapsed: elapsed}, err
			},
		})
		checks = append(checks, d.check)
	}
	if err := s.race(field...); err != nil {
		return err
	}
	title := fmt.Sprintf("a commit of %d rows among a hundred times the segments, checkpoints included", rowsPerCommit)
	s.record(cost{title: title, unit: "ms", perSecond: 1e3 / float64(commits), atMost: 2}.figure(field[0], field[1]))
	return errors.Join(checks[0](), checks[1]())
}

// dailyTable is a table of tablets whose last day is updated.
type dailyTable struct {
	ourTable
	days      int
	commits   int
	revisions [rowsPerDay]int // of the last day's rows
}

func (s *session) newDailyTable(days int) (*dailyTable, error) {
	schema, err := block.ParseSchema("day int32, id int32, revision int32")
	if err != nil {
		return nil, err
	}
	schema, err = schema.WithKey("day", "id")
	if err != nil {
		return nil, err
	}
	def := table.Definition{Schema: schema, Layout: flush.Layout{PartitionBy: "day", Buckets: bucketsPerDay}}
	t, err := s.createTable(s.inMemory(), def, table.Options{})
	if err != nil {
		return nil, err
	}
	s.afterwards(t.Close)

	d := &dailyTable{ourTable: t, days: days}
	const daysPerLoad = 250
	for first := 0; first < days; first += daysPerLoad {
		if err := d.loadRows(first*rowsPerDay, min(first+daysPerLoad, days)*rowsPerDay); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// rows returns those with the numbers from first to below end, as the table should hold them.
func (d *dailyTable) rows(first, end int) (*block.Block, error) {
	rows := block.New(d.Schema())
	e := rows.Edit()
	for row := first; row < end; row++ {
		day := row / rowsPerDay
		id := row % rowsPerDay
		revision := 0
		if day == d.days-1 {
			revision = d.revisions[id]
		}
		for col, value := range [...]int{day, id, revision} {
			column.AppendValues(e.Column(col), int32(value))
		}
	}
	return rows.Freeze()
}

func (d *dailyTable) loadRows(first, end int) error {
	rows, err := d.rows(first, end)
	if err != nil {
		return err
	}
	defer rows.Release()
	return d.load([]block.View{rows.View()})
}

// update makes so many commits. Each replaces half the rows of the one before and the rest of the one
// before that. So it writes deletion vectors and removes segments, and their number stays as it is.
func (d *dailyTable) update(commits int) error {
	for range commits {
		d.commits++
		firstID := d.commits % 2 * rowsPerCommit / 2
		for id := firstID; id < firstID+rowsPerCommit; id++ {
			d.revisions[id] = d.commits
		}
		first := (d.days-1)*rowsPerDay + firstID
		if err := d.loadRows(first, first+rowsPerCommit); err != nil {
			return err
		}
	}
	return nil
}

func (d *dailyTable) check() error {
	want, err := d.rows(0, d.days*rowsPerDay)
	if err != nil {
		return err
	}
	defer want.Release()
	return d.checkRows(workload.DigestOf(want.View()))
}
