// Package compress wraps the page codecs, and checks every size that compressed
// bytes claim before it is allocated.
package compress

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// Codec is format.Snappy, format.Zstd or format.Uncompressed.
type Codec = format.CompressionCodec

// The zstd types are pooled, not shared, since each limits its own concurrency.
// With a concurrency of one they start no goroutine.
var (
	zstdEncoders = sync.Pool{New: func() any {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(1<<20)))
	}}
	zstdDecoders = sync.Pool{New: func() any {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)))
	}}
)

// must is for constructors that fail only on invalid options.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Append appends src, compressed with Snappy or Zstd.
func Append(dst, src []byte, codec Codec) []byte {
	if codec == format.Snappy {
		dst = slices.Grow(dst, s2.MaxEncodedLen(len(src)))
		return dst[:len(dst)+len(s2.EncodeSnappy(dst[len(dst):cap(dst)], src))]
	}
	encoder := zstdEncoders.Get().(*zstd.Encoder)
	defer zstdEncoders.Put(encoder)
	return encoder.EncodeAll(src, dst)
}

// CanExpand reports whether the codec could make size bytes out of compressed.
func CanExpand(codec Codec, compressed, size int) bool {
	switch codec {
	case format.Snappy:
		return size <= 22*compressed // a copy of 64 bytes takes three
	case format.Zstd:
		return size <= 32<<10*compressed // a run of 128 KiB takes four
	default:
		return false
	}
}

var errSize = errors.New("it does not have the recorded size")

// Expand decompresses src, which must fill dst exactly. Capacity past len(dst)
// may be overwritten, and makes Zstd faster.
func Expand(dst, src []byte, codec Codec) error {
	var err error
	if codec == format.Snappy {
		err = expandSnappy(dst, src)
	} else {
		err = expandZstd(dst, src)
	}
	if err != nil {
		return fmt.Errorf("decompressing with %s: %w", codec, err)
	}
	return nil
}

func expandSnappy(dst, src []byte) error {
	if size, err := s2.DecodedLen(src); err != nil || size != len(dst) {
		return errSize
	}
	_, err := s2.Decode(dst, src)
	return err
}

func expandZstd(dst, src []byte) error {
	decoder := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(decoder)
	out, err := decoder.DecodeAll(src, dst[:0])
	if err != nil {
		return err
	}
	if len(out) != len(dst) {
		return errSize
	}
	if len(out) > 0 && &out[0] != &dst[0] {
		copy(dst, out)
	}
	return nil
}
