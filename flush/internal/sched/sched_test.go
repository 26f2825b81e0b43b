package sched_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/cowseg/cowseg/flush/internal/meter"
	"github.com/cowseg/cowseg/flush/internal/sched"
)

// occupy holds a worker until release is called.
func occupy(t *testing.T, workers *sched.Workers) (release func()) {
	done := make(chan struct{})
	go func() {
		assert.NoError(t, workers.NewLane().Run(t.Context(), 0, func(*sched.Task) error {
			<-done
			return nil
		}))
	}()
	synctest.Wait()
	return func() {
		close(done)
		synctest.Wait()
	}
}

func TestLanesTakeTurnsAndEachServesItsLowestRankFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := sched.NewWorkers(1)
		release := occupy(t, workers)
		a, b := workers.NewLane(), workers.NewLane()
		var order []string
		for _, task := range []struct {
			lane *sched.Lane
			rank int
			name string
		}{{a, 2, "a2"}, {a, 1, "a1"}, {a, 1, "a1 again"}, {b, 9, "b9"}} {
			go func() {
				assert.NoError(t, task.lane.Run(t.Context(), task.rank, func(*sched.Task) error {
					order = append(order, task.name)
					return nil
				}))
			}()
			synctest.Wait()
		}
		release()
		require.Equal(t, []string{"a1", "b9", "a1 again", "a2"}, order)
	})
}

func TestATaskThatWaitsOrYieldsLetsAnotherLoadCompute(t *testing.T) {
	for name, giveWay := range map[string]func(*sched.Task) error{
		"wait": func(task *sched.Task) error {
			return task.Wait(func() error {
				synctest.Wait()
				return nil
			})
		},
		"yield": (*sched.Task).Yield,
	} {
		synctest.Test(t, func(t *testing.T) {
			workers := sched.NewWorkers(1)
			require.NoError(t, workers.NewLane().Run(t.Context(), 0, func(task *sched.Task) error {
				other := make(chan struct{}, 1)
				go func() {
					assert.NoError(t, workers.NewLane().Run(t.Context(), 0, func(*sched.Task) error {
						other <- struct{}{}
						return nil
					}))
				}()
				synctest.Wait()
				assert.Empty(t, other, name)
				err := giveWay(task)
				assert.Len(t, other, 1, name)
				return err
			}))
		})
	}
}

func TestNoWorkerIsLostToACancelledAFailedOrAPanickingTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := sched.NewWorkers(1)
		lane := workers.NewLane()
		cause := errors.New("no longer wanted")

		release := occupy(t, workers)
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		require.ErrorIs(t, lane.Run(ctx, 0, nil), cause)
		release()

		require.ErrorContains(t, lane.Run(t.Context(), 0, func(*sched.Task) error { panic("boom") }), "boom")

		// With one worker, forked jobs run only if their parent gives it up.
		err := lane.Run(t.Context(), 0, func(parent *sched.Task) error {
			return parent.Fork([]func(*sched.Task) error{
				func(task *sched.Task) error {
					return task.Wait(func() error { return sched.Await(task.Context(), nil) })
				},
				func(*sched.Task) error { return cause },
			})
		})
		require.ErrorIs(t, err, cause)

		require.NoError(t, lane.Run(t.Context(), 0, func(*sched.Task) error { return nil }))
	})
}

type budget struct{ *semaphore.Weighted }

func (b budget) Reserve(ctx context.Context, bytes int64) error { return b.Acquire(ctx, bytes) }
func (b budget) TryReserve(bytes int64) bool                    { return b.TryAcquire(bytes) }

func newMemory(size int64) *sched.Memory {
	return sched.NewMemory(budget{semaphore.NewWeighted(size)}, size)
}

// A holder is a load with idle memory, which it sheds into a room that the test closes.
type holder struct {
	*sched.Account
	meter meter.Meter
	rooms chan *sched.Room
}

func hold(t *testing.T, m *sched.Memory, bytes int64) *holder {
	h := &holder{rooms: make(chan *sched.Room, 1)}
	h.Account = m.Open(&h.meter, func() int64 {
		h.AddIdle(-bytes)
		h.rooms <- h.NewRoom(sched.RoomSize{Held: bytes, Fixed: bytes})
		return bytes
	})
	require.True(t, h.TryReserve(bytes))
	h.AddIdle(bytes)
	h.Relieve()
	return h
}

func TestTheLargestHolderShedsOnceThreeQuartersAreIdle(t *testing.T) {
	m := newMemory(100)
	small, large := hold(t, m, 25), hold(t, m, 50)
	require.Empty(t, large.rooms)
	last := hold(t, m, 1)
	require.Equal(t, []int{0, 1, 0}, []int{len(small.rooms), len(large.rooms), len(last.rooms)})
	(<-large.rooms).Close()
	require.Zero(t, large.meter.Get(meter.Memory))
}

func TestAWaiterGetsMemoryElsewhereWhenWhatWasShedIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(100)
		stuck, other, waiter := hold(t, m, 40), hold(t, m, 35), hold(t, m, 0)
		granted := make(chan error)
		go func() { granted <- waiter.Reserve(t.Context(), 30) }()
		synctest.Wait()
		require.Equal(t, []int{1, 0}, []int{len(stuck.rooms), len(other.rooms)})
		(<-other.rooms).Close()
		require.NoError(t, <-granted)
		require.Positive(t, waiter.meter.Get(meter.MemoryWait))
	})
}

func TestAWaitThatTheBudgetReportsIsRelievedToo(t *testing.T) {
	m := newMemory(100)
	h := hold(t, m, 60)
	m.NoteWait(50)
	m.NoteWait(-50)
	require.Len(t, h.rooms, 1)
}

func TestARoomGrowsFromSpareBudgetThenFromABoundedOverdraft(t *testing.T) {
	const mib = 1 << 20
	m := newMemory(4 * mib)
	h := hold(t, m, 0)
	require.True(t, h.TryReserve(2*mib))
	room := h.NewRoom(sched.RoomSize{Held: 2 * mib, Fixed: mib, MaxFlexible: 3 * mib})
	require.True(t, room.Fits(mib))
	require.Equal(t, int64(2*mib), room.Held())
	require.False(t, room.Fits(3*mib+1))
	require.True(t, room.Fits(3*mib))
	require.Equal(t, int64(4*mib), h.meter.Get(meter.Memory))

	// The budget is spent now.
	overdraws := func(bytes int64) bool { return h.NewRoom(sched.RoomSize{MaxFlexible: 3 * mib}).Fits(bytes) }
	require.False(t, overdraws(mib+1))
	for range 8 {
		require.True(t, overdraws(mib))
	}
	require.False(t, overdraws(1))

	room.Close()
	require.Zero(t, h.meter.Get(meter.Memory))
}

func TestSharedJobsAreDoneOnceWhetherOrNotAWorkerComesFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := sched.NewWorkers(2)
		share := func(job func(int)) error {
			return workers.NewLane().Run(t.Context(), 0, func(task *sched.Task) error {
				task.Share(2, job)
				return nil
			})
		}
		release := occupy(t, workers)
		var done []int
		require.NoError(t, share(func(i int) { done = append(done, i) }))
		require.Equal(t, []int{0, 1}, done)
		release()

		// Each job waits for the other, so this ends only if the idle worker helps.
		meet := make(chan struct{})
		err := share(func(i int) {
			if i == 0 {
				meet <- struct{}{}
				return
			}
			<-meet
			panic("the second job")
		})
		require.ErrorContains(t, err, "the second job")
	})
}
