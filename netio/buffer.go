package netio

import (
	"math/bits"
	"sync"
)

// Buffers of 4 KiB to 4 MiB are pooled by powers of two. Larger ones are rare
// enough to leave to the garbage collector.
const (
	minBufferShift = 12
	maxBufferShift = 22
	minBuffer      = 1 << minBufferShift
	maxBuffer      = 1 << maxBufferShift
)

var buffers [maxBufferShift - minBufferShift + 1]sync.Pool

func bufferClass(size int) int {
	return bits.Len(uint(max(size, minBuffer)-1)) - minBufferShift
}

// getBuffer returns a buffer of at least size bytes, with undefined contents.
func getBuffer(size int) *[]byte {
	if size <= maxBuffer {
		class := bufferClass(size)
		if b, ok := buffers[class].Get().(*[]byte); ok {
			return b
		}
		size = minBuffer << class
	}
	b := make([]byte, size)
	return &b
}

func putBuffer(b *[]byte) {
	if len(*b) <= maxBuffer {
		buffers[bufferClass(len(*b))].Put(b)
	}
}
