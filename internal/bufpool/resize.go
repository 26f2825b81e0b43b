package bufpool

// Resize returns n elements of unspecified content: s if it has room for them,
// else another buffer, in which case s is given back. s is nil or came from
// this package.
func Resize[T any](s []T, n int) []T { return Grow(s[:0], n)[:n] }
