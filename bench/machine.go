package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
)

func describeHardware() string {
	parts := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	if model := procField("/proc/cpuinfo", "model name"); model != "" {
		parts[0] += " of " + model
	}
	switch flags := procField("/proc/cpuinfo", "flags"); {
	case strings.Contains(flags, " avx512vbmi"):
		parts[0] += " with AVX-512"
	case strings.Contains(flags, " avx2"):
		parts[0] += " with AVX2"
	}
	if kib, ok := procKiB("/proc/meminfo", "MemTotal"); ok {
		parts = append(parts, fmt.Sprintf("%d GiB", kib>>20))
	}
	return strings.Join(append(parts, runtime.GOOS+"/"+runtime.GOARCH), ", ")
}

// procField returns the value of a "name: value" line, or "" if there is none.
func procField(path, name string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func procKiB(path, name string) (int64, bool) {
	kib, err := strconv.ParseInt(strings.TrimSuffix(procField(path, name), " kB"), 10, 64)
	return kib, err == nil
}

func describeSoftware() string {
	peers := map[string]string{
		"github.com/apache/arrow/go/v17":   "Arrow",
		"github.com/cockroachdb/pebble/v2": "Pebble",
		"github.com/parquet-go/parquet-go": "parquet-go",
	}
	parts := []string{runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name, ok := peers[module.Path]; ok {
				parts = append(parts, name+" "+strings.TrimPrefix(module.Version, "v"))
			}
		}
	}
	return strings.Join(parts, ", ")
}
