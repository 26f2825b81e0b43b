package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/cowseg/cowseg/bench/peer"
	"github.com/cowseg/cowseg/bench/report"
	"github.com/cowseg/cowseg/segment"
)

// measureWrite times writing a dataset from memory to one file on tmpfs.
func measureWrite(load func(*session) (*dataset, error), codec string, atLeast, largerAtMost float64) func(*session) error {
	return func(s *session) error {
		d, err := load(s)
		if err != nil {
			return err
		}
		var options segment.Options
		if err := options.Codec.UnmarshalText([]byte(codec)); err != nil {
			return err
		}
		ours := s.fileWriter(d, func(path string) (time.Duration, error) {
			return s.timeOurs(func() error { return writeSegment(path, d, options) })
		})
		ours.name = report.Us
		peers, err := s.peerWriters(d, codec)
		if err != nil {
			return err
		}
		if err := s.race(append([]*contender{ours}, peers...)...); err != nil {
			return err
		}
		f := speed{fmt.Sprintf("write %s, %s", d.name, codec), d.megabytes(), "MB/s", atLeast}.figure(ours, peers...)
		s.record(f)

		size, err := s.sizeWithoutKeyIndex(d, options)
		if err != nil {
			return err
		}
		sizes := report.Figure{
			Title: fmt.Sprintf("size of %s, %s, key index aside", d.name, codec), Unit: "MB",
			Ours: report.Reading{Name: report.Us, Value: float64(size) / 1e6},
		}
		if len(peers) > 0 {
			sizes.Baseline = report.Reading{Name: f.Baseline.Name, Value: float64(f.Baseline.Bytes) / 1e6}
			sizes.Ratio, sizes.Target.AtMost = sizes.Ours.Value/sizes.Baseline.Value, largerAtMost
		}
		s.record(sizes)
		return nil
	}
}

// fileWriter makes a contender of a function that writes d to a new file.
// parquet-go reads the file of the first round back.
func (s *session) fileWriter(d *dataset, write func(path string) (time.Duration, error)) *contender {
	path := s.inMemory()
	return &contender{run: func(round int) (l lap, err error) {
		if l.elapsed, err = write(path); err != nil {
			return l, err
		}
		if round == 0 {
			var read tally
			if err := peer.ReadParquet(path, d.schema(), read.add); err != nil {
				return l, err
			}
			if err := checkRows("its file", read.Digest, d.digest); err != nil {
				return l, err
			}
		}
		l.bytes, err = sizeOf(path)
		return l, errors.Join(err, remove(path))
	}}
}

func writeFile(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(f), f.Close())
}

func writeSegment(path string, d *dataset, options segment.Options) error {
	return writeFile(path, func(out io.Writer) error {
		w, err := segment.NewWriter(out, d.schema(), options)
		if err != nil {
			return err
		}
		defer w.Abort()
		for _, b := range d.batches {
			if err := w.Write(b); err != nil {
				return err
			}
		}
		_, err = w.Finish()
		return err
	})
}

// sizeWithoutKeyIndex writes the same pages as an unordered segment, which has
// no key index.
func (s *session) sizeWithoutKeyIndex(d *dataset, options segment.Options) (int64, error) {
	path := s.inMemory()
	options.Unordered = true
	if err := writeSegment(path, d, options); err != nil {
		return 0, err
	}
	return sizeOf(path)
}

func (s *session) peerWriters(d *dataset, codec string) ([]*contender, error) {
	if s.alone {
		return nil, nil
	}
	var peers []*contender
	add := func(name string, write func(path string, layout peer.Layout) (time.Duration, error)) {
		for _, settings := range s.writerSettings(d.name, name) {
			layout := settings.layout(d.schema(), codec)
			c := s.fileWriter(d, func(path string) (time.Duration, error) { return write(path, layout) })
			c.name, c.settings, c.peer = name, settings.String(), true
			peers = append(peers, c)
		}
	}
	addGo := func(name string, write func(io.Writer, peer.Layout) error) {
		add(name, func(path string, layout peer.Layout) (time.Duration, error) {
			return timePeer(func() error {
				return writeFile(path, func(out io.Writer) error { return write(out, layout) })
			})
		})
	}
	addGo(parquetGo, peer.NewParquetGo(d.batches).Write)
	addGo(arrowGo, s.arrow(d).Write)
	if !s.hasNativePeers() {
		return peers, nil
	}
	worker, err := s.nativeWith(d)
	if err != nil {
		return nil, err
	}
	for _, engine := range []string{peer.PyArrow, peer.Polars, peer.DuckDB} {
		add(engine, func(path string, layout peer.Layout) (time.Duration, error) {
			return worker.Write(engine, path, layout)
		})
	}
	return peers, nil
}

// arrow returns d as Arrow records, until the measure ends.
func (s *session) arrow(d *dataset) peer.Arrow {
	records := peer.NewArrow(d.batches)
	s.afterwards(func() error {
		records.Release()
		return nil
	})
	return records
}

// nativeWith returns a Python worker with d staged.
func (s *session) nativeWith(d *dataset) (*peer.Native, error) {
	worker, err := s.native()
	if err != nil {
		return nil, err
	}
	path := s.inMemory()
	if err := d.writeIPC(path); err != nil {
		return nil, err
	}
	return worker, errors.Join(worker.Stage(path), remove(path))
}
