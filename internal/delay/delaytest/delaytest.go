// Package delaytest is a delay.Store for tests, on any vfs.FS, so that its power can be cut.
// It is deterministic, starts no goroutines, and holds all of its messages in memory.
package delaytest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

// A file is a header, and then a line of JSON for each change. The header is written
// once the lines are durable, so a torn write is never taken for damage.
//
//	0  size of the lines    4  their CRC
const headerBytes = 8

type change struct {
	Ops  []delay.Op
	Mark delay.Mark
}

type store struct {
	file  vfs.File
	lines []byte // belongs to Apply

	mu       sync.Mutex
	mark     delay.Mark
	channels map[catalog.ChannelID]*channel
	closed   bool
}

type channel struct {
	order    []delay.Key
	messages map[message.Offset]delay.Message
}

// Opener returns an Opener of stores in fsys.
func Opener(fsys vfs.FS) delay.Opener {
	return func(name string) (delay.Store, error) {
		size, err := fsys.Size(name)
		if errors.Is(err, fs.ErrNotExist) {
			size, err = headerBytes, create(fsys, name)
		}
		if err != nil {
			return nil, err
		}
		f, err := fsys.Open(name, vfs.Write)
		if err != nil {
			return nil, err
		}
		s := &store{file: f, channels: map[catalog.ChannelID]*channel{}}
		if err = s.load(size); err == nil {
			// A process that was killed may have left either unsynced.
			err = errors.Join(s.commit(), fsys.SyncDir(path.Dir(name)))
		}
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open %s: %w", name, err), f.Close())
		}
		return s, nil
	}
}

func create(fsys vfs.FS, name string) error {
	f, err := fsys.Open(name+".tmp", vfs.Create)
	if err != nil {
		return err
	}
	if err := errors.Join(write(f, header(nil), 0), f.Close()); err != nil {
		return err
	}
	return fsys.Rename(name+".tmp", name)
}

func header(lines []byte) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(len(lines)))
	return binary.BigEndian.AppendUint32(b, ^segment.Checksum(lines)) // inverted, so that zeros are damage
}

func write(f vfs.File, b []byte, at int) error {
	if _, err := f.WriteAt(b, int64(at)); err != nil {
		return err
	}
	return f.Sync()
}

func (s *store) commit() error { return write(s.file, header(s.lines), 0) }

func (s *store) load(size int64) error {
	b := make([]byte, max(size, headerBytes))
	if _, err := s.file.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	s.lines = b[headerBytes:min(len(b), headerBytes+int(binary.BigEndian.Uint32(b)))]
	if !bytes.HasPrefix(b, header(s.lines)) {
		return delay.ErrDamaged
	}
	for line := range bytes.Lines(s.lines) {
		var c change
		if err := json.Unmarshal(line, &c); err != nil {
			return err
		}
		s.apply(c)
	}
	return nil
}

func (s *store) Apply(ops []delay.Op, mark delay.Mark) error {
	c := change{ops, mark}
	line, err := json.Marshal(c)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	if err := write(s.file, line, headerBytes+len(s.lines)); err != nil {
		return err
	}
	// The line stays even if the commit fails, as the header may yet reach the disk.
	s.lines = append(s.lines, line...)
	err = s.commit()
	if err != nil {
		c.Mark = s.Mark()
	}
	s.apply(c)
	return err
}

func (s *store) apply(c change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mark = c.Mark
	for _, op := range c.Ops {
		ch := s.channel(op.Channel)
		if old, ok := ch.messages[op.Offset]; ok {
			i := ch.search(old.Key)
			ch.order = slices.Delete(ch.order, i, i+1)
			delete(ch.messages, op.Offset)
		}
		if op.Verb == delay.Put {
			ch.order = slices.Insert(ch.order, ch.search(op.Key), op.Key)
			ch.messages[op.Offset] = clone(op.Message)
		}
		s.channels[op.Channel] = ch
		if op.Verb == delay.Clear || len(ch.order) == 0 {
			delete(s.channels, op.Channel)
		}
	}
}

func (s *store) channel(id catalog.ChannelID) *channel {
	if ch, ok := s.channels[id]; ok {
		return ch
	}
	return &channel{messages: map[message.Offset]delay.Message{}}
}

func (c *channel) search(k delay.Key) int {
	i, _ := slices.BinarySearchFunc(c.order, k, delay.Key.Compare)
	return i
}

func clone(m delay.Message) delay.Message {
	m.Record = bytes.Clone(m.Record)
	return m
}

func (s *store) Mark() delay.Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mark
}

func (s *store) whileOpen(use func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fs.ErrClosed
	}
	use()
	return nil
}

func (s *store) Scan(id catalog.ChannelID, from delay.Key, limit, maxBytes int) (found []delay.Message, err error) {
	err = s.whileOpen(func() {
		ch := s.channel(id)
		for i := ch.search(from); i < len(ch.order) && len(found) < limit; i++ {
			m := ch.messages[ch.order[i].Offset]
			found = append(found, clone(m))
			if maxBytes -= len(m.Record); maxBytes <= 0 {
				break
			}
		}
	})
	return found, err
}

func (s *store) Get(id catalog.ChannelID, offset message.Offset) (m delay.Message, ok bool, err error) {
	err = s.whileOpen(func() { m, ok = s.channel(id).messages[offset] })
	return clone(m), ok, err
}

func (s *store) Channels() (ids []catalog.ChannelID, err error) {
	err = s.whileOpen(func() { ids = slices.Sorted(maps.Keys(s.channels)) })
	return ids, err
}

func (s *store) Close() error {
	if err := s.whileOpen(func() { s.closed = true }); err != nil {
		return err
	}
	return s.file.Close()
}
