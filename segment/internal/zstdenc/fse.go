package zstdenc

import (
	"math/bits"
	"slices"
)

const (
	// maxSymbols is more than any of the three alphabets has.
	maxSymbols = 64
	// A table has from 1<<minLog states, which is one for every symbol, to 1<<maxLog.
	minLog = 6
	maxLog = 8
)

// The ways to give a table, of those that the format has.
const (
	oneSymbol = 1
	described = 2
)

// An fseTable codes the symbols of one alphabet, as finite state entropy does. Each symbol has a share
// of the states, by how often it occurs. To code one is to shed low bits of the state until that is
// from the share to twice the share, and then to go to the symbol's state of that rank.
//
// A state is kept as its number plus the size of the table.
type fseTable struct {
	counts [maxSymbols]uint16 // set by the caller

	log     uint
	shares  [maxSymbols]int
	symbols [maxSymbols]fseSymbol
	states  [1 << maxLog]uint16 // those of each symbol in turn, ascending
}

type fseSymbol struct {
	shed  uint32 // (state+shed)>>16 is the number of bits to shed
	first uint8  // the place in states of its first, less its share
}

// build makes the table of so many symbols in all, appends its description, and returns how it is given.
func (t *fseTable) build(dst []byte, total int) (_ []byte, mode byte) {
	if only := slices.Index(t.counts[:], uint16(total)); only >= 0 {
		t.log = 0
		t.shareOut(total)
		t.placeStates()
		return append(dst, byte(only)), oneSymbol
	}
	t.log = uint(min(max(bits.Len(uint(total))-2, minLog), maxLog))
	t.shareOut(total)
	t.placeStates()
	return t.appendShares(dst), described
}

// shareOut gives each symbol that occurs its share, and at least one state.
func (t *fseTable) shareOut(total int) {
	left := 1 << t.log
	for symbol, count := range t.counts {
		t.shares[symbol] = 0
		if count > 0 {
			t.shares[symbol] = max(1, (int(count)<<t.log+total/2)/total)
			left -= t.shares[symbol]
		}
	}
	// What rounding has left over, or overdrawn, matters least to the largest shares.
	for left != 0 {
		largest := &t.shares[slices.Index(t.shares[:], slices.Max(t.shares[:]))]
		change := max(left, -max(1, *largest/4))
		*largest += change
		left -= change
	}
}

// placeStates spreads the symbols over the states as every decoder does.
func (t *fseTable) placeStates() {
	size := 1 << t.log
	step := size>>1 + size>>3 + 3
	var owners [1 << maxLog]uint8
	var next [maxSymbols]int // each symbol's next place in t.states
	state := 0
	placed := 0
	for symbol, share := range t.shares {
		if share == 0 {
			continue
		}
		for range share {
			owners[state] = uint8(symbol)
			state = (state + step) & (size - 1)
		}
		// A state sheds so many bits, or one fewer if that would leave less than the share.
		most := int(t.log) + 1 - bits.Len(uint(share))
		t.symbols[symbol] = fseSymbol{shed: uint32(most<<16 - share<<most), first: uint8(placed - share)}
		next[symbol] = placed
		placed += share
	}
	for state, symbol := range owners[:size] {
		t.states[next[symbol]] = uint16(size + state)
		next[symbol]++
	}
}

// appendShares appends the description of the table (RFC 8878, 4.1.1).
func (t *fseTable) appendShares(dst []byte) []byte {
	const lowestLog = 5
	buffer, w := newBitWriter(dst, 2*maxSymbols)
	w = w.add(uint64(t.log-lowestLog), 4)
	for symbol, left := 0, 1<<t.log; left > 0; symbol++ {
		// A share is written plus one, in the bits that the greatest possible one needs. As many of the
		// lowest values as those bits have patterns to spare take one bit less.
		share := t.shares[symbol]
		value := share + 1
		width := uint(bits.Len(uint(left + 1)))
		spare := 1<<width - 1 - (left + 1)
		switch {
		case value < spare:
			width--
		case value >= 1<<(width-1):
			value += spare
		}
		w = w.add(uint64(value), width).flush(buffer)
		left -= share

		// After a zero comes the count of further zeros, in steps of up to three.
		for more := share == 0; more; {
			zeros := 0
			for zeros < 3 && t.shares[symbol+1] == 0 {
				zeros++
				symbol++
			}
			w = w.add(uint64(zeros), 2).flush(buffer)
			more = zeros == 3
		}
	}
	return w.end(buffer)
}

// start returns a state of the symbol that is coded first, and so decoded last.
func (t *fseTable) start(symbol uint8) uint32 {
	return uint32(t.states[t.symbols[symbol].first+uint8(t.shares[symbol])])
}

// code returns the bits that a symbol takes from a state, their number, and the next state.
func (t *fseTable) code(state uint32, symbol uint8) (shed uint64, width uint, next uint32) {
	s := t.symbols[symbol%maxSymbols]
	width = uint(state+s.shed) >> 16 & 31
	rank := state >> width
	return uint64(state ^ rank<<width), width, uint32(t.states[s.first+uint8(rank)])
}

// finish writes the state from which a decoder starts.
func (t *fseTable) finish(w bitWriter, state uint32) bitWriter {
	return w.add(uint64(state-1<<t.log), t.log)
}
