package delay_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"

	"example.com/strand/internal/delay"
	"example.com/strand/internal/segment"
)

const pageBytes = 8 << 10

// image is a closed index, and what it holds.
type image struct {
	open  delay.Opener
	path  string
	bytes []byte
	ops   []delay.Op
}

var imageMark = delay.Mark{Applied: 7}

// newImage has branches, free pages, messages in several parts, and a bucket that lies within its parent.
func newImage(t testing.TB) *image {
	disk, dir := newDisk(t)
	m := &image{open: delay.Bolt(disk), path: filepath.Join(dir, name)}
	m.ops = slices.Concat(scattered(1, 3900, 300, 20), scattered(1, 1, 2, 4000), scattered(2, 5, 2, 30))
	s := mustOpen(t, m.open)
	check(t, errors.Join(s.Apply(m.ops, imageMark), s.Close()))
	m.bytes = readFile(t, m.path)
	return m
}

func readFile(t testing.TB, path string) []byte {
	b, err := os.ReadFile(path)
	check(t, err)
	return b
}

func (m *image) write(t testing.TB, b []byte) { check(t, os.WriteFile(m.path, b, 0o600)) }

func (m *image) flipped(at int, bits byte) []byte {
	b := bytes.Clone(m.bytes)
	b[at%len(b)] ^= bits
	return b
}

// expectNoticed checks that damage either does no harm or is reported, and then writes to the store.
func (m *image) expectNoticed(t *testing.T, at int, bits byte) {
	m.write(t, m.flipped(at, bits))
	s, err := m.open(name)
	if err == nil {
		var whole bool
		if whole, err = (model{}).apply(m.ops).matches(s); err == nil && !s.Mark().Suspect && (!whole || s.Mark() != imageMark) {
			t.Errorf("byte %d ^ %#x went unnoticed", at, bits)
		}
		if err == nil {
			err = s.Apply(append(removals(m.ops[:150]), put(1, delay.Key{}, 9), delay.Op{Verb: delay.Clear, Channel: 1}), delay.Mark{})
		}
		check(t, s.Close())
	}
	if err != nil && !errors.Is(err, delay.ErrDamaged) {
		t.Errorf("byte %d ^ %#x: %v", at, bits, err)
	}
}

func FuzzFlippedBits(f *testing.F) {
	m, random := newImage(f), rand.New(rand.NewPCG(1, 2))
	for page := 0; page < len(m.bytes); page += pageBytes {
		f.Add(uint32(page+10), m.bytes[page+10]) // empties the page
		for _, at := range []int{8, 15, 24, 16 + random.IntN(64), random.IntN(pageBytes)} {
			f.Add(uint32(page+at), byte(1)<<random.IntN(8))
		}
	}
	f.Fuzz(func(t *testing.T, at uint32, bits byte) { m.expectNoticed(t, int(at), bits) })
}

func TestCutFileIsDamaged(t *testing.T) {
	m := newImage(t)
	for _, size := range []int{0, 100, pageBytes, 2 * pageBytes, len(m.bytes) / 2, len(m.bytes) - 1} {
		m.write(t, m.bytes)
		s := mustOpen(t, m.open)
		check(t, os.Truncate(m.path, int64(size)))
		_, scanErr := s.Scan(1, delay.Key{}, 1000, math.MaxInt)
		applyErr := s.Apply(m.ops, delay.Mark{})
		check(t, s.Close())
		_, openErr := m.open(name)
		for _, err := range []error{scanErr, applyErr, openErr} {
			if !errors.Is(err, delay.ErrDamaged) {
				t.Errorf("cut to %d bytes: %v", size, err)
			}
		}
	}
}

func TestPagesOverwrittenWhileOpenAreDamaged(t *testing.T) {
	m := newImage(t)
	s := mustOpen(t, m.open)
	m.write(t, slices.Concat(m.bytes[:2*pageBytes], make([]byte, len(m.bytes))))
	_, _, getErr := s.Get(1, 1)
	if applyErr := s.Apply(m.ops, delay.Mark{}); !errors.Is(getErr, delay.ErrDamaged) || !errors.Is(applyErr, delay.ErrDamaged) {
		t.Errorf("Get: %v; Apply: %v", getErr, applyErr)
	}
	check(t, s.Close())
}

func TestOneDamagedMessageHidesNoOther(t *testing.T) {
	m := newImage(t)
	for _, victim := range []int{0, 75, 150, 151, 225, 301} {
		op := m.ops[victim]
		inOrder := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(op.At)), uint64(op.Offset))
		head := binary.BigEndian.AppendUint64(inOrder[:8:8], uint64(op.Due))
		for part, at := range map[string]int{
			"record":          bytes.Index(m.bytes, head) + 40,
			"offset, up":      bytes.Index(m.bytes, head) - 20,
			"offset, down":    bytes.Index(m.bytes, head) - 14,
			"key in an order": bytes.Index(m.bytes, inOrder) + 2,
		} {
			m.write(t, m.flipped(at, 0x7f))
			s, want := mustOpen(t, m.open), model{}.apply(slices.Delete(slices.Clone(m.ops), victim, victim+1))
			if ok, err := want.matches(s); !ok || err != nil || !s.Mark().Suspect {
				t.Errorf("message %d, %s: others match: %v, error %v, mark %+v", victim, part, ok, err, s.Mark())
			}
			if _, ok, err := s.Get(1, op.Offset); err != nil || ok {
				t.Errorf("message %d, %s: Get = %v, %v", victim, part, ok, err)
			}
			check(t, errors.Join(s.Apply(nil, delay.Mark{Applied: 8}), s.Close()))
			if s = mustOpen(t, m.open); s.Mark() != (delay.Mark{Applied: 8, Suspect: true}) {
				t.Errorf("message %d, %s: reopened with %+v", victim, part, s.Mark())
			}
			check(t, s.Close())
		}
	}
}

func TestAnotherVersionIsRefusedAndLeftUnchanged(t *testing.T) {
	m := newImage(t)
	db, err := bbolt.Open(m.path, 0o600, nil)
	check(t, err)
	check(t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		value := binary.BigEndian.AppendUint32([]byte{0, 0, 0, 2}, segment.Checksum([]byte("format\x00\x00\x00\x02")))
		return tx.Bucket([]byte("strand")).Put([]byte("format"), value)
	}), db.Close()))
	before := readFile(t, m.path)
	if _, err := m.open(name); err == nil || errors.Is(err, delay.ErrDamaged) || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
	if !bytes.Equal(before, readFile(t, m.path)) {
		t.Error("the file changed")
	}
}

// limitFiles makes writes beyond a size fail, for the whole process, as they do on a full disk.
func limitFiles(t *testing.T, size uint64, during func()) {
	var was syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &was))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: was.Max}))
	defer func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &was)) }()
	during()
}

func TestFailedWritesCanBeRepeated(t *testing.T) {
	disk, dir := newDisk(t)
	open := delay.Bolt(disk)
	var err error
	limitFiles(t, pageBytes+100, func() { _, err = open(name) })
	if names, _ := disk.List("."); !errors.Is(err, syscall.EFBIG) || len(names) > 0 {
		t.Fatalf("got %v, and files %v", err, names)
	}
	check(t, os.WriteFile(filepath.Join(dir, name+".tmp"), []byte("torn"), 0o600))

	s, first, second := mustOpen(t, open), scattered(1, 0, 100, 256), scattered(1, 50, 1000, 300)
	check(t, s.Apply(first, delay.Mark{Applied: 1}))
	want := model{}.apply(first)
	for _, size := range []uint64{100_000, 200_000} {
		limitFiles(t, size, func() { err = s.Apply(second, delay.Mark{Applied: 2}) })
		if !errors.Is(err, syscall.EFBIG) {
			t.Fatalf("got %v", err)
		}
		want.expect(t, s, delay.Mark{Applied: 1})
	}
	check(t, errors.Join(s.Apply(second, delay.Mark{Applied: 2}), s.Close()))
	s = mustOpen(t, open)
	want.apply(second).expect(t, s, delay.Mark{Applied: 2})
	check(t, s.Close())
}

func TestScatteredRemovalsStayRemovedAndFreeTheirSpace(t *testing.T) {
	disk, _ := newDisk(t)
	s, want := mustOpen(t, delay.Bolt(disk)), model{}
	defer s.Close()
	const held, perRound = 1500, 300
	ops := scattered(1, 0, held, 500)
	var sizes []int64
	for round := range 20 {
		check(t, s.Apply(ops, delay.Mark{}))
		want.apply(ops)
		for _, op := range ops {
			m, ok, err := s.Get(1, op.Offset)
			if wanted, has := want[1][op.Offset]; err != nil || ok != has || !same(m, wanted) {
				t.Fatalf("Get(%d) = %v, %v", op.Offset, ok, err)
			}
		}
		size, err := disk.Size(name)
		check(t, err)
		sizes = append(sizes, size)

		ops = scattered(1, held+round*perRound, perRound, 500)
		for i := range ops {
			ops[i].Round = delay.Round(round / 5)
		}
		due := want.scan(1, delay.Key{}, perRound, math.MaxInt)
		for _, m := range due {
			ops = append(ops, delay.Op{Verb: delay.Remove, Channel: 1, Message: m})
		}
		ops = append(ops, delay.Op{Verb: delay.Put, Channel: 1, Message: due[perRound-1]})
	}
	want.expect(t, s, delay.Mark{})
	if last := sizes[len(sizes)-1]; last > 3*sizes[0] {
		t.Errorf("the file grew from %d bytes to %d", sizes[0], last)
	}
}

func TestFileShrinksOnceMostlyEmpty(t *testing.T) {
	disk, _ := newDisk(t)
	open, kept := delay.Bolt(disk), scattered(1, 0, 5, 256)
	s := mustOpen(t, open)
	check(t, s.Apply(append(scattered(2, 0, 6, 1<<20), kept...), delay.Mark{}))
	check(t, s.Apply([]delay.Op{{Verb: delay.Clear, Channel: 2}}, delay.Mark{}))
	check(t, errors.Join(s.Apply(removals(kept[:1]), imageMark), s.Close()))
	if size, err := disk.Size(name); size > 100<<10 || err != nil {
		t.Errorf("%d bytes, error %v", size, err)
	}
	s = mustOpen(t, open)
	model{}.apply(kept[1:]).expect(t, s, imageMark)
	check(t, s.Close())
}
