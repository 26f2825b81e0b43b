package serialwork

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAChainTakesTheHeaviestGoroutinesThatLivedInTurn(t *testing.T) {
	writer := &goroutine{from: 12, to: 18, own: 3, sharing: 50}
	caller := &goroutine{own: 1, started: []*goroutine{
		{from: 0, to: 10, own: 4},
		{from: 5, to: 25, own: 8}, // overlaps both others, and weighs less than they do together
		{from: 11, to: 20, own: 2, started: []*goroutine{writer}},
	}}
	require.Equal(t, time.Duration(1+4+2+3), caller.chain())
	require.Equal(t, time.Duration(1+4+8+2+3+50), caller.total())
	require.InDelta(t, 4, Work{Total: 20 * time.Second, Serial: 4 * time.Second}.SpeedUp(16), 1e-9)
}
