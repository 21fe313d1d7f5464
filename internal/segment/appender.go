package segment

import (
	"errors"

	"example.com/strand/internal/vfs"
)

// A direct write and sync is much quicker over blocks that have been written
// before, as it changes no metadata. For groups under this size, that is worth
// writing zeros ahead.
const smallGroupBytes = 64 << 10

// appender is the active segment's file while it is open for writing.
type appender struct {
	file    vfs.File
	marker  marker
	block   int64  // writes start and end on multiples of this
	end     int64  // of the last entry
	tail    []byte // from the last multiple of block up to end
	size    int64  // of the file, which is zeros from end on
	nextPad int64
	header  [headerBytes]byte // here, since on the stack it would escape
}

func openAppender(fsys vfs.FS, name string, m marker, end int64, direct bool) (*appender, error) {
	a := &appender{marker: m, block: 1, end: end, size: end}
	mode := vfs.Write
	if direct {
		mode, a.block = vfs.Direct, vfs.BlockBytes
		a.tail = make([]byte, end%a.block, a.block)
		f, err := fsys.Open(name, vfs.Read)
		if err != nil {
			return nil, err
		}
		_, err = f.ReadAt(a.tail, end-end%a.block)
		if err = errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
	}
	var err error
	a.file, err = fsys.Open(name, mode)
	return a, err
}

// padding returns how many zeros to write after a group of size bytes. It starts
// from nothing, so that a quiet log takes no space ahead.
func (a *appender) padding(size int64) (pad int64) {
	if a.block == 1 || size >= smallGroupBytes {
		a.nextPad = 0
	} else if a.end+size > a.size {
		pad, a.nextPad = a.nextPad, min(max(2*a.nextPad, a.block), maxWriteBytes)
	}
	return pad
}

// write adds entries, which take size bytes, and up to pad zeros. After an error
// the appender is as it was, but the file must be cut.
func (a *appender) write(entries []Entry, size, pad int64) error {
	held := int64(len(a.tail))
	lent := takeBuffer(held + size + pad)
	defer lent.giveBack()
	buf := lent.bytes
	at, n := a.end-held, copy(buf, a.tail)
	for i := range entries {
		e := &entries[i]
		e.At = FilePos(at + int64(n))
		encodeHeader(&a.header, a.marker, e)
		for _, part := range [...][]byte{a.header[:], e.Payload} {
			for len(part) > 0 {
				if n == len(buf) {
					if _, err := a.file.WriteAt(buf, at); err != nil {
						return err
					}
					at, n = at+int64(n), 0
				}
				copied := copy(buf[n:], part)
				n, part = n+copied, part[copied:]
			}
		}
	}
	used := int64(n)
	padded := min((used+pad+a.block-1)/a.block*a.block, int64(len(buf)))
	clear(buf[used:padded])
	if _, err := a.file.WriteAt(buf[:padded], at); err != nil {
		return err
	}
	a.tail = append(a.tail[:0], buf[used-used%a.block:used]...)
	a.end, a.size = at+used, max(a.size, at+padded)
	return nil
}

// cut ends the file at end, durably: entries left beyond it could otherwise
// come back after a power cut, in the midst of newer ones.
func cut(f vfs.File, end int64) error {
	if err := f.Truncate(end); err != nil {
		return err
	}
	return f.Sync()
}
