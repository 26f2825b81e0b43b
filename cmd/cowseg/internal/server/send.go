package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/cmd/cowseg/internal/input/unpack"
	"github.com/cowseg/cowseg/internal/schemachange"
	"github.com/cowseg/cowseg/table"
)

const (
	// A body of fewer than smallBody bytes is parsed without waiting for a turn.
	smallBody = 256 << 10
	// maxParsersPerBody bounds the goroutines that parse one large body.
	maxParsersPerBody = 4
)

// admitBody refuses a body by its headers, or else takes a token of s.bodies, which
// sender.send gives back.
func (s *server) admitBody(r *http.Request) error {
	switch {
	case r.ContentLength == 0 && r.Header.Get("Content-Length") == "":
		return statusErrorf(http.StatusLengthRequired, "the body needs a Content-Length or chunked encoding, or its end cannot be told from a cut")
	case r.ContentLength > s.Limits.Body:
		return errTooLarge("the body", s.Limits.Body)
	case !tryTake(s.bodies):
		return statusErrorf(http.StatusTooManyRequests, "too many bodies at once: the limit is %d (--max-streams); try again later", s.Limits.Streams)
	}
	return nil
}

func errTooLarge(what string, limit int64) error {
	return statusErrorf(http.StatusRequestEntityTooLarge, "%s is over the limit of %d bytes (--max-body)", what, limit)
}

// sender carries the body of one request into a load.
type sender struct {
	*server
	load    *load
	target  *target
	body    *body
	name    string // of the body, in messages
	options input.Options
}

// send copies the body into the load, and then leaves the load. The caller has
// passed admitBody and entered the load.
//
// If the load ends first, send returns while the body is still being read, so that
// a slow client still hears why. The caller replies, and then calls wait.
func (s *sender) send(x *exchange) (wait func(), err error) {
	l := s.load
	addTime(&l.headerWait, x.arrived)
	result := make(chan error, 1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := s.copyBody()
		<-s.bodies
		result <- err
	}()
	select {
	case err = <-result:
	case <-l.ctx.Done():
	}
	s.body.abandon()
	l.bytes.Add(s.body.bytes.Load())
	l.readTime.Add(s.body.waited.Load())
	l.registry.bytes.Add(s.body.bytes.Load())
	return func() { <-done }, l.leave(err)
}

func (s *sender) copyBody() (err error) {
	defer recoverInto(&err, s.Logger, errors.New("the body could not be read"))
	sent := &capped{source: s.body, limit: s.Limits.Body, what: "the body"}
	// Doris's clients name a compression for an empty body too.
	first, whole, err := unpack.Peek(sent, 1)
	if err != nil {
		return err
	}
	compression := s.options.Compression
	if len(first) == 0 {
		compression = unpack.None
	}
	decompressed, err := unpack.Decompress(whole, compression)
	if err != nil {
		return cmp.Or(sent.fault, badRequestf("%s: %w", s.name, err))
	}
	defer decompressed.Close()
	plain := &capped{source: decompressed, limit: s.Limits.Body, what: "the decompressed body"}
	// Whatever a parser has made of a broken stream, the stream's own fault says more.
	err = s.copyRows(plain)
	if sent.fault != nil || plain.fault != nil {
		return cmp.Or(sent.fault, badRequestUnlessKnown(plain.fault))
	}
	if errors.Is(err, unpack.ErrTooLarge) {
		return errTooLarge("the decoded body", s.Limits.Body)
	}
	if err == nil && s.target.maxFiltered == 0 {
		err = s.load.checkFiltered(s.target)
	}
	return err
}

func (s *sender) copyRows(plain io.Reader) error {
	head, plain, err := unpack.Peek(plain, smallBody)
	if err != nil {
		return err
	}
	t := s.target
	o := s.options
	if len(head) == 0 && o.Format == input.Arrow {
		return nil // an Arrow body is any number of streams
	}
	o.Compression = unpack.None
	o.Reject = s.reject
	o.MaxDecoded = s.Limits.Body
	o.Memory = s.Memory.Open(s.load.ctx, s.Limits.Streams)
	o.Columns = t.columns
	o.Partial = t.partial
	o.PartialRows = t.partialRows
	o.Delete = t.deleteAll
	o.DeleteColumn = t.deleteColumn
	o.DeleteOptional = t.signOptional
	if t.columns != nil {
		// A name that the table lacks skips a field. meaning.check has allowed that only
		// if the header names every column of the table.
		o.IgnoreUnknown = t.namesEveryColumn(t.schema)
		o.FillMissing = !o.IgnoreUnknown
	}
	// Large bodies take turns, so few goroutines are ever runnable, and the
	// scheduler soon gets to a health check or a small load.
	o.Workers = 1
	if len(head) == smallBody {
		fairShare := cap(s.parsers) / max(1, len(s.bodies))
		o.Workers = max(1, min(maxParsersPerBody, fairShare))
		o.Slots = s.parsers
	}
	// The wrapper hides all but Read. The parser must then consume what it reads, and
	// the check at the end sees what it has left.
	plain = io.MultiReader(plain)
	f, err := input.Open(s.name, plain, t.schema, o)
	if err != nil {
		return err
	}
	defer f.Close()

	var w *table.Load
	var decoded int64
	for batch, err := range f.Batches(s.load.ctx) {
		if err != nil {
			return err
		}
		// Parquet and Arrow compress their own data, so the limit holds for their rows too.
		decoded += batch.Rows.Size()
		if decoded > s.Limits.Body && (o.Format == input.Parquet || o.Format == input.Arrow) {
			return unpack.ErrTooLarge
		}
		s.load.rows.Add(int64(batch.Rows.Len()))
		s.load.unsequenced.Add(batch.Unsequenced(t.schema))
		if w == nil && t.held != nil {
			held, err := t.held.add(t, batch)
			if err != nil {
				return err
			}
			if held {
				continue
			}
		}
		if w == nil { // only now, so that a body with no rows has no say in the load's columns
			w, err = s.begin(f)
			if err != nil {
				return err
			}
		}
		if err := s.write(w, batch); err != nil {
			return err
		}
	}
	// An Arrow stream marks its own end, which does not show that the body has come whole.
	rest, _, err := unpack.Peek(plain, 1)
	if len(rest) > 0 {
		return badRequestf("%s goes on after the end of its data", s.name)
	}
	return err
}

// begin returns the load's writer, with the rows that were held for a group written to
// it. If the bodies choose the load's columns, they must agree.
func (s *sender) begin(f *input.File) (*table.Load, error) {
	var columns []string
	if s.target.choosesColumns() {
		columns = f.Columns()
		if columns == nil {
			columns = s.target.schema.Names()
		}
	}
	w, first, err := s.load.begin(s.target, columns)
	if err != nil {
		return nil, err
	}
	if s.target.held == nil {
		if err := schemachange.Between(s.target.schema, w.Schema()).Conflict(); err != nil {
			return nil, err
		}
	}
	if !slices.Equal(first, columns) {
		return nil, statusErrorf(http.StatusUnprocessableEntity, "a load has one set of columns, %q, but %s has %q", first, s.name, columns)
	}
	return w, s.target.held.drain(func(batch input.Batch) error { return s.write(w, batch) })
}

// choosesColumns reports whether the load's columns are known only from a body.
func (t *target) choosesColumns() bool { return t.partial || t.deleteAll }

func (s *sender) write(w *table.Load, batch input.Batch) error {
	l := s.load
	defer addTime(&l.writeTime, time.Now())
	if bad, _ := l.rejects.summary(); bad > 0 && s.target.maxFiltered == 0 {
		return nil // the load will fail, and is read on only to list its bad rows
	}
	// A load that has outgrown a group, or has waited for its columns, began late: perhaps after an alter.
	change := schemachange.Between(s.target.schema, w.Schema())
	wholeRows := !s.target.choosesColumns() && !s.target.partialRows
	return batch.Under(change, wholeRows, func(batch input.Batch) error {
		switch {
		case s.target.deleteAll:
			return w.Delete(l.ctx, batch.Rows)
		case s.target.partialRows:
			return w.ApplyPartial(l.ctx, batch.Rows, batch.Deletes, batch.Absent)
		}
		return w.Apply(l.ctx, batch.Rows, batch.Deletes)
	})
}

// reject notes a bad row. If the load allows none, a load of several requests fails
// at once, to stop its other senders. A Stream Load reads on until its list is full.
func (s *sender) reject(e *input.Error) error {
	l := s.load
	l.registry.filtered.Add(1)
	if count := l.rejects.add(e); s.target.maxFiltered == 0 && (!l.oneShot || count >= listedRejects) {
		return l.checkFiltered(s.target)
	}
	return nil
}

// capped fails a stream that goes past a limit, and keeps the stream's first fault.
type capped struct {
	source      io.Reader
	what        string
	limit, read int64
	fault       error
}

func (c *capped) Read(p []byte) (int, error) {
	if c.fault != nil {
		return 0, c.fault
	}
	n, err := c.source.Read(p)
	c.read += int64(n)
	if c.read > c.limit {
		n = 0
		err = errTooLarge(c.what, c.limit)
	}
	if err != io.EOF { //nolint:errorlint // a wrapped one is no clean end
		c.fault = err
	}
	return n, err
}

func badRequestUnlessKnown(err error) error {
	if err == nil || errors.As(err, new(*statusError)) {
		return err
	}
	return badRequestf("%w", err)
}

// recoverInto, deferred, makes a panic the error of one load and not the end of all.
func recoverInto(err *error, log *slog.Logger, kind error) {
	if p := recover(); p != nil {
		log.Error("panic in a load", "panic", p, "stack", string(debug.Stack()))
		*err = fmt.Errorf("%w: panic: %v", kind, p)
	}
}
