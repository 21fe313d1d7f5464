package partition

import (
	"errors"

	"example.com/strand/internal/segment"
)

// scrub is a pass over the segments that recovery did not read. Damage that
// nobody finds would leave a partition with fewer copies than it seems to have.
type scrub struct {
	log        *segment.Log // nil once the pass is over
	next, last segment.Index
	hint       segment.Hint
}

func (s *scrub) plan(log *segment.Log) {
	if x := log.Extent(); x.Segments > 1 {
		*s = scrub{log: log, next: x.First, last: log.Tip().Index}
	}
}

// Scrub checks about so many bytes of a replicated partition's old segments, and
// returns how many it did. Each is checked once after the log is opened.
func (r *Replica) Scrub(budget int) (bytes int) {
	for bytes < budget {
		n, more := r.scrubSome()
		if bytes += n; !more {
			break
		}
	}
	return bytes
}

func (r *Replica) scrubSome() (bytes int, more bool) {
	if _, placement, _ := r.placed(); len(placement.Replicas) < 2 || !r.turn.TryLock() {
		return 0, false
	}
	defer r.turn.Unlock()
	r.workMu.Lock()
	defer r.workMu.Unlock()
	s := &r.scrub
	if _, _, closed := r.placed(); s.log == nil || closed {
		return 0, false
	}
	from := max(s.next, s.log.Extent().First)
	next, hint, bytes, err := s.log.Verify(from, s.hint, catchUpBytes)
	if damage, ok := errors.AsType[*segment.Damage](err); ok {
		s.log = nil
		r.condemn(damage)
	} else if err != nil {
		return bytes, false
	} else if s.next, s.hint = next, hint; next == from || next > s.last {
		s.log = nil
	}
	return bytes, s.log != nil
}

// condemn has a damaged leader resign, and a damaged follower rebuilt.
func (r *Replica) condemn(d *segment.Damage) {
	if p := r.leader.Load(); p != nil {
		p.mu.Lock()
		p.noteDamage(d)
		p.unlockAndConfirm()
	} else if r.journal != nil && r.journal.noteDamage(d) {
		r.assume()
	}
}
