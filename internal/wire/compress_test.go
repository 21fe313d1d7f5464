package wire

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/golang/snappy"
)

type flusher interface {
	io.Writer
	Flush() error
}

// peer is the compression that stock clients use.
type peer struct {
	features Features
	reader   func(io.Reader) io.Reader
	writer   func(io.Writer) flusher
}

func deflatePeer(level int) peer {
	return peer{
		Features{Deflate: true, DeflateLevel: level},
		func(r io.Reader) io.Reader { return flate.NewReader(r) },
		func(w io.Writer) flusher { fw, _ := flate.NewWriter(w, level); return fw },
	}
}

var peers = map[string]peer{
	"snappy": {
		Features{Snappy: true},
		func(r io.Reader) io.Reader { return snappy.NewReader(r) },
		func(w io.Writer) flusher { return snappy.NewBufferedWriter(w) },
	},
	"deflate=1": deflatePeer(1),
	"deflate=6": deflatePeer(6),
	"deflate=9": deflatePeer(9),
}

// link is a connection on which reading too far, which would block, is recorded.
type link struct {
	sent    bytes.Buffer
	blocked bool
}

func (l *link) Write(p []byte) (int, error) { return l.sent.Write(p) }

func (l *link) Read(p []byte) (int, error) {
	l.blocked = l.blocked || l.sent.Len() == 0
	return l.sent.Read(p)
}

func payloads() [][]byte {
	random := rand.NewChaCha8([32]byte{})
	var all [][]byte
	for _, size := range []int{1, 2, 100, 4096, 32 << 10, 64<<10 - 1, 64 << 10, 64<<10 + 1, 200_000, 3} {
		noise := make([]byte, size)
		_, _ = random.Read(noise)
		all = append(all, noise, []byte(strings.Repeat("order paid ", size/11+1))[:size])
	}
	return all
}

// exchange requires each write to be readable with nothing more sent.
func exchange(t *testing.T, l *link, w io.Writer, r io.Reader) {
	for i, want := range payloads() {
		if n, err := w.Write(want); err != nil || n != len(want) {
			t.Fatalf("write %d: %d, %v", i, n, err)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(r, got); err != nil || l.blocked || !bytes.Equal(got, want) {
			t.Fatalf("read %d, of %d bytes: blocked %v, %v", i, len(want), l.blocked, err)
		}
	}
}

func compress(t *testing.T, f Features, r io.Reader, w io.Writer) (io.Reader, io.Writer) {
	r, w, err := f.Compress(r, w)
	if err != nil {
		t.Fatal(err)
	}
	return r, w
}

func TestCompress(t *testing.T) {
	for name, p := range peers {
		t.Run(name+"/to peer", func(t *testing.T) {
			l := new(link)
			_, w := compress(t, p.features, l, l)
			exchange(t, l, w, p.reader(l))
		})
		t.Run(name+"/from peer", func(t *testing.T) {
			l := new(link)
			r, _ := compress(t, p.features, l, l)
			exchange(t, l, flushing{p.writer(l)}, r)
		})
		t.Run(name+"/to itself", func(t *testing.T) {
			l := new(link)
			r, w := compress(t, p.features, l, l)
			exchange(t, l, w, r)
		})
		t.Run(name+"/broken connection", func(t *testing.T) {
			_, closed := io.Pipe()
			closed.Close()
			r, w := compress(t, p.features, strings.NewReader(strings.Repeat("\xff", 100)), closed)
			if _, err := w.Write([]byte(OK)); !errors.Is(err, io.ErrClosedPipe) {
				t.Errorf("write: %v", err)
			}
			if data, err := io.ReadAll(r); err == nil {
				t.Errorf("read %q from garbage", data)
			}
		})
	}
}

func TestCompressNone(t *testing.T) {
	l := new(link)
	if r, w := compress(t, Features{}, l, l); r != l || w != l {
		t.Fatal("the connection was wrapped")
	}
}

func TestCompressBadLevel(t *testing.T) {
	if _, _, err := (&Features{Deflate: true, DeflateLevel: 10}).Compress(new(link), new(link)); err == nil {
		t.Fatal("level 10 was accepted")
	}
}
