//go:build !amd64 || purego

package kernel

func compactVector[T Word](_, _ []T, _ []byte) (read, written int) { return 0, 0 }
func expandVector[T Word](_, _ []T, _ []byte) (written, read int)  { return 0, 0 }
func minMaxVector[T Word]([]T, bool) (lo, hi T, ok bool)           { return 0, 0, false }
func passMixedVector([]uint32) int                                 { return 0 }
func deltasVector[T Word](_, _ []T) (least T, ok bool)             { return 0, false }
func rebaseVector[T Word]([]T, T) (done int, union T)              { return 0, 0 }
func prefixSumVector[T Word](_ []T, _, _ T) (done int)             { return 0 }
