package partition

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

const (
	shelfName = "delayed.db"
	// flushBytes of changes are written together, unless they are needed sooner.
	flushBytes = 1 << 20
	opBytes    = 96 // of memory, beside its record
)

// shelf is a replica's delayed index. It follows the committed log at a distance,
// and the log is kept until it has caught up. It is safe for concurrent use.
type shelf struct {
	fs   vfs.FS
	name string
	open delay.Opener // nil if nothing is ever shelved

	// writeMu is held across changes to the file, and taken before mu.
	writeMu sync.Mutex

	mu      sync.Mutex
	store   delay.Store // nil while there is no file
	backlog []delay.Op
	bytes   int
	stored  delay.Mark // what the file is known to have
	wanted  delay.Mark // and will have, with the backlog
	ruined  bool       // the file cannot be used again
	closed  bool
}

func newShelf(storage Storage) *shelf {
	return &shelf{fs: storage.FS, name: path.Join(storage.Dir, shelfName), open: storage.OpenDelays}
}

// load opens the file, if there is one. One that is damaged is set aside.
func (s *shelf) load() error {
	if _, err := s.fs.Size(s.name); errors.Is(err, fs.ErrNotExist) || s.open == nil {
		return nil
	}
	store, err := s.open(s.name)
	if errors.Is(err, delay.ErrDamaged) {
		return s.setAside()
	}
	if err == nil {
		s.store, s.stored, s.wanted = store, store.Mark(), store.Mark()
	}
	return err
}

func (s *shelf) setAside() error { return s.fs.Rename(s.name, s.name+".damaged") }

// add takes what the entry at index does, or with an index of zero what no entry does.
func (s *shelf) add(index segment.Index, ops []delay.Op) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store == nil && len(s.backlog) == 0 && index > 0 {
		s.stored.Applied = index - 1
	}
	s.backlog, s.bytes, s.wanted.Applied = append(s.backlog, ops...), s.bytes+bytesOf(ops), max(s.wanted.Applied, index)
}

func bytesOf(ops []delay.Op) (n int) {
	for i := range ops {
		n += opBytes + len(ops[i].Record)
	}
	return n
}

// remark has the next flush set another mark.
func (s *shelf) remark(m delay.Mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = m
}

// doubt has the file checked against the cursors when it is next opened.
func (s *shelf) doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted.Suspect = true
}

// keepUp has the file's mark move on to the active segment, so that retention need not wait for it.
func (s *shelf) keepUp(committed segment.Index, log segment.Extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store != nil && s.wanted.Applied+1 < log.ActiveFirst {
		s.wanted.Applied = max(s.wanted.Applied, min(committed, log.ActiveFirst-1))
	}
}

// waiting returns the size of the backlog.
func (s *shelf) waiting() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes
}

// unwritten returns the offsets of a channel's messages that the backlog puts.
func (s *shelf) unwritten(id catalog.ChannelID) (offsets []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.backlog {
		if op := &s.backlog[i]; op.Verb == delay.Put && op.Channel == id {
			offsets = append(offsets, uint64(op.Offset))
		}
	}
	return offsets
}

// status reports whether there is a file, and whether a flush has anything to do.
func (s *shelf) status() (exists, behind bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store != nil, s.behind()
}

func (s *shelf) behind() bool { return len(s.backlog) > 0 || s.store != nil && s.stored != s.wanted }

// needs returns the first entry that the log must keep, or zero.
func (s *shelf) needs() segment.Index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store == nil && len(s.backlog) == 0 {
		return 0
	}
	return s.stored.Applied + 1
}

// flush writes the backlog. After an error it is kept.
func (s *shelf) flush() (err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.mu.Lock()
	store, ops, mark, due := s.store, s.backlog, s.wanted, s.behind() && !s.closed
	s.mu.Unlock()
	if !due {
		return nil
	}
	if store == nil {
		if s.open == nil {
			return errors.New("this node keeps no delayed index")
		}
		if store, err = s.open(s.name); err != nil {
			return err
		}
	}
	err = store.Apply(ops, mark)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store = store; err != nil {
		return s.check(err)
	}
	if s.stored.Suspect && store.Mark().Suspect { // damage that is no news
		mark.Suspect, s.wanted.Suspect = true, true
	}
	s.backlog, s.bytes, s.stored = slices.Clone(s.backlog[len(ops):]), s.bytes-bytesOf(ops), mark
	return nil
}

// check notes the damage that err, or a read that succeeded, has shown. mu is held.
func (s *shelf) check(err error) error {
	if errors.Is(err, delay.ErrDamaged) {
		s.ruined = true
	} else if err == nil && s.store != nil && s.store.Mark().Suspect && !s.stored.Suspect && !s.wanted.Suspect {
		s.wanted.Suspect, err = true, delay.ErrDamaged
	}
	return err
}

// read calls f if there is a file.
func (s *shelf) read(f func(delay.Store) error) error {
	s.mu.Lock()
	store, closed := s.store, s.closed
	s.mu.Unlock()
	if closed {
		return ErrClosed
	} else if store == nil {
		return nil
	}
	err := f(store)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store != store {
		return nil // it was discarded, so what it had is void
	}
	return s.check(err)
}

func (s *shelf) scan(id catalog.ChannelID, from delay.Key, limit, maxBytes int) (found []delay.Message, err error) {
	err = s.read(func(store delay.Store) (err error) {
		found, err = store.Scan(id, from, limit, maxBytes)
		return err
	})
	return found, err
}

func (s *shelf) get(id catalog.ChannelID, o message.Offset) (m delay.Message, ok bool, err error) {
	err = s.read(func(store delay.Store) (err error) {
		m, ok, err = store.Get(id, o)
		return err
	})
	return m, ok, err
}

func (s *shelf) channels() (ids []catalog.ChannelID, err error) {
	err = s.read(func(store delay.Store) (err error) {
		ids, err = store.Channels()
		return err
	})
	return ids, err
}

// after returns the key from which a scan goes on.
func after(k delay.Key) delay.Key {
	k.Offset++
	return k
}

// discard deletes the file of a replica that has nothing shelved, if nothing has come since an entry. That must be
// one that recovery takes for committed, or it would miss the messages that later entries remove.
func (s *shelf) discard(empty segment.Index) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.mu.Lock()
	store := s.store
	if store == nil || s.closed || s.wanted.Applied > empty {
		s.mu.Unlock()
		return
	}
	s.store, s.backlog, s.bytes, s.stored, s.wanted, s.ruined = nil, nil, 0, delay.Mark{}, delay.Mark{}, false
	s.mu.Unlock()
	_, _ = store.Close(), s.fs.Remove(s.name) // if it stays, all in it is void
}

// close need not flush, since the log has whatever the file lacks.
func (s *shelf) close() error {
	_ = s.flush()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.mu.Lock()
	store, ruined := s.store, s.ruined
	s.store, s.closed = nil, true
	s.mu.Unlock()
	if store == nil {
		return nil
	}
	if err := store.Close(); !ruined {
		return err
	}
	return s.setAside()
}
