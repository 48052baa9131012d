package index

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// The file is the header (a magic number and a version) and then the entries:
// offset (8), position (4), timestamp (8), checksum (4), all big-endian.
const (
	header    = "WIDX\x00\x00\x00\x01"
	entrySize = 24
	atSum     = 20
)

var be = binary.BigEndian

func fileSize(entries int) int64 { return int64(len(header)) + int64(entries)*entrySize }

// checksum mixes in the entry's number, so that one in the wrong place fails.
func checksum(fields []byte, i int) uint32 { return uint32(xxhash.Sum64(fields)) + uint32(i) }

func appendEntry(dst []byte, e Entry, i int) []byte {
	dst = be.AppendUint64(dst, uint64(e.Offset))
	dst = be.AppendUint32(dst, uint32(e.Position))
	dst = be.AppendUint64(dst, uint64(e.MaxTimestamp))
	return be.AppendUint32(dst, checksum(dst[len(dst)-atSum:], i))
}

func decodeEntry(b []byte, i int) (Entry, bool) {
	e := Entry{int64(be.Uint64(b)), int64(be.Uint32(b[8:])), int64(be.Uint64(b[12:]))}
	return e, be.Uint32(b[atSum:]) == checksum(b[:atSum], i)
}
