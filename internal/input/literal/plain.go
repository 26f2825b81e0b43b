package literal

import (
	"math"
	"strconv"
)

// The functions of this file read the spellings that programs write, quickly.
// What they accept, Number.Parse reads as the same value; what they refuse may
// still be a number.

// PlainInt reads up to 18 digits with an optional minus and no leading zero.
func PlainInt(text []byte) (int64, bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 18 || text[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var v int64
	for _, c := range text {
		if c -= '0'; c > 9 {
			return 0, false
		}
		v = v*10 + int64(c)
	}
	if negative {
		v = -v
	}
	return v, true
}

// plain reads digits with at most one mark between them.
func plain(text []byte, mark Mark) (digits uint64, places int, negative, ok bool) {
	if negative = len(text) > 0 && text[0] == '-'; negative {
		text = text[1:]
	}
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		digits = digits*10 + uint64(text[i]-'0')
	}
	if i == 0 || i > 1 && text[0] == '0' {
		return 0, 0, false, false
	}
	if i == len(text) {
		return digits, 0, negative, i <= 18
	}
	if text[i] != byte(mark) || mark == 0 {
		return 0, 0, false, false
	}
	fraction := text[i+1:]
	for _, c := range fraction {
		if c -= '0'; c > 9 {
			return 0, 0, false, false
		}
		digits = digits*10 + uint64(c)
	}
	count := i + len(fraction)
	for j := 0; count > 18 && j < len(text) && (text[j] == '0' || j == i); j++ {
		if j != i {
			count-- // a leading zero
		}
	}
	return digits, len(fraction), negative, count <= 18 && len(fraction) < len(powers)
}

// powers holds the powers of ten that a float64 holds exactly.
var powers = [...]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
	1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

// PlainFloat64 reads digits with an optional minus and decimal mark. With a
// zero mark it reads only whole numbers.
func PlainFloat64(text []byte, mark Mark) (float64, bool) {
	digits, places, negative, ok := plain(text, mark)
	if !ok {
		return 0, false
	}
	f := float64(int64(digits)) / powers[places]
	if digits >= 1<<52 {
		if f, ok = longFloat(digits, places); !ok {
			return 0, false
		}
	}
	if negative {
		f = -f
	}
	return f, true
}

// longFloat divides digits, which no float64 holds with room to spare, by a
// power of ten. It fails unless the result is the nearest float64 and prints
// as those digits.
func longFloat(digits uint64, places int) (float64, bool) {
	power := powers[places]
	hi := float64(int64(digits))
	lo := float64(int64(digits) - int64(hi))
	f := hi / power
	f += (math.FMA(-f, power, hi) + lo) / power
	// The remainder is in units of the last digit. The margins cover its own
	// rounding, and leave near ties to the exact parser.
	remainder := math.Abs(math.FMA(-f, power, hi) + lo)
	gap := f - math.Float64frombits(math.Float64bits(f)-1)
	return f, remainder < 0.499 && remainder < 0.499*gap*power
}

// PlainFloat32 is PlainFloat64 for a float32.
func PlainFloat32(text []byte, mark Mark) (float32, bool) {
	digits, places, negative, ok := plain(text, mark)
	if !ok || places > 10 || digits >= 1<<52 {
		return 0, false
	}
	f := float32(digits) / float32(powers[places])
	if digits >= 1<<23 {
		if mark != Point {
			return 0, false
		}
		wide, err := strconv.ParseFloat(borrow(text), 32)
		off := math.FMA(math.Abs(wide), powers[places], -float64(digits))
		return float32(wide), err == nil && math.Abs(off) < 0.499
	}
	if negative {
		f = -f
	}
	return f, true
}

// PlainDecimal reads what PlainFloat64 does as an unscaled decimal.
func PlainDecimal(text []byte, mark Mark, precision, scale int) (int64, bool) {
	digits, places, negative, ok := plain(text, mark)
	shift := scale - places
	room := min(precision, 18) - shift
	if !ok || shift < 0 || room < 0 || digits >= uint64(powers[room]) {
		return 0, false
	}
	v := int64(digits) * int64(powers[shift])
	if negative {
		v = -v
	}
	return v, true
}
