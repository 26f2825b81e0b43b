package versions

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/cowseg/cowseg/segment"
	"github.com/cowseg/cowseg/table/internal/deltalog"
)

// Set is the versions that one handle has seen and pinned. A pin keeps the
// handle's own vacuum from removing a version's files. It is safe for concurrent use.
type Set struct {
	log    *deltalog.Log
	cache  *segment.Cache
	closed context.Context // done once the handle is closed, with the error to return

	mu      sync.Mutex
	current *Version
	changed chan struct{} // closed and replaced when current's number rises
	unborn  bool
	pins    map[*Version]int
}

// NewSet returns a set that has seen only first. If unborn is set, first is a
// version 0 that is not in the store yet. The cache stays the caller's to close.
func NewSet(closed context.Context, log *deltalog.Log, cache *segment.Cache, first *Version, unborn bool) *Set {
	return &Set{log: log, cache: cache, closed: closed, current: first, changed: make(chan struct{}), unborn: unborn, pins: map[*Version]int{}}
}

// Unborn reports whether version 0 has yet to be written. Until then, the handle
// may exchange it for the version 0 of another handle, which has another id.
func (s *Set) Unborn() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unborn
}

// SetBorn records that the handle has written its version 0.
func (s *Set) SetBorn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unborn = false
}

// Watch returns the newest version seen, and a channel that is closed when a newer one is.
func (s *Set) Watch() (*Version, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.changed
}

// Seen returns the newest version seen. It reads nothing.
func (s *Set) Seen() *Version {
	v, _ := s.Watch()
	return v
}

// Publish makes v the newest version seen, unless a newer one is.
func (s *Set) Publish(v *Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publishLocked(v)
}

func (s *Set) publishLocked(v *Version) {
	if v.Number() > s.current.Number() {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	// An equal number replaces an unborn version 0 by the one in the store.
	if v.Number() >= s.current.Number() {
		s.current = v
	}
}

// Refresh returns the newest version in the store. If it fails at a damaged commit,
// the set has still seen those before it.
func (s *Set) Refresh(ctx context.Context) (*Version, error) {
	if err := context.Cause(s.closed); err != nil {
		return nil, err
	}
	s.mu.Lock()
	v := s.current
	unborn := s.unborn
	s.mu.Unlock()
	if unborn {
		return s.refreshUnborn(ctx, v)
	}
	state, err := s.log.Refresh(ctx, v.State)
	if state != nil && state != v.State {
		next, err := Decode(state, v)
		if err != nil {
			return nil, err
		}
		s.Publish(next)
	}
	if err != nil {
		return nil, err
	}
	return s.Seen(), nil
}

// refreshUnborn adopts a table that was created since the handle found none.
func (s *Set) refreshUnborn(ctx context.Context, ours *Version) (*Version, error) {
	state, err := s.log.Latest(ctx)
	if errors.Is(err, deltalog.ErrNoTable) {
		return ours, nil
	}
	if err != nil {
		return nil, err
	}
	first, err := s.log.At(ctx, state.LogStart())
	if errors.Is(err, ErrExpired) {
		return s.refreshUnborn(ctx, ours) // a vacuum has moved the start
	}
	if err != nil {
		return nil, err
	}
	// The format may differ: an older cowseg may have created the table.
	if !maps.Equal(first.Metadata.Properties(), ours.Metadata.Properties()) {
		return nil, fmt.Errorf("%w: it was created meanwhile, with another definition", ErrExists)
	}
	theirs, err := Decode(state, nil)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unborn = false
	s.publishLocked(theirs)
	return s.current, nil
}

// PinSeen pins the newest version seen, until Unpin.
func (s *Set) PinSeen() *Version {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins[s.current]++
	return s.current
}

// Pin pins once more a version that is pinned already, until Unpin.
func (s *Set) Pin(v *Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins[v]++
}

// PinNewest pins the newest version in the store, until Unpin.
func (s *Set) PinNewest(ctx context.Context) (*Version, error) {
	if _, err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	return s.PinSeen(), nil
}

// PinAt pins the version with this number, which may be Latest, until Unpin.
func (s *Set) PinAt(ctx context.Context, number int64) (*Version, error) {
	if number == Latest {
		return s.PinNewest(ctx)
	}
	v, err := s.Refresh(ctx)
	switch {
	case err != nil:
		return nil, err
	case number < 0:
		return nil, fmt.Errorf("%d is not a version", number)
	case number > v.Number():
		return nil, InFuture(number, v.Number())
	case number < v.OldestVersion():
		return nil, Expired(number, v.OldestVersion())
	case number < v.Number():
		state, err := s.log.At(ctx, number)
		if err != nil {
			return nil, err
		}
		if state.Head.Rebuilt == deltalog.FromNothing {
			return nil, GivenUp(fmt.Sprintf("version %d was", number))
		}
		v, err = Decode(state, nil)
		if err != nil {
			return nil, err
		}
	}

	// A vacuum may have run since the refresh. It publishes its marks before it
	// looks at the pins, so either it sees this pin or this check sees its marks.
	s.mu.Lock()
	defer s.mu.Unlock()
	if oldest := s.current.OldestVersion(); number < oldest && s.pins[v] == 0 {
		return nil, Expired(number, oldest)
	}
	s.pins[v]++
	return v, nil
}

// Unpin takes back one pin of v.
func (s *Set) Unpin(v *Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins[v]--
	if s.pins[v] == 0 {
		delete(s.pins, v)
	}
}

// Pinned returns the versions that have a pin.
func (s *Set) Pinned() []*Version {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.pins))
}
