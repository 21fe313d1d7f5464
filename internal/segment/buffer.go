package segment

import (
	"math/bits"
	"sync"

	"example.com/strand/internal/vfs"
)

const (
	bufferSizes   = 9 // each twice the last
	maxWriteBytes = vfs.BlockBytes << (bufferSizes - 1)
	quickBuffers  = 2 // they fill one huge page
)

// buffer is aligned memory for one write. All logs share the buffers, and hold
// one only while they write.
type buffer struct {
	bytes []byte
	pool  *sync.Pool // nil for a quick one
}

// quick holds the few buffers in contiguous memory. pools serve when those are in use.
var (
	quick struct {
		sync.Mutex
		made bool
		free []*buffer
	}
	pools [bufferSizes]sync.Pool
)

// takeBuffer returns a buffer that fits size, up to maxWriteBytes.
func takeBuffer(size int64) *buffer {
	class := bits.Len(uint(min(size, maxWriteBytes)-1) / vfs.BlockBytes)
	if class > 0 {
		if b := takeQuick(); b != nil {
			return b
		}
	}
	if b, ok := pools[class].Get().(*buffer); ok {
		return b
	}
	return &buffer{vfs.AlignedBuffer(vfs.BlockBytes << class), &pools[class]}
}

func takeQuick() *buffer {
	quick.Lock()
	defer quick.Unlock()
	if !quick.made {
		quick.made = true
		for memory := vfs.ContiguousBuffer(quickBuffers * maxWriteBytes); len(memory) > 0; memory = memory[maxWriteBytes:] {
			quick.free = append(quick.free, &buffer{bytes: memory[:maxWriteBytes]})
		}
	}
	last := len(quick.free) - 1
	if last < 0 {
		return nil
	}
	b := quick.free[last]
	quick.free = quick.free[:last]
	return b
}

func (b *buffer) giveBack() {
	if b.pool != nil {
		b.pool.Put(b)
		return
	}
	quick.Lock()
	defer quick.Unlock()
	quick.free = append(quick.free, b)
}
