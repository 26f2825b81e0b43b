// Package serialwork finds, in an execution trace of a load, the work that more cores would not share.
//
// A goroutine's own work is the time for which it runs or is in a system call, outside the regions in
// which flush does a job that any worker may take. Its chain is its own work, and the chains of as many
// of the goroutines that it started as lived one after the other, chosen to give the greatest sum. The
// serial work is the chain of the goroutine that calls the load.
//
// That errs on the high side. The work of a goroutine is added to that of the ones it started, though
// they may run beside it. And goroutines that did not overlap here are taken never to.
package serialwork

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/exp/trace"
)

const (
	// CallerRegion is the region that the caller puts around the load.
	CallerRegion = "load"
	// sharedRegion is sched.SharedRegion of package flush.
	sharedRegion = "cowseg.shared"
)

// Work is the processor time of a load, without the garbage collector's own goroutines.
type Work struct {
	Total, Serial time.Duration
	Caller        time.Duration // the part of Serial that is the calling goroutine's own
}

// SpeedUp returns what Amdahl's law allows on so many cores.
func (w Work) SpeedUp(cores int) float64 {
	return w.Total.Seconds() / (w.Serial + (w.Total-w.Serial)/time.Duration(cores)).Seconds()
}

// Limit returns what so many cores would gain if the serial work always ran beside the rest.
func (w Work) Limit(cores int) float64 {
	return min(float64(cores), w.Total.Seconds()/w.Serial.Seconds())
}

type goroutine struct {
	started  []*goroutine
	from, to trace.Time // of its life, or of the load if it is the caller

	busy         bool
	sharedDepth  int
	counted      trace.Time // up to when
	own, sharing time.Duration
}

// countUntil adds the time since the last event of g to its work.
func (g *goroutine) countUntil(now trace.Time) {
	switch {
	case !g.busy:
	case g.sharedDepth > 0:
		g.sharing += now.Sub(g.counted)
	default:
		g.own += now.Sub(g.counted)
	}
	g.counted = now
	g.to = now
}

func (g *goroutine) total() time.Duration {
	sum := g.own + g.sharing
	for _, other := range g.started {
		sum += other.total()
	}
	return sum
}

func (g *goroutine) chain() time.Duration {
	others := slices.SortedFunc(slices.Values(g.started), func(a, b *goroutine) int { return cmp.Compare(a.to, b.to) })
	best := make([]time.Duration, len(others)+1) // among the first so many to end
	for i, other := range others {
		endedBefore, _ := slices.BinarySearchFunc(others[:i], other.from, func(a *goroutine, t trace.Time) int { return cmp.Compare(a.to, t) })
		best[i+1] = max(best[i], best[endedBefore]+other.chain())
	}
	return g.own + best[len(others)]
}

// Read returns the work of the one load in a trace.
func Read(events io.Reader) (Work, error) {
	reader, err := trace.NewReader(events)
	if err != nil {
		return Work{}, err
	}
	l := load{goroutines: map[trace.GoID]*goroutine{}}
	for !l.ended {
		event, err := reader.ReadEvent()
		if errors.Is(err, io.EOF) {
			return Work{}, errors.New("the trace has no whole load")
		}
		if err != nil {
			return Work{}, err
		}
		l.take(event)
	}
	return Work{Total: l.caller.total(), Serial: l.caller.chain(), Caller: l.caller.own}, nil
}

// A load is the caller's goroutine and all that descend from it.
type load struct {
	caller     *goroutine
	goroutines map[trace.GoID]*goroutine
	ended      bool
}

func (l *load) take(event trace.Event) {
	now := event.Time()
	switch event.Kind() {
	case trace.EventRegionBegin:
		if event.Region().Type == CallerRegion {
			l.caller = &goroutine{from: now, counted: now, busy: true}
			l.goroutines[event.Goroutine()] = l.caller
		}
		l.crossRegion(event, 1)
	case trace.EventRegionEnd:
		l.crossRegion(event, -1)
		l.ended = event.Region().Type == CallerRegion
	case trace.EventStateTransition:
		if change := event.StateTransition(); change.Resource.Kind == trace.ResourceGoroutine {
			l.changeState(event, change)
		}
	}
}

func (l *load) crossRegion(event trace.Event, deeper int) {
	g := l.goroutines[event.Goroutine()]
	if g == nil {
		return
	}
	g.countUntil(event.Time())
	if event.Region().Type == sharedRegion {
		g.sharedDepth += deeper
	}
}

func (l *load) changeState(event trace.Event, change trace.StateTransition) {
	id := change.Resource.Goroutine()
	from, to := change.Goroutine()
	if parent := l.goroutines[event.Goroutine()]; from == trace.GoNotExist && parent != nil {
		l.goroutines[id] = &goroutine{from: event.Time()}
		parent.started = append(parent.started, l.goroutines[id])
	}
	if g := l.goroutines[id]; g != nil {
		g.countUntil(event.Time())
		g.busy = to == trace.GoRunning || to == trace.GoSyscall
	}
}
