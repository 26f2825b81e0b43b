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

	"github.com/cowseg/cowseg/segment/internal/zstdenc"
)

// Codec is format.Snappy, format.Zstd or format.Uncompressed.
type Codec = format.CompressionCodec

// Nothing that is pooled may hold a channel: one that was made inside a
// testing/synctest bubble crashes the next test to use it. So the encoders are used
// as streams, which with a concurrency of one need neither channel nor goroutine, and
// the decoder is made before any test begins.
var (
	zstdEncoders = sync.Pool{New: func() any {
		return &zstdEncoder{stream: must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithAllLitEntropyCompression(true), zstd.WithWindowSize(1<<20)))}
	}}
	zstdDecoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true)))
)

// zstdPageEncoders take the pages of the usual sizes, and zstdEncoders all others.
var zstdPageEncoders = sync.Pool{New: func() any { return new(zstdenc.Encoder) }}

type zstdEncoder struct {
	stream *zstd.Encoder
	out    []byte
}

func (e *zstdEncoder) Write(p []byte) (int, error) {
	e.out = append(e.out, p...)
	return len(p), nil
}

func (e *zstdEncoder) append(dst, src []byte) []byte {
	e.out = dst
	e.stream.ResetContentSize(e, int64(len(src)))
	must(e.stream.Write(src))
	err := e.stream.Close()
	dst = e.out
	e.out = nil
	return must(dst, err)
}

// must is for calls that fail only on invalid options, or if their output does.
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
	if len(src) >= zstdenc.MinSize && len(src) <= zstdenc.MaxSize {
		encoder := zstdPageEncoders.Get().(*zstdenc.Encoder)
		defer zstdPageEncoders.Put(encoder)
		return encoder.Append(dst, src)
	}
	encoder := zstdEncoders.Get().(*zstdEncoder)
	defer zstdEncoders.Put(encoder)
	return encoder.append(dst, src)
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

// An Expander decompresses in steps, for a reader that may need only the front of the output.
// The zero value has nothing left to do.
type Expander struct {
	codec   Codec
	stream  snappyDecoder // other decoders use only its dst and src
	pending bool
}

// NewExpander returns an Expander of src, which must fill dst exactly. It borrows both. Capacity
// past len(dst) may be overwritten, and makes Zstd faster.
func NewExpander(dst, src []byte, codec Codec) Expander {
	return Expander{codec: codec, stream: snappyDecoder{dst: dst, src: src}, pending: true}
}

// ExpandTo makes at least the first n bytes of the output ready, or all if there are fewer. Only
// Snappy on amd64 stops early. The end of the stream is checked once the output is whole.
func (e *Expander) ExpandTo(n int) error {
	if !e.pending {
		return nil
	}
	var err error
	inSteps := e.codec == format.Snappy && haveSnappyKernel
	switch s := &e.stream; {
	case inSteps:
		err = s.expandTo(min(n, len(s.dst)))
	case e.codec == format.Snappy:
		err = expandSnappy(s.dst, s.src)
	default:
		err = expandZstd(s.dst, s.src)
	}
	if err != nil {
		return fmt.Errorf("decompressing with %s: %w", e.codec, err)
	}
	e.pending = inSteps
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
	out, err := zstdDecoder.DecodeAll(src, dst[:0])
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
