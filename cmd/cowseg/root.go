package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/output"
	"github.com/cowseg/cowseg/storage/cache"
)

// version is set by the linker for a release.
var version string

// app is one run of the command.
type app struct {
	stdout, stderr io.Writer
	started        bool         // the command line was accepted
	cache          *cache.Cache // set by openStore, if it opened one
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cowseg",
		Short: "Load files into tables, and read their rows and changes",
		Long: `cowseg keeps tables as Parquet files with a log of every changed row.
A TABLE is a folder, or s3://bucket/prefix.`,
		Example: `  cowseg load orders orders.csv --key id
  cowseg scan orders --where 'qty >= 3'
  cowseg changes orders --since 1`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	for _, cmd := range []*cobra.Command{
		a.loadCommand(),
		a.commitCommand(),
		a.abortCommand(),
		a.deleteCommand(),
		a.restoreCommand(),
		a.createCommand(),
		a.scanCommand(),
		a.changesCommand(),
		a.historyCommand(),
		a.alterCommand(),
		a.compactCommand(),
		a.vacuumCommand(),
		a.upgradeCommand(),
		a.inspectCommand(),
		a.verifyCommand(),
		a.backupCommand(),
		a.repairCommand(),
		a.cacheCommand(),
		a.serveCommand(),
	} {
		a.markStart(cmd)
		root.AddCommand(cmd)
	}
	return root
}

// markStart has cmd and its subcommands set a.started when they run. An error that
// comes before then is cobra's, and so is about usage.
func (a *app) markStart(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			a.started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		a.markStart(sub)
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// arguments checks the arguments against the command's usage line, in which a
// last name that ends in "..." may repeat.
func arguments(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(names):
		return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(names, " "))
	case len(args) > len(names) && !strings.HasSuffix(cmd.Use, "..."):
		return fmt.Errorf("%s takes only %s, but %q follows", cmd.Name(), strings.Join(names, " "), args[len(names)])
	}
	return nil
}

// logger is for faults that no call returns.
func (a *app) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// notef prints a message that is not a result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, output.Printable(fmt.Sprintf(format, args...)))
}

// report prints result as a line of JSON if the command has --json set, and
// otherwise text.
func report[T any](cmd *cobra.Command, result T, text string) error {
	if !wantsJSON(cmd) {
		_, err := fmt.Fprintln(cmd.OutOrStdout(), text)
		return err
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func jsonFlag(cmd *cobra.Command) { cmd.Flags().Bool("json", false, "print the result as JSON") }

func wantsJSON(cmd *cobra.Command) bool {
	set, err := cmd.Flags().GetBool("json")
	return set && err == nil
}

// counted returns "1 row" or "2 rows".
func counted[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
