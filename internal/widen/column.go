package widen

import "github.com/cowseg/cowseg/column"

// Column returns the rows of v in a type to which widening is [Allowed]. It borrows v, and the
// caller owns the result. If v has that type already, nothing is copied.
func Column(v column.View, to column.Type) (*column.Column, error) {
	if v.Type().Equal(to) {
		return v.Share(), nil
	}
	m := column.New(to)
	defer m.Release()
	if err := Append(m.Edit(), v); err != nil {
		return nil, err
	}
	return m.Freeze()
}

// Append appends the rows of v, which it borrows, to a column of a wider type.
func Append(dst column.Editor, v column.View) error {
	first := dst.Len()
	if appendNumbers(dst, v) {
		if valid, offset := v.UnsafeValidity(); valid != nil {
			dst.SetValidity(first, valid, offset, v.Len())
		}
		return nil
	}
	from := v.Type()
	to := dst.Type()
	dst.Reserve(v.Len(), 0)
	for row := range v.Len() {
		if err := dst.Append(Value(v.Value(row), from, to)); err != nil {
			return err
		}
	}
	return nil
}

// appendNumbers appends the values of v, without their validity, if Go's own conversion makes them
// those of dst. It reports whether it did.
func appendNumbers(dst column.Editor, v column.View) bool {
	switch to := dst.Type(); to.Kind() {
	case column.Int16:
		convert(column.UnsafeExtend[int16](dst, v.Len()), v)
	case column.Int32:
		convert(column.UnsafeExtend[int32](dst, v.Len()), v)
	case column.Int64:
		convert(column.UnsafeExtend[int64](dst, v.Len()), v)
	case column.Uint16:
		convert(column.UnsafeExtend[uint16](dst, v.Len()), v)
	case column.Uint32:
		convert(column.UnsafeExtend[uint32](dst, v.Len()), v)
	case column.Uint64:
		convert(column.UnsafeExtend[uint64](dst, v.Len()), v)
	case column.Float32:
		convert(column.UnsafeExtend[float32](dst, v.Len()), v)
	case column.Float64:
		convert(column.UnsafeExtend[float64](dst, v.Len()), v)
	case column.Decimal:
		if !KeepsValues(v.Type(), to) {
			return false
		}
		copy(dst.UnsafeExtendFixed(v.Len()), v.UnsafeBytes())
	default:
		return false
	}
	return true
}

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// convert fills dst from v, whose numbers have at most 32 bits.
func convert[T number](dst []T, v column.View) {
	switch v.Type().Kind() {
	case column.Int8:
		convertEach(dst, column.UnsafeValues[int8](v))
	case column.Int16:
		convertEach(dst, column.UnsafeValues[int16](v))
	case column.Int32:
		convertEach(dst, column.UnsafeValues[int32](v))
	case column.Uint8:
		convertEach(dst, column.UnsafeValues[uint8](v))
	case column.Uint16:
		convertEach(dst, column.UnsafeValues[uint16](v))
	case column.Uint32:
		convertEach(dst, column.UnsafeValues[uint32](v))
	case column.Float32:
		convertEach(dst, column.UnsafeValues[float32](v))
	default:
		panic("widen: " + v.Type().String() + " is no narrow number")
	}
}

func convertEach[To, From number](dst []To, src []From) {
	for i, n := range src {
		dst[i] = To(n)
	}
}
