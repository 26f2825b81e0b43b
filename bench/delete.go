package main

import (
	"fmt"
	"time"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/column"
	"github.com/cowseg/cowseg/flush"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table"
)

const bucketsPerMonth = 8

// monthlyTable is a durable table that keeps twelve months.
type monthlyTable struct {
	ourTable
	rowsPerMonth int
	oldest       int // the month, counted from January 2026
}

// measureDropMonth drops the oldest month of twelve, and sets that beside the smallest load.
func measureDropMonth(s *session) error {
	m, err := s.newMonthlyTable(s.scaled(1_000_000))
	if err != nil {
		return err
	}
	drop := &contender{name: "the drop", run: func(int) (lap, error) { return m.dropOldest() }}
	small := &contender{name: "an update of one row", run: func(int) (lap, error) {
		elapsed, err := m.loadMonth(m.oldest+tabletMonths-1, 1)
		return lap{elapsed: elapsed}, err
	}}
	if err := s.race(drop, small); err != nil {
		return err
	}
	title := fmt.Sprintf("dropping a month of %s rows, one of %d", report.Count(m.rowsPerMonth), tabletMonths)
	s.record(milliseconds(title, 1.5).figure(drop, small))
	return m.check()
}

func (s *session) newMonthlyTable(rowsPerMonth int) (*monthlyTable, error) {
	schema, err := block.ParseSchema("id int64, ts timestamp(s), amount int64")
	if err != nil {
		return nil, err
	}
	schema, err = schema.WithKey("id", "ts")
	if err != nil {
		return nil, err
	}
	layout := flush.Layout{PartitionBy: "ts", Unit: flush.ByMonth, Buckets: bucketsPerMonth, BucketBy: []string{"id"}}
	t, err := s.createTable(s.onDisk(), table.Definition{Schema: schema, Layout: layout}, table.Options{})
	if err != nil {
		return nil, err
	}
	s.afterwards(t.Close)
	m := &monthlyTable{ourTable: t, rowsPerMonth: rowsPerMonth}
	for month := range tabletMonths {
		if _, err := m.loadMonth(month, rowsPerMonth); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func startOfMonth(month int) int64 {
	return time.Date(2026, time.January+time.Month(month), 1, 0, 0, 0, 0, time.UTC).Unix()
}

// rows returns the first n rows of a month.
func (m *monthlyTable) rows(month, n int) (*block.Block, error) {
	const secondsOfAnyMonth = 28 * 24 * 3600
	start := startOfMonth(month)
	rows := block.New(m.Schema())
	e := rows.Edit()
	for id := range int64(n) {
		for col, value := range [...]int64{id, start + id%secondsOfAnyMonth, id % 1000} {
			column.AppendValues(e.Column(col), value)
		}
	}
	return rows.Freeze()
}

func (m *monthlyTable) loadMonth(month, n int) (time.Duration, error) {
	rows, err := m.rows(month, n)
	if err != nil {
		return 0, err
	}
	defer rows.Release()
	return m.Upsert([]block.View{rows.View()})
}

// dropOldest times the drop, and then loads a new month so that there are twelve again.
func (m *monthlyTable) dropOldest() (lap, error) {
	before := segment.Filter{Column: "ts", Op: segment.Less, Values: []column.Value{column.IntValue(startOfMonth(m.oldest + 1))}}
	var c table.Commit
	elapsed, err := m.s.timeOurs(func() (err error) {
		c, err = m.Delete(m.s.ctx, table.DeleteOptions{Filters: []segment.Filter{before}})
		return err
	})
	if err != nil {
		return lap{}, err
	}
	if c.Deleted != int64(m.rowsPerMonth) {
		return lap{}, fmt.Errorf("it deleted %d rows of the month's %d", c.Deleted, m.rowsPerMonth)
	}
	_, err = m.loadMonth(m.oldest+tabletMonths, m.rowsPerMonth)
	m.oldest++
	return lap{elapsed: elapsed}, err
}

func (m *monthlyTable) check() error {
	var want tally
	for month := range tabletMonths {
		rows, err := m.rows(m.oldest+month, m.rowsPerMonth)
		if err != nil {
			return err
		}
		want.add(rows.View())
		rows.Release()
	}
	return m.checkRows(want.Digest)
}
