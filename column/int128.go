package column

import (
	"cmp"
	"math/big"
	"math/bits"
	"strconv"
)

// Int128 is a signed 128-bit integer in two's complement, laid out as Arrow's
// decimals are. A Decimal column holds its unscaled values as Int128.
type Int128 struct {
	Lo uint64
	Hi int64
}

// Int128Of widens v.
func Int128Of(v int64) Int128 { return Int128{Lo: uint64(v), Hi: v >> 63} }

// Compare returns -1, 0 or 1 as a is less than, equal to or greater than b.
func (a Int128) Compare(b Int128) int {
	if a.Hi != b.Hi {
		return cmp.Compare(a.Hi, b.Hi)
	}
	return cmp.Compare(a.Lo, b.Lo)
}

// String returns a in base 10.
func (a Int128) String() string {
	if a.Hi == int64(a.Lo)>>63 {
		return strconv.FormatInt(int64(a.Lo), 10)
	}
	n := big.NewInt(a.Hi)
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(a.Lo)).String()
}

func (a Int128) negate() Int128 {
	lo, borrow := bits.Sub64(0, a.Lo, 0)
	return Int128{Lo: lo, Hi: -a.Hi - int64(borrow)}
}

// appendDigit returns a*10 + digit, for an a that is not negative.
func (a Int128) appendDigit(digit byte) Int128 {
	over, lo := bits.Mul64(a.Lo, 10)
	lo, carry := bits.Add64(lo, uint64(digit), 0)
	return Int128{Lo: lo, Hi: a.Hi*10 + int64(over+carry)}
}

// decimalMax is the greatest value of each precision.
var decimalMax = func() (nines [maxPrecision + 1]Int128) {
	for p := 1; p <= maxPrecision; p++ {
		nines[p] = nines[p-1].appendDigit(9)
	}
	return nines
}()

// within reports whether -limit <= a <= limit.
func (a Int128) within(limit Int128) bool {
	if a.Hi < 0 {
		a = a.negate()
	}
	return uint64(a.Hi) < uint64(limit.Hi) || a.Hi == limit.Hi && a.Lo <= limit.Lo
}
