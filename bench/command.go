package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/internal/test/peakrss"
)

// executable builds the cowseg command, once a session, and returns its path.
func (s *session) executable() (string, error) {
	if s.binary != "" {
		return s.binary, nil
	}
	root, err := exec.CommandContext(s.ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cowseg/cowseg").Output()
	if err != nil {
		return "", fmt.Errorf("finding the source of the cowseg command (run the benchmark in its own folder): %w", err)
	}
	binary := filepath.Join(s.diskRoot, "cowseg.exe")
	build := exec.CommandContext(s.ctx, "go", "build", "-o", binary, "./cmd/cowseg")
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the cowseg command: %w\n%s", err, output)
	}
	s.binary = binary
	return binary, nil
}

// A build is a cowseg command.
type build struct {
	name string
	path string // empty for that of this source, which is built when it is first run
}

var thisBuild = build{name: report.Us}

// earlierBuild returns the command that -before names, if it names one.
func (s *session) earlierBuild() (build, bool) {
	return build{name: "the earlier build", path: s.before}, s.before != ""
}

// runCommand runs cowseg and returns its wall time and its peak resident size
// in bytes, which is 0 outside Linux.
func (s *session) runCommand(args ...string) (elapsed time.Duration, peak int64, err error) {
	return s.runBuild(thisBuild, args...)
}

// runBuild is runCommand for any build.
func (s *session) runBuild(b build, args ...string) (elapsed time.Duration, peak int64, err error) {
	binary := b.path
	if b == thisBuild {
		binary, err = s.executable()
		if err != nil {
			return 0, 0, err
		}
	}
	var messages bytes.Buffer
	cmd := exec.CommandContext(s.ctx, binary, args...)
	cmd.Stderr = &messages
	start := time.Now()
	peak, err = peakrss.Run(cmd)
	if err != nil {
		return 0, 0, fmt.Errorf("cowseg %s: %w: %s", args[0], err, &messages)
	}
	return time.Since(start), peak, nil
}
