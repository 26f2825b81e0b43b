package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/storage"
)

// measureScan times each reader opening its own snappy file of wide107 on
// tmpfs and reading all of it into dense columns.
func measureScan(s *session) error {
	d, err := s.sortedWide()
	if err != nil {
		return err
	}
	path := s.inMemory()
	if err := writeSegment(path, d, segment.Options{}); err != nil {
		return err
	}
	ours, err := fileReader(d, path, s.timeOurs, func(visit func(block.View)) error {
		_, err := scanSegment(s.ctx, path, nil, visit)
		return err
	})
	if err != nil {
		return err
	}
	ours.name = report.Us
	goPeers, err := s.goReaders(d)
	if err != nil {
		return err
	}
	// The target is set against the Go peers, so each group is a race of its own.
	if err := s.race(append([]*contender{ours}, goPeers...)...); err != nil {
		return err
	}
	s.record(speed{"scan wide107", d.megabytes(), "MB/s", 1.5}.figure(ours, goPeers...))
	if !s.hasNativePeers() {
		return nil
	}
	ours.laps = nil
	return s.raceNativeReaders(d, ours)
}

func (s *session) raceNativeReaders(d *dataset, ours *contender) error {
	worker, err := s.nativeWith(d)
	if err != nil {
		return err
	}
	parquet, err := s.nativeReaders(worker, d)
	if err != nil {
		return err
	}
	formats, err := s.formatReaders(worker, d)
	if err != nil {
		return err
	}
	field := append([]*contender{ours}, parquet...)
	for _, rival := range formats {
		field = append(field, rival.contenders...)
	}
	if err := s.race(field...); err != nil {
		return err
	}
	s.record(speed{"scan wide107, against native readers", d.megabytes(), "MB/s", 0}.figure(ours, parquet...))
	for _, rival := range formats {
		s.record(speed{"scan wide107, against " + rival.engine, d.megabytes(), "MB/s", 0}.figure(ours, rival.contenders...))
	}
	return nil
}

// fileReader makes a contender of a function that reads d from path, after
// checking every value that it returns.
func fileReader(d *dataset, path string, timer func(func() error) (time.Duration, error), read func(visit func(block.View)) error) (*contender, error) {
	var all tally
	if err := read(all.add); err != nil {
		return nil, err
	}
	if err := checkRows("the scan", all.Digest, d.digest); err != nil {
		return nil, err
	}
	size, err := sizeOf(path)
	return &contender{run: func(int) (lap, error) {
		elapsed, err := timer(func() error { return read(func(block.View) {}) })
		return lap{elapsed, size}, err
	}}, err
}

func (s *session) goReaders(d *dataset) ([]*contender, error) {
	if s.alone {
		return nil, nil
	}
	var readers []*contender
	for _, p := range []struct {
		name  string
		write func(io.Writer, peer.Layout) error
		read  func(path string, visit func(block.View)) error
	}{
		{parquetGo, peer.NewParquetGo(d.batches).Write, func(path string, visit func(block.View)) error {
			return peer.ReadParquet(path, d.schema(), visit)
		}},
		{arrowGo, s.arrow(d).Write, func(path string, visit func(block.View)) error {
			return peer.ReadArrow(s.ctx, path, visit)
		}},
	} {
		for _, settings := range s.readerSettings(p.name) {
			path := s.inMemory()
			err := writeFile(path, func(out io.Writer) error { return p.write(out, settings.layout(d.schema(), "snappy")) })
			if err != nil {
				return nil, err
			}
			c, err := fileReader(d, path, timePeer, func(visit func(block.View)) error { return p.read(path, visit) })
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.name, err)
			}
			c.name = p.name
			c.settings = settings.String()
			c.peer = true
			readers = append(readers, c)
		}
	}
	return readers, nil
}

func (s *session) nativeReaders(worker *peer.Native, d *dataset) ([]*contender, error) {
	var readers []*contender
	for _, engine := range []string{peer.Polars, peer.PyArrow} {
		for _, settings := range s.readerSettings(engine) {
			path := s.inMemory()
			if _, err := worker.Write(engine, path, settings.layout(d.schema(), "snappy")); err != nil {
				return nil, err
			}
			size, err := sizeOf(path)
			if err != nil {
				return nil, err
			}
			readers = append(readers, &contender{name: engine, settings: settings.String(), peer: true, run: func(int) (lap, error) {
				rows, elapsed, err := worker.Scan(engine, path)
				if err == nil {
					err = checkCount("rows", rows, d.rows)
				}
				return lap{elapsed, size}, err
			}})
		}
	}
	return readers, nil
}

// measureKeyFilter counts the bytes read, from opening the file on, to answer
// "key = value" with every column. It reports the worst of several keys.
func measureKeyFilter(s *session) error {
	const keys = 20
	d, err := s.sortedWide()
	if err != nil {
		return err
	}
	path := s.inMemory()
	if err := writeSegment(path, d, segment.Options{}); err != nil {
		return err
	}
	size, err := sizeOf(path)
	if err != nil {
		return err
	}
	var worst int64
	for i := range keys {
		// The generator makes the row again, which gives both the key and the right answer.
		row := wide107().Pick([]int{i * d.rows / keys})
		key := row.View().Column(0).Value(0)
		want := workload.DigestOf(row.View())
		row.Release()
		filter, err := segment.ParseFilter(d.schema(), fmt.Sprintf("trace_id = '%s'", key.Text()))
		if err != nil {
			return err
		}
		var found tally
		bytesRead, err := scanSegment(s.ctx, path, []segment.Filter{filter}, found.add)
		if err != nil {
			return err
		}
		if err := checkRows("the filtered scan", found.Digest, want); err != nil {
			return err
		}
		worst = max(worst, bytesRead)
	}
	s.record(report.Figure{
		Title: fmt.Sprintf("share of the file read to find a key, worst of %d", keys), Unit: "%",
		Ours:   report.Reading{Name: report.Us, Value: 100 * float64(worst) / float64(size)},
		Target: report.Target{AtMost: 2},
	})
	return nil
}

func scanSegment(ctx context.Context, path string, filters []segment.Filter, visit func(block.View)) (bytesRead int64, err error) {
	f, err := storage.NewLocal(filepath.Dir(path)).Open(ctx, filepath.Base(path))
	if err != nil {
		return 0, err
	}
	r, err := segment.Open(ctx, path, f)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	err = drain(r.Scan(ctx, segment.ScanOptions{Filters: filters}), visit)
	return r.Stats().BytesRead, err
}
