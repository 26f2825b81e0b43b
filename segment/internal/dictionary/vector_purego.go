//go:build !amd64 || purego

package dictionary

import "github.com/cowseg/cowseg/segment/internal/encoding"

type vectorScratch struct{}

func (*Words[T]) subtractVector([]uint32, []T) (done, missed int)          { return 0, 0 }
func (*Words[T]) guessVector([]uint32, []T) (done, missed int)             { return 0, 0 }
func (*Strings) guessVector([]uint32, encoding.Strings) (done, missed int) { return 0, 0 }
