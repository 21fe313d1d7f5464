package trace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
)

// appender is a file that grows by whole writes.
type appender struct {
	file *os.File
	size int64
}

func (a *appender) create(path, head string) (err error) {
	if a.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	return a.append([]byte(head))
}

func (a *appender) append(b []byte) error {
	if _, err := a.file.WriteAt(b, a.size); err != nil {
		return errors.Join(err, a.file.Truncate(a.size))
	}
	a.size += int64(len(b))
	return nil
}

// openFile is the log file being written, with its index.
type openFile struct {
	lines, index appender
	seed         uint32
	indexed      int64  // where the open block starts
	events       uint64 // written so far
}

// createFile makes a file and its index, or neither.
func createFile(dir string, n fileNumber) (*openFile, error) {
	head := fmt.Sprintf("%s\"file\":%q}\n", linesHead, rand.Text())
	f := &openFile{seed: crc32.Checksum([]byte(head), castagnoli), indexed: int64(len(head))}
	err := f.lines.create(n.path(dir, linesSuffix), head)
	if err == nil {
		err = f.index.create(n.path(dir, indexSuffix), indexHead)
	}
	if err != nil {
		_ = f.close() // one of the two may never have opened
		return nil, errors.Join(err, removeFile(dir, n))
	}
	return f, nil
}

// intact reports whether the file is still in its folder, as it was written.
func (f *openFile) intact() bool {
	info, err := os.Stat(f.lines.file.Name())
	return err == nil && info.Size() == f.lines.size
}

// endBlock indexes, as b, the lines written since the last block.
func (f *openFile) endBlock(b *block) error {
	of := extent{f.indexed, f.lines.size}
	if of.start == of.end {
		return nil
	}
	f.indexed = of.end
	var record [recordBytes]byte
	b.encode(&record, of, f.seed)
	return f.index.append(record[:])
}

func (f *openFile) close() error { return errors.Join(f.lines.file.Close(), f.index.file.Close()) }
