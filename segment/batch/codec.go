package batch

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// Codec is a compression codec, numbered as in a batch's attributes.
type Codec int8

// The codecs that Kafka defines.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{"none", "gzip", "snappy", "lz4", "zstd"}

// String is the name that Kafka's compression.type uses.
func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec(%d)", int8(c))
	}
	return codecNames[c]
}

// ParseCodec is the inverse of [Codec.String].
func ParseCodec(name string) (Codec, error) {
	i := slices.Index(codecNames, name)
	if i < 0 {
		return None, fmt.Errorf("%w %q: use none, gzip, snappy, lz4 or zstd", ErrUnknownCodec, name)
	}
	return Codec(i), nil
}

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	})
)

// encode appends body, compressed, to dst.
func encode(dst []byte, c Codec, body []byte) ([]byte, error) {
	switch c {
	case None:
		return append(dst, body...), nil
	case Gzip:
		out := bytes.NewBuffer(dst)
		w := gzipWriters.Get().(*gzip.Writer)
		defer gzipWriters.Put(w)
		w.Reset(out)
		if _, err := w.Write(body); err != nil {
			return nil, err
		}
		err := w.Close()
		return out.Bytes(), err
	case Snappy:
		return append(dst, snappy.Encode(nil, body)...), nil
	case LZ4:
		return encodeLZ4(dst, body)
	case Zstd:
		w, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return w.EncodeAll(body, dst), nil
	}
	return nil, fmt.Errorf("%w: number %d", ErrUnknownCodec, c)
}
