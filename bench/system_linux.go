package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// cores is the set of cores that the process was started with.
type cores struct{ allowed unix.CPUSet }

func allowedCores() (c cores, err error) {
	err = unix.SchedGetaffinity(0, &c.allowed)
	return c, err
}

// pin confines this process, and those that it starts, to the first n cores.
func (c cores) pin(n int) error {
	if c.allowed.Count() < n {
		return skip(fmt.Sprintf("needs %d cores", n))
	}
	var set unix.CPUSet
	for core := 0; set.Count() < n; core++ {
		if c.allowed.IsSet(core) {
			set.Set(core)
		}
	}
	runtime.GOMAXPROCS(n)
	// Twice, for a thread that was started during the first pass.
	return errors.Join(setAffinity(&set), setAffinity(&set))
}

func (c cores) unpin() error { return c.pin(c.allowed.Count()) }

func setAffinity(set *unix.CPUSet) error {
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		id, err := strconv.Atoi(thread.Name())
		if err != nil {
			return err
		}
		if err := unix.SchedSetaffinity(id, set); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("pinning thread %d: %w", id, err)
		}
	}
	return nil
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
