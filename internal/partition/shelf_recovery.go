package partition

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// openShelf brings the delayed index in line with the log that was just recovered.
func (j *journal) openShelf(storage Storage, restocking bool) (err error) {
	s := newShelf(storage)
	if restocking {
		// Until it is whole, neither a vote nor a restart takes it for so.
		s.remark(delay.Mark{Applied: j.end.Index, Suspect: true})
		j.shelf, j.damage = s, append(j.damage, &segment.Damage{File: s.name})
		return nil
	}
	if err := s.load(); err != nil {
		return err
	}
	mark := s.stored
	if mark.Applied > j.last() { // the log has since been cut
		mark = delay.Mark{Suspect: true}
	}
	// The index has only what was committed, which the log may not have recorded.
	err = j.commit(mark.Applied, unobserved{})
	if j.shelf = s; err == nil && j.state.hasShelved() {
		err = j.repairShelf(mark)
	} else if err == nil && mark.Applied <= j.recorded {
		s.discard(s.wanted.Applied)
	}
	if err != nil {
		_ = s.close()
	}
	return err
}

// repairShelf gives the index what it has missed since mark, and notes what the log no longer has.
func (j *journal) repairShelf(mark delay.Mark) error {
	s, first := j.shelf, j.log.Extent().First
	from := max(mark.Applied+1, j.state.shelvedSince)
	if mark.Suspect = mark.Suspect || from < first || len(j.damage) > 0; mark.Suspect {
		from = max(j.state.shelvedSince, first)
	}
	mark.Applied = from - 1
	s.remark(mark)
	if err := j.replayShelf(from); err != nil {
		return err
	}
	ids, err := s.channels()
	for _, id := range ids {
		if cursor := j.state.cursors[id]; cursor == nil || !cursor.HasShelved() {
			s.add(0, []delay.Op{{Verb: delay.Clear, Channel: id}})
		}
	}
	if err != nil || !s.wanted.Suspect {
		return err
	}
	if err := errors.Join(s.flush(), j.findLost()); err != nil {
		return err
	}
	if len(j.lost) == 0 {
		s.remark(delay.Mark{Applied: j.end.Index})
	} else if j.fsync {
		j.damage = append(j.damage, &segment.Damage{File: s.name})
		j.logger.Error("the delayed index lacks messages that the log no longer has: "+waysOn, "file", s.name)
	}
	return nil
}

// replayShelf repeats the puts and removals from an entry on. Each message ends as its last one leaves it.
func (j *journal) replayShelf(from segment.Index) error {
	reader, hint, s := j.log.NewReader(), segment.Hint{}, j.shelf
	defer reader.Close()
	for from <= j.end.Index {
		entries, next, err := reader.Entries(from, hint, catchUpBytes)
		if _, damaged := errors.AsType[*segment.Damage](err); damaged {
			from, s.wanted.Suspect = from+1, true
			continue
		} else if err != nil || len(entries) == 0 {
			return err
		}
		for i := range entries {
			if e := &entries[i]; e.Count == 0 && e.Index <= j.end.Index {
				ops, err := opsOf(e)
				if err != nil {
					return err
				} else if len(ops) > 0 {
					s.add(e.Index, ops)
				}
			}
		}
		if from, hint = from+segment.Index(len(entries)), next; s.waiting() >= flushBytes {
			if err := s.flush(); errors.Is(err, delay.ErrDamaged) { // a full disk only keeps it in memory
				return err
			}
		}
	}
	return nil
}

func (j *journal) findLost() error {
	j.lost = map[catalog.ChannelID][]message.Offset{}
	for _, id := range slices.Sorted(maps.Keys(j.state.cursors)) {
		for o := range j.state.cursors[id].AllShelved() {
			if _, ok, err := j.shelf.get(id, o); err != nil {
				return err
			} else if !ok {
				j.lost[id] = append(j.lost[id], o)
			}
		}
	}
	return nil
}

// flushShelf is flush with an error that the log's writers know.
func (j *journal) flushShelf() error { return shelfError(j.shelf.flush()) }

// shelfError has a damaged index read again, as a failed log is.
func shelfError(err error) error {
	if errors.Is(err, delay.ErrDamaged) {
		return fmt.Errorf("%w: %w", segment.ErrFailed, err)
	}
	return err
}
