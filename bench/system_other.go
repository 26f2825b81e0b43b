//go:build !linux

package main

import (
	"fmt"
	"runtime"
)

// cores limits the threads that run Go code: only Linux lets a process be
// pinned.
type cores struct{}

func allowedCores() (cores, error) { return cores{}, nil }

func (cores) pin(n int) error {
	if runtime.NumCPU() < n {
		return skip(fmt.Sprintf("needs %d cores", n))
	}
	runtime.GOMAXPROCS(n)
	return nil
}

func (c cores) unpin() error { return c.pin(runtime.NumCPU()) }

func syncFolder(string) error { return nil }
