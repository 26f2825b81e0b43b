// Command bench measures cowseg beside its peers and prints each ratio next to
// its target. docs/performance.md describes the measures and the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cowseg/cowseg/bench/report"
)

type config struct {
	run         string
	list        bool
	scale       float64
	rounds      int
	allowance   time.Duration
	alone       bool
	allSettings bool
	before      string
	python      string
	flights     string
	tmpfs, disk string
	profiles    string
	results     string
	page        string
	command     string
}

func parseFlags(args []string) (config, error) {
	var c config
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.StringVar(&c.run, "run", "", "run only the measures whose names match this `regexp`")
	f.BoolVar(&c.list, "list", false, "name the measures and run none")
	f.Float64Var(&c.scale, "scale", 1, "multiply the number of rows and commits by this `factor`")
	f.IntVar(&c.rounds, "rounds", 5, "interleaved rounds of each comparison")
	f.DurationVar(&c.allowance, "allowance", 7*time.Second,
		"a peer leaves a comparison once it has used this much time (cowseg, three times that) or is far behind another; 0 keeps all in for every round")
	f.BoolVar(&c.alone, "alone", false, "run no peer")
	f.BoolVar(&c.allSettings, "all-settings", false, "run each peer with every candidate setting, not only its best")
	f.StringVar(&c.before, "before", "", "also run this `command`, an earlier build of cowseg, in the measures that compare with one")
	f.StringVar(&c.python, "python", "", "add pyarrow, Polars, DuckDB, Lance and Vortex, run by this `interpreter`")
	f.StringVar(&c.flights, "flights", "", "the `file` flights-3m.parquet of the npm package vega-datasets")
	f.StringVar(&c.tmpfs, "tmpfs", defaultTmpfs(), "a `folder` in memory")
	f.StringVar(&c.disk, "disk", defaultDisk(), "a `folder` on the disk to measure")
	f.StringVar(&c.profiles, "cpuprofile", "", "write CPU profiles of cowseg's timed parts into this `folder`")
	f.StringVar(&c.results, "results", "", "after each measure, replace its results in this JSON `file`")
	f.StringVar(&c.page, "page", "", "after each measure, rewrite the tables and chart of this Markdown `file`")
	f.StringVar(&c.command, "command", "go run . "+strings.Join(args, " "), "the `text` to record as this run's command")
	if err := f.Parse(args); err != nil {
		return c, err
	}
	switch {
	case f.NArg() > 0:
		return c, fmt.Errorf("unexpected argument %q: pick measures with -run", f.Arg(0))
	case !(c.scale > 0) || c.rounds < 1:
		return c, errors.New("-scale and -rounds must be positive")
	case c.page != "" && c.results == "":
		return c, errors.New("-page needs -results, which holds the figures of the measures that are not run")
	}
	return c, nil
}

func defaultTmpfs() string { return firstFolder("/dev/shm") }

// defaultDisk avoids /tmp, which many systems keep in memory.
func defaultDisk() string { return firstFolder("/var/tmp") }

func firstFolder(preferred string) string {
	if _, err := os.Stat(preferred); err != nil {
		return os.TempDir()
	}
	return preferred
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on past a measure that fails, and reports it at the end. A missed
// target is a result, not a failure.
func run(ctx context.Context, args []string, out io.Writer) error {
	c, err := parseFlags(args)
	if err != nil {
		return err
	}
	pattern, err := regexp.Compile(c.run)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	picked := slices.DeleteFunc(measures(), func(m measure) bool { return !pattern.MatchString(m.name) })
	if len(picked) == 0 {
		return fmt.Errorf("no measure matches %q: -list names them", c.run)
	}
	if c.list {
		for _, m := range picked {
			fmt.Fprintf(out, "%-22s %s\n", m.name, m.about)
		}
		return nil
	}

	s, err := newSession(ctx, c, out)
	if err != nil {
		return err
	}
	defer s.close()
	fmt.Fprintf(out, "%s\n%s\n", s.hardware, s.software)
	var results []report.Result
	var failures error
	for m, stages := range withStages(measures(), pattern) {
		fmt.Fprintf(out, "\n== %s\n", stages[0].name)
		start := time.Now()
		found, err := s.perform(m, stages)
		var skipped skip
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, &skipped):
			fmt.Fprintf(out, "skipped: %s\n", skipped)
		case err != nil:
			fmt.Fprintf(out, "FAILED: %s\n", err)
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.name, err))
		default:
			fmt.Fprintf(out, "(%.0f s)\n", time.Since(start).Seconds())
			results = append(results, found...)
			// Each measure is published as it ends, so an interrupted run keeps what it has.
			failures = errors.Join(failures, publish(c, found))
		}
	}
	fmt.Fprintf(out, "\n%s", report.Summary(results))
	return failures
}

// withStages yields each measure that has to run, with those of its stages
// that match pattern.
func withStages(all []measure, pattern *regexp.Regexp) iter.Seq2[measure, []measure] {
	return func(yield func(measure, []measure) bool) {
		var stages []measure
		// A measure with no function of its own is a later stage of the last that has one.
		first := 0
		for i := range all {
			if pattern.MatchString(all[i].name) {
				stages = append(stages, all[i])
			}
			if i+1 == len(all) || all[i+1].run != nil {
				if stages != nil && !yield(all[first], stages) {
					return
				}
				first = i + 1
				stages = nil
			}
		}
	}
}

// publish puts fresh results among the saved ones, in the order of the measures.
func publish(c config, fresh []report.Result) error {
	if c.results == "" {
		return nil
	}
	saved, err := report.Load(c.results)
	if err != nil {
		return err
	}
	saved = slices.Concat(fresh, saved)
	var results []report.Result
	for _, m := range measures() {
		if i := slices.IndexFunc(saved, func(r report.Result) bool { return r.Measure == m.name }); i >= 0 {
			results = append(results, saved[i])
		}
	}
	if err := report.Save(c.results, results); err != nil || c.page == "" {
		return err
	}
	return report.UpdatePage(c.page, results)
}
