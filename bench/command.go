package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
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

// runCommand runs cowseg and returns its wall time and its peak resident size
// in bytes, which is 0 outside Linux.
func (s *session) runCommand(args ...string) (elapsed time.Duration, peak int64, err error) {
	binary, err := s.executable()
	if err != nil {
		return 0, 0, err
	}
	var messages bytes.Buffer
	cmd := exec.CommandContext(s.ctx, binary, args...)
	cmd.Stderr = &messages
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	// The kernel's high-water mark is read while the child lives, because the
	// one that wait reports starts from this process's own.
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for {
		if kib, ok := procKiB(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmHWM"); ok {
			peak = max(peak, kib<<10)
		}
		select {
		case <-tick.C:
		case err := <-done:
			if err != nil {
				return 0, 0, fmt.Errorf("cowseg %s: %w: %s", args[0], err, &messages)
			}
			return time.Since(start), peak, nil
		}
	}
}
