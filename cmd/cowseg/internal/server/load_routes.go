package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/cowseg/cowseg/cmd/cowseg/internal/input"
	"github.com/cowseg/cowseg/table"
)

// streamLoad is Doris's Stream Load, whose verdict always comes with HTTP 200.
func (s *server) streamLoad(x *exchange) {
	r := x.request
	if r.ContentLength < 0 {
		x.body.stall = s.Limits.Pause
	}
	l, dialect, err := s.open(x, true)
	if l == nil {
		sendJSON(x, http.StatusOK, refusal(r.Header, err))
		return
	}
	var t *target
	if err == nil {
		t, err = s.enterWithBody(r, l)
	}
	if err == nil {
		defer t.held.release() // after wait, when the sender adds no more
		var wait func()
		wait, err = (&sender{s, l, t, x.body, "the body", dialect}).send(x)
		defer wait()
	}
	if err == nil {
		err = l.finish()
	}
	sendJSON(x, http.StatusOK, l.reply(r, err))
}

// enterWithBody admits the one sender of a Stream Load. A body that is refused
// fails the load, since no other can follow. After an error no token is held.
func (s *server) enterWithBody(r *http.Request, l *load) (*target, error) {
	if err := s.admitBody(r); err != nil {
		l.abort(stateFailed, err)
		return nil, err
	}
	t, _, err := l.enter()
	if err != nil {
		<-s.bodies
	}
	return t, err
}

func (s *server) openLoad(x *exchange) {
	r := x.request
	if r.ContentLength != 0 {
		x.refuse(badRequestf("opening a load takes no body: PUT the rows to %s{id}", loadsPath))
		return
	}
	if err := checkOnePhase(r.Header); err != nil {
		s.noteRefusal(r, err)
		sendJSON(x, statusCode(err), refusal(r.Header, err))
		return
	}
	l, _, err := s.open(x, false)
	if l == nil {
		sendJSON(x, statusCode(err), refusal(r.Header, err))
		return
	}
	x.Header().Set("Location", loadsPath+l.id)
	sendJSON(x, statusCode(err), l.reply(r, err))
}

// open opens the load that a request describes. With an error, the load is nil
// or has ended.
func (s *server) open(x *exchange, oneShot bool) (*load, input.Options, error) {
	start := time.Now()
	name, t, dialect, err := s.readTarget(x.request, oneShot)
	var l *load
	if err == nil {
		l, err = newLoad(s.loads, name, t, oneShot, x.arrived)
	}
	if err != nil {
		s.noteRefusal(x.request, err)
		return nil, dialect, err
	}
	addTime(&l.beginTime, start)

	// A duplicate is refused before its body is asked for. Beginning the load finds
	// one; a load that cannot begin without a body has its label looked up.
	// One that is bound for a group has no label, and begins only if its body is large.
	if !t.choosesColumns() && t.held == nil {
		var w *table.Load
		w, _, err = l.begin(t, nil)
		if err == nil {
			t.schema = w.Schema()
			err = t.check(t.schema) // the table's columns may have changed since readTarget
		}
	} else if t.label != "" {
		err = t.checkLabel(l.ctx)
	}
	if t.twoPhases {
		err = nameHolder(l.ctx, t.table, err)
	}
	if err != nil {
		l.abort(stateFailed, err)
	}
	return l, dialect, err
}

// noteRefusal counts and logs a load that was never opened.
func (s *server) noteRefusal(r *http.Request, cause error) {
	s.loads.refused.Add(1)
	name := r.PathValue("db") + "/" + r.PathValue("table")
	s.Logger.Warn("a load was refused", "table", name, "label", r.Header.Get("label"), "client", r.RemoteAddr, "cause", cause)
}

// checkLabel fails as Begin would for a label that is taken.
func (t *target) checkLabel(ctx context.Context) error {
	version, found, err := t.table.LabelVersion(ctx, t.label)
	if found {
		return &table.DuplicateError{Label: t.label, Version: version}
	}
	// In one phase, a label that a prepared load holds is too rare to be worth another read.
	if err != nil || !t.twoPhases {
		return err
	}
	pending, err := t.table.PreparedLoads(ctx)
	for _, p := range pending {
		if p.Label == t.label {
			return &table.LabelHeldError{Prepared: p}
		}
	}
	return err
}

// readTarget reads a load's table and meaning from the request that opens it.
func (s *server) readTarget(r *http.Request, oneShot bool) (name string, t *target, dialect input.Options, err error) {
	t = &target{header: r.Header.Clone()}
	var nameErr, meaningErr error
	name, nameErr = tableName(r)
	t.meaning, meaningErr = readMeaning(r.Header)
	dialect, err = readDialect(r.Header)
	if err = cmp.Or(nameErr, checkQuery(r), meaningErr, err); err != nil {
		return name, nil, dialect, err
	}
	t.table, err = s.findTable(name, cmp.Or(t.timeout, s.Limits.Load))
	if err != nil {
		return name, nil, dialect, err
	}
	if oneShot && t.wantsGroup() {
		group, err := s.tables.group(t.table)
		if err != nil {
			return name, nil, dialect, err
		}
		t.held = &heldRows{group: group}
	}
	t.schema = t.table.Schema()
	t.placeHiddenSign(t.schema)
	t.options = table.LoadOptions{Label: t.label, UpdateOnly: t.updateOnly, PartialRows: t.partialRows, MemtableSize: s.MemtableSize}
	return name, t, dialect, t.check(t.schema)
}

// findTable returns a table at its newest version, unless the server is stopping.
func (s *server) findTable(name string, timeout time.Duration) (*table.Table, error) {
	// The request's context would not do: it ends when a client shuts its sending half.
	ctx, cancel := context.WithTimeout(s.stopping, timeout)
	defer cancel()
	t, err := s.tables.get(ctx, name)
	if s.stopping.Err() != nil {
		return nil, errStopping
	}
	return t, err
}

// onLoad finds the load that a route's id names.
func (s *server) onLoad(handle func(*exchange, *load)) func(*exchange) {
	return func(x *exchange) {
		l, err := s.loads.find(x.request.PathValue("id"))
		switch r := x.request; {
		case err != nil:
			x.refuse(err)
		case r.Method == http.MethodPost && r.ContentLength != 0:
			x.refuse(badRequestf("this request takes no body: PUT the rows to %s%s", loadsPath, l.id))
		case l.oneShot && r.Method != http.MethodGet:
			x.refuse(statusErrorf(http.StatusConflict, "this is a Stream Load, which only its own request sends to and ends"))
		default:
			handle(x, l)
		}
	}
}

// sendRows adds a body to an open load. A request that is refused before its
// body is read leaves the load as it was.
func (s *server) sendRows(x *exchange, l *load) {
	r := x.request
	t, request, err := l.enter()
	if err == nil {
		var dialect input.Options
		dialect, err = t.dialectOf(r)
		if err == nil {
			err = s.admitBody(r)
		}
		if err != nil {
			err = cmp.Or(l.leave(nil), err)
		} else {
			var wait func()
			wait, err = (&sender{s, l, t, x.body, fmt.Sprint("body ", request), dialect}).send(x)
			defer wait()
		}
	}
	reply := l.reply(r, err)
	if reply.Status == statusSuccess {
		reply.Status = statusOK // another request has committed meanwhile
	}
	sendJSON(x, statusCode(err), reply)
}

// dialectOf reads how a body is written. A header that the request lacks is taken
// from the request that opened the load.
func (t *target) dialectOf(r *http.Request) (input.Options, error) {
	for _, name := range loadHeaders {
		if values := r.Header.Values(name); values != nil && !slices.Equal(values, t.header.Values(name)) {
			return input.Options{}, badRequestf("header %s: it is fixed when the load is opened, and was %q", name, t.header.Get(name))
		}
	}
	merged := t.header.Clone()
	maps.Copy(merged, r.Header)
	dialect, err := readDialect(merged)
	return dialect, cmp.Or(checkQuery(r), checkOnePhase(r.Header), err)
}

func (s *server) commitLoad(x *exchange, l *load) {
	err := checkQuery(x.request)
	if err == nil {
		err = l.finish()
	}
	sendJSON(x, statusCode(err), l.reply(x.request, err))
}

func (s *server) cancelLoad(x *exchange, l *load) {
	err := checkQuery(x.request, "reason")
	if err == nil {
		reason := errors.New("a client asked for it")
		if text := x.request.URL.Query().Get("reason"); text != "" {
			reason = fmt.Errorf("%w: %.500s", reason, text)
		}
		err = l.withdraw(reason)
	}
	sendJSON(x, statusCode(err), l.reply(x.request, err))
}

func (s *server) loadStatus(x *exchange, l *load) { sendJSON(x, http.StatusOK, l.status(x.request)) }

func (s *server) loadErrors(x *exchange, l *load) {
	if lines, ok := l.rejects.list(); ok {
		x.send(http.StatusOK, jsonLinesType, lines)
		return
	}
	x.refuse(statusErrorf(http.StatusGone, "the list is gone: those of the last %d loads with rejected rows are kept", keptLists))
}
