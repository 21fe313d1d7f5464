package wire

import (
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"
)

// Compress wraps both directions of a connection in the compression that f
// agreed on, if any. Each Write reaches w whole before it returns.
func (f *Features) Compress(r io.Reader, w io.Writer) (io.Reader, io.Writer, error) {
	switch {
	case f.Snappy:
		const snappyBlockBytes = 64 << 10
		return s2.NewReader(r, s2.ReaderMaxBlockSize(snappyBlockBytes)),
			flushing{s2.NewWriter(w, s2.WriterSnappyCompat(), s2.WriterConcurrency(1))}, nil
	case f.Deflate:
		fw, err := flate.NewWriter(w, f.DeflateLevel)
		return flate.NewReader(r), flushing{fw}, err
	}
	return r, w, nil
}

type flushing struct {
	w interface {
		io.Writer
		Flush() error
	}
}

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, f.w.Flush()
}
