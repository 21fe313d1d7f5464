package delay

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"

	"go.etcd.io/bbolt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/vfs"
)

const (
	// Only largeWrites transactions of over smallOps run at once on a disk, so that
	// their memory does not grow with the number of partitions.
	largeWrites = 2
	smallOps    = 64

	// A file of over minShrinkBytes is rewritten once it is shrinkRatio times the size of
	// its contents, if they are within maxCopyBytes: Apply waits for the copy.
	minShrinkBytes = 4 << 20
	shrinkRatio    = 8
	maxCopyBytes   = 16 << 20
)

// Bolt returns an Opener of bbolt files on disk. A store also uses its name with ".tmp"
// added, and must be closed before its file is renamed or removed.
//
// A damaged message is passed over, and makes the mark suspect from then on. Other damage
// is ErrDamaged. An Apply that fails for want of space can be repeated.
func Bolt(disk *vfs.Disk) Opener {
	turns := make(chan struct{}, largeWrites)
	return func(name string) (Store, error) {
		s := &boltStore{disk: disk, name: name, turns: turns}
		if err := s.open(); err != nil {
			return nil, s.named(err)
		}
		return s, nil
	}
}

type boltStore struct {
	disk  *vfs.Disk
	name  string
	turns chan struct{}

	writing sync.Mutex // held by Apply and Close, which alone change file
	failure error      // after which no write is safe

	reading sync.RWMutex
	file    *file // nil once closed

	mu      sync.Mutex
	mark    Mark
	damaged bool
}

func (s *boltStore) named(err error) error {
	if err != nil {
		return fmt.Errorf("delayed index %s: %w", s.name, err)
	}
	return nil
}

func (s *boltStore) open() error {
	_, err := s.disk.Size(s.name)
	if errors.Is(err, fs.ErrNotExist) {
		s.file, err = createFile(s.disk, s.name, func(db *bbolt.DB) error { return db.Update(initialize) })
	} else if err == nil {
		s.file, s.damaged, err = openFile(s.disk, s.name)
	}
	if err != nil {
		return err
	}
	err = s.file.view(func(tx *bbolt.Tx) (err error) {
		if s.mark, err = readMark(tx); err == nil {
			_, err = listChannels(tx)
		}
		return err
	})
	if err == nil {
		_ = s.disk.Remove(s.name + tempExt) // harmless if it stays
		// A process that was killed may have left a commit or a rename unsynced.
		err = errors.Join(s.file.db.Sync(), s.disk.SyncDir(path.Dir(s.name)))
	}
	if err != nil {
		return errors.Join(err, s.file.close())
	}
	return nil
}

func (s *boltStore) Mark() Mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Mark{s.mark.Applied, s.mark.Suspect || s.damaged}
}

// noteDamage reports whether any has been found, now or before.
func (s *boltStore) noteDamage(found bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged = s.damaged || found
	return s.damaged
}

func (s *boltStore) Apply(ops []Op, mark Mark) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	for done := false; !done; done = len(ops) == 0 {
		n, err := s.applySome(ops, mark)
		if err != nil {
			return s.named(err)
		}
		ops = ops[n:]
	}
	s.mu.Lock()
	s.mark = mark
	s.mu.Unlock()
	return s.named(s.shrink())
}

// applySome does as many ops as fit in one transaction, and sets the mark if that is all.
func (s *boltStore) applySome(ops []Op, mark Mark) (n int, err error) {
	if s.failure != nil {
		return 0, s.failure
	}
	if len(ops) > smallOps {
		s.turns <- struct{}{}
		defer func() { <-s.turns }()
	}
	err = s.file.update(func(tx *bbolt.Tx) (err error) {
		w := writer{reader: reader{tx: tx}}
		n, err = w.apply(ops)
		mark.Suspect = s.noteDamage(w.damaged) || mark.Suspect
		if err != nil || n < len(ops) {
			return err
		}
		return putMeta(tx, markKey, mark.encode())
	})
	if errors.Is(err, ErrDamaged) || errors.Is(err, errUnsynced) {
		s.failure = err
	}
	return n, err
}

// shrink gives back the disk, and the memory, that free pages take.
func (s *boltStore) shrink() error {
	old := s.file
	used, free := old.space()
	if used+free <= minShrinkBytes || used > min(maxCopyBytes, (used+free)/shrinkRatio) {
		return nil
	}
	fresh, err := createFile(s.disk, s.name, func(db *bbolt.DB) error { return bbolt.Compact(db, old.db, txBytes/4) })
	if err != nil {
		return nil // the old file serves until a later try
	}
	s.replace(fresh)
	_ = old.close() // it has no name any more
	s.failure = s.disk.SyncDir(path.Dir(s.name))
	return s.failure
}

func (s *boltStore) replace(f *file) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.file = f
}

func (s *boltStore) view(read func(*reader) error) error {
	s.reading.RLock()
	defer s.reading.RUnlock()
	if s.file == nil {
		return s.named(fs.ErrClosed)
	}
	var r reader
	err := s.file.view(func(tx *bbolt.Tx) error {
		r.tx = tx
		return read(&r)
	})
	s.noteDamage(r.damaged)
	return s.named(err)
}

func (s *boltStore) Scan(channel catalog.ChannelID, from Key, limit, maxBytes int) (found []Message, err error) {
	err = s.view(func(r *reader) error {
		found = r.scan(channel, from, limit, maxBytes)
		return nil
	})
	return found, err
}

func (s *boltStore) Get(channel catalog.ChannelID, offset message.Offset) (m Message, ok bool, err error) {
	err = s.view(func(r *reader) error {
		m, ok = r.get(channel, offset)
		return nil
	})
	return m, ok, err
}

func (s *boltStore) Channels() (channels []catalog.ChannelID, err error) {
	err = s.view(func(r *reader) (err error) {
		channels, err = listChannels(r.tx)
		return err
	})
	return channels, err
}

func (s *boltStore) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	f := s.file
	if f == nil {
		return s.named(fs.ErrClosed)
	}
	s.replace(nil)
	s.failure = fs.ErrClosed
	return s.named(f.close())
}
