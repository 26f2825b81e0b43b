package peer

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"
)

//go:embed native.py
var nativeProgram string

// The engines of a Native worker.
const (
	PyArrow = "pyarrow"
	Polars  = "Polars"
	DuckDB  = "DuckDB"
)

// Native is a Python process that runs pyarrow, Polars and DuckDB, one request
// at a time, and times them itself. It inherits this process's cores.
type Native struct {
	Versions string

	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

// request is one line to native.py, which says what each Op does.
type request struct {
	Op     string `json:"op"`
	Engine string `json:"engine,omitzero"`
	Input  string `json:"input,omitzero"`
	Output string `json:"output,omitzero"`
	Query  string `json:"query,omitzero"`
	Layout Layout `json:"layout,omitzero"`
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
	cmd.Env = append(os.Environ(), "POLARS_MAX_THREADS="+strconv.Itoa(threads))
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
		return nil, fmt.Errorf("%s needs pyarrow, polars and duckdb: %w", python, errors.Join(err, n.Close()))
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
