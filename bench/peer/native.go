package peer

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/cowseg/cowseg/block"
	"github.com/cowseg/cowseg/internal/test/workload"
)

//go:embed native.py
var nativeProgram string

// The engines of a Native worker.
const (
	PyArrow = "pyarrow"
	Polars  = "Polars"
	DuckDB  = "DuckDB"
	Lance   = "Lance"
	Vortex  = "Vortex"
)

// Native is a Python process that runs pyarrow, Polars, DuckDB, Lance and Vortex, one
// request at a time, and times them itself. It inherits this process's cores.
type Native struct {
	Versions string

	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

// request is one line to native.py, which says what each Op does.
type request struct {
	Op     string        `json:"op"`
	Engine string        `json:"engine,omitzero"`
	Input  string        `json:"input,omitzero"`
	Output string        `json:"output,omitzero"`
	Query  string        `json:"query,omitzero"`
	Layout Layout        `json:"layout,omitzero"`
	Format Format        `json:"format,omitzero"`
	Lance  LanceSettings `json:"lance,omitzero"`
}

type reply struct {
	Error   string  `json:"error"`
	Seconds float64 `json:"seconds"`
	Rows    int64   `json:"rows"`
	Text    string  `json:"text"`
}

func (r reply) elapsed() time.Duration { return time.Duration(r.Seconds * float64(time.Second)) }

// StartNative starts a worker whose engines use so many threads.
func StartNative(ctx context.Context, python string, threads int) (*Native, error) {
	cmd := exec.CommandContext(ctx, python, "-c", nativeProgram, strconv.Itoa(threads))
	cmd.Env = append(os.Environ(),
		"POLARS_MAX_THREADS="+strconv.Itoa(threads),
		"LANCE_CPU_THREADS="+strconv.Itoa(threads), // by default it leaves two cores to I/O
		"LANCE_LOG=error")
	cmd.Stderr = os.Stderr
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	n := &Native{cmd: cmd, requests: requests, replies: json.NewDecoder(replies)}
	r, err := n.call(request{Op: "versions"})
	if err != nil {
		return nil, fmt.Errorf("%s needs pyarrow, polars, duckdb, pylance and vortex-data: %w", python, errors.Join(err, n.Close()))
	}
	n.Versions = r.Text
	return n, nil
}

// Close ends the worker and waits for it.
func (n *Native) Close() error { return errors.Join(n.requests.Close(), n.cmd.Wait()) }

func (n *Native) call(q request) (reply, error) {
	var r reply
	if err := json.NewEncoder(n.requests).Encode(q); err != nil {
		return r, fmt.Errorf("the Python worker has ended: %w", err)
	}
	if err := n.replies.Decode(&r); err != nil {
		return r, fmt.Errorf("the Python worker did not answer: %w", err)
	}
	if r.Error != "" {
		return r, errors.New(r.Error)
	}
	return r, nil
}

// Stage reads a file of WriteIPC into the worker's memory, as the rows of the
// requests that follow.
func (n *Native) Stage(input string) error {
	_, err := n.call(request{Op: "stage", Input: input})
	return err
}

// stageRows stages batches through the file exchange, which it then removes.
func (n *Native) stageRows(exchange string, schema *block.Schema, batches iter.Seq[block.View]) error {
	if err := WriteIPC(exchange, schema, batches); err != nil {
		return err
	}
	return errors.Join(n.Stage(exchange), os.Remove(exchange))
}

// digestOfExport returns the digest of the Arrow stream that q writes, and removes the file.
func (n *Native) digestOfExport(q request) (d workload.Digest, err error) {
	if _, err := n.call(q); err != nil {
		return d, err
	}
	f, err := os.Open(q.Output)
	if err != nil {
		return d, err
	}
	err = readIPC(bufio.NewReader(f), func(b block.View) { d = d.Plus(workload.DigestOf(b)) })
	return d, errors.Join(err, f.Close(), os.Remove(q.Output))
}

// Write has engine write the staged rows as one Parquet file.
func (n *Native) Write(engine, output string, layout Layout) (time.Duration, error) {
	r, err := n.call(request{Op: "write", Engine: engine, Output: output, Layout: layout})
	return r.elapsed(), err
}

// Scan has PyArrow or Polars read a Parquet file into memory.
func (n *Native) Scan(engine, input string) (rows int64, elapsed time.Duration, err error) {
	r, err := n.call(request{Op: "scan", Engine: engine, Input: input})
	return r.Rows, r.elapsed(), err
}

// ConvertCSV has DuckDB turn a CSV file into a durable Parquet file.
func (n *Native) ConvertCSV(input, output string) (rows int64, elapsed time.Duration, err error) {
	r, err := n.call(request{Op: "convert_csv", Input: input, Output: output})
	return r.Rows, r.elapsed(), err
}
