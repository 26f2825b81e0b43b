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

// writeTargets are how many times as fast as its peers a dataset is to be written. Zero is no target.
type writeTargets struct {
	snappy, zstd float64 // against the fastest Parquet writer with the same codec
	lance        float64 // with snappy, against Lance's file writer
}

// measureWrite times writing a dataset from memory to one file on tmpfs, with
// a stage for each codec.
func measureWrite(load func(*session) (*dataset, error), targets writeTargets) func(*session) error {
	return func(s *session) error {
		d, err := load(s)
		if err != nil {
			return err
		}
		worker, err := s.nativeWith(d)
		if err != nil {
			return err
		}
		peers := s.peerWriters(d, worker)
		for _, stage := range []writeStage{
			{codec: segment.Snappy, atLeast: targets.snappy, largerAtMost: 1.05, formats: s.formatRivals(worker, d, targets.lance)},
			{codec: segment.Zstd, atLeast: targets.zstd, largerAtMost: 1.10},
		} {
			if !s.stage(fmt.Sprintf("write/%s/%s", d.name, stage.codec)) {
				continue
			}
			if err := s.raceWriters(d, stage, peers); err != nil {
				return err
			}
		}
		return nil
	}
}

// writeStage is the race with one codec.
type writeStage struct {
	codec                 segment.Codec
	atLeast, largerAtMost float64 // the targets against the fastest Parquet writer
	formats               []formatRival
}

func (s *session) raceWriters(d *dataset, stage writeStage, peers []peerWriter) error {
	ours := s.fileWriter(d, func(path string) (time.Duration, error) {
		return s.timeOurs(func() error { return writeSegment(path, d, segment.Options{Codec: stage.codec}) })
	})
	ours.name = report.Us
	var parquet []*contender
	for _, p := range peers {
		for _, settings := range s.writerSettings(d.name, p.name) {
			layout := settings.layout(d.schema(), stage.codec.String())
			c := s.fileWriter(d, func(path string) (time.Duration, error) { return p.write(path, layout) })
			c.name = p.name
			c.settings = settings.String()
			c.peer = true
			parquet = append(parquet, c)
		}
	}
	field := append([]*contender{ours}, parquet...)
	for _, rival := range stage.formats {
		field = append(field, rival.contenders...)
	}
	if err := s.race(field...); err != nil {
		return err
	}

	title := fmt.Sprintf("write %s, %s", d.name, stage.codec)
	f := speed{title, d.megabytes(), "MB/s", stage.atLeast}.figure(ours, parquet...)
	s.record(f)
	sizes, err := s.compareSizes(d, stage.codec, f.Baseline, stage.largerAtMost)
	if err != nil {
		return err
	}
	s.record(sizes)
	for _, rival := range stage.formats {
		s.record(speed{title + ", against " + rival.engine, d.megabytes(), "MB/s", rival.atLeast}.figure(ours, rival.contenders...))
	}
	return nil
}

// compareSizes leaves out our key index by writing an unordered segment.
func (s *session) compareSizes(d *dataset, codec segment.Codec, fastest report.Reading, atMost float64) (report.Figure, error) {
	path := s.inMemory()
	if err := writeSegment(path, d, segment.Options{Codec: codec, Unordered: true}); err != nil {
		return report.Figure{}, err
	}
	size, err := sizeOf(path)
	f := report.Figure{
		Title: fmt.Sprintf("size of %s, %s, key index aside", d.name, codec), Unit: "MB",
		Ours: report.Reading{Name: report.Us, Value: float64(size) / 1e6},
	}
	if fastest.Name != "" {
		f.Baseline = report.Reading{Name: fastest.Name, Value: float64(fastest.Bytes) / 1e6}
		f.Target.AtMost = atMost
	}
	return f, err
}

// fileWriter makes a contender of a function that writes d to a new Parquet file.
// parquet-go reads the file of the first round back.
func (s *session) fileWriter(d *dataset, write func(path string) (time.Duration, error)) *contender {
	return s.checkedWriter(write, func(path string) error {
		var read tally
		if err := peer.ReadParquet(path, d.schema(), read.add); err != nil {
			return err
		}
		return checkRows("its file", read.Digest, d.digest)
	})
}

// checkedWriter makes a contender of a function that writes a new file, and checks the file of the
// first round.
func (s *session) checkedWriter(write func(path string) (time.Duration, error), check func(path string) error) *contender {
	path := s.inMemory()
	return &contender{run: func(round int) (l lap, err error) {
		l.elapsed, err = write(path)
		if err != nil {
			return l, err
		}
		if round == 0 {
			if err := check(path); err != nil {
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

// peerWriter is a Parquet writer that holds a dataset in its own form.
type peerWriter struct {
	name  string
	write func(path string, layout peer.Layout) (time.Duration, error)
}

func goWriter(name string, write func(io.Writer, peer.Layout) error) peerWriter {
	return peerWriter{name, func(path string, layout peer.Layout) (time.Duration, error) {
		return timePeer(func() error {
			return writeFile(path, func(out io.Writer) error { return write(out, layout) })
		})
	}}
}

// peerWriters returns the Parquet writers. The worker is nil, or has d staged.
func (s *session) peerWriters(d *dataset, worker *peer.Native) []peerWriter {
	if s.alone {
		return nil
	}
	peers := []peerWriter{goWriter(parquetGo, peer.NewParquetGo(d.batches).Write), goWriter(arrowGo, s.arrow(d).Write)}
	if worker == nil {
		return peers
	}
	for _, engine := range []string{peer.PyArrow, peer.Polars, peer.DuckDB} {
		peers = append(peers, peerWriter{engine, func(path string, layout peer.Layout) (time.Duration, error) {
			return worker.Write(engine, path, layout)
		}})
	}
	return peers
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

// nativeWith returns a Python worker with d staged, or nil if no native peer is to run.
func (s *session) nativeWith(d *dataset) (*peer.Native, error) {
	if !s.hasNativePeers() {
		return nil, nil
	}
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
