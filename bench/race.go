package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/cowseg/cowseg/bench/report"
)

// contender is one side of a comparison.
type contender struct {
	name, settings string
	// peer marks one of several of which only the fastest is compared with.
	peer bool
	// mostRounds, if it is not zero, limits its turns whatever the allowance.
	mostRounds int
	// run does the work once and returns how long its timed part took.
	run func(round int) (lap, error)

	laps []lap
}

type lap struct {
	elapsed time.Duration
	bytes   int64 // of the files written or read, if that is of interest
}

// race gives the contenders a turn each, round after round, so that a slow
// spell of the machine falls on all of them.
func (s *session) race(contenders ...*contender) error {
	for round := range s.rounds {
		running := slices.DeleteFunc(slices.Clone(contenders), func(c *contender) bool { return s.retired(c, contenders) })
		for _, c := range running {
			if err := context.Cause(s.ctx); err != nil {
				return err
			}
			l, err := c.run(round)
			if err != nil {
				return fmt.Errorf("%s, round %d: %w", c.name, round+1, err)
			}
			c.laps = append(c.laps, l)
		}
	}
	return nil
}

// warmUp gives each contender a turn that does not count.
func (s *session) warmUp(contenders ...*contender) error {
	s.unprofiled = true
	defer func() { s.unprofiled = false }()
	for _, c := range contenders {
		if _, err := c.run(0); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

// retired reports whether c is spared the remaining rounds. Our own side, on
// which every ratio rests, has three allowances.
func (s *session) retired(c *contender, field []*contender) bool {
	if c.mostRounds > 0 && len(c.laps) >= c.mostRounds {
		return true
	}
	if s.allowance == 0 || len(c.laps) == 0 {
		return false
	}
	var used time.Duration
	for _, l := range c.laps {
		used += l.elapsed
	}
	if !c.peer {
		return used >= 3*s.allowance
	}
	return used >= s.allowance || slices.ContainsFunc(field, func(rival *contender) bool {
		// A first round may be slowed by cold caches, so it takes more to lose.
		margin := 1.15
		if len(c.laps) == 1 {
			margin = 1.4
		}
		return rival.peer && slices.Min(c.seconds()) > margin*median(rival.seconds())
	})
}

// timePeer times work from a collected heap, so that nobody pays for the
// garbage of another.
func timePeer(work func() error) (time.Duration, error) {
	runtime.GC()
	start := time.Now()
	err := work()
	return time.Since(start), err
}

// timeOurs is timePeer for cowseg, which -cpuprofile profiles.
func (s *session) timeOurs(work func() error) (time.Duration, error) {
	if s.profiles == "" || s.unprofiled {
		return timePeer(work)
	}
	if err := os.MkdirAll(s.profiles, 0o777); err != nil {
		return 0, err
	}
	s.serial++
	f, err := os.Create(filepath.Join(s.profiles, fmt.Sprintf("%s-%03d.pprof", strings.ReplaceAll(s.current().Measure, "/", "-"), s.serial)))
	if err != nil {
		return 0, err
	}
	elapsed, err := timePeer(func() error {
		return errors.Join(pprof.StartCPUProfile(f), work())
	})
	pprof.StopCPUProfile()
	return elapsed, errors.Join(err, f.Close())
}

func (c *contender) seconds() []float64 {
	seconds := make([]float64, len(c.laps))
	for i, l := range c.laps {
		seconds[i] = l.elapsed.Seconds()
	}
	return seconds
}

// bytes returns the size that the last round reported.
func (c *contender) bytes() int64 { return c.laps[len(c.laps)-1].bytes }

func (c *contender) reading(value float64) report.Reading {
	return report.Reading{Name: c.name, Settings: c.settings, Value: value, Rounds: len(c.laps), Bytes: c.bytes()}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile returns the least of values that so many percent do not exceed.
func percentile(values []float64, percent int) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[(len(sorted)*percent+99)/100-1]
}
