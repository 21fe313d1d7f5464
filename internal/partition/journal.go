package partition

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

// journal is a replica's log and what has been folded from it. It passes between
// the leader and the follower, so that a change of role reads nothing again.
type journal struct {
	log    *segment.Log
	fsync  bool
	logger *slog.Logger

	state       state
	end         segment.Tip // after the last committed entry
	uncommitted []segment.Entry
	ahead       map[message.ProducerID]message.Sequence // the latest in uncommitted
	history     replication.History                     // of uncommitted too
	damage      []*segment.Damage

	shelf *shelf                                 // nil while the log is being recovered
	lost  map[catalog.ChannelID][]message.Offset // that the delayed index should have

	durable  segment.Index // known to be synced; only a topic without fsync lets it trail
	recorded segment.Index // the highest commit index in a committed entry
	rollDue  bool          // it belongs to whoever writes
}

// observer is told what each entry does as it is committed.
type observer interface {
	stored(*segment.Entry)
	configured()
	progressed(catalog.ChannelID, *channel.Progress)
	skipped(catalog.ChannelID)
	shelved(catalog.ChannelID, delay.Key)
	released(catalog.ChannelID)
	moved(catalog.ChannelID)
}

// unobserved is the observer of a replica that does not lead.
type unobserved struct{}

func (unobserved) stored(*segment.Entry)                           {}
func (unobserved) configured()                                     {}
func (unobserved) progressed(catalog.ChannelID, *channel.Progress) {}
func (unobserved) skipped(catalog.ChannelID)                       {}
func (unobserved) shelved(catalog.ChannelID, delay.Key)            {}
func (unobserved) released(catalog.ChannelID)                      {}
func (unobserved) moved(catalog.ChannelID)                         {}

// openJournal recovers a log, creating it if need be. With restocking, its
// delayed index is yet to come from the leader.
func openJournal(storage Storage, fsync, restocking bool, logger *slog.Logger) (*journal, error) {
	j := &journal{fsync: fsync, logger: logger, state: newState(), ahead: map[message.ProducerID]message.Sequence{}}
	var err error
	j.log, err = segment.Open(storage.FS, storage.Dir, segment.Options{Sync: fsync, SegmentBytes: storage.SegmentBytes}, recovery{j})
	if err != nil {
		return nil, err
	}
	j.end = j.log.Tip()
	if j.durable = j.end.Index; len(j.uncommitted) > 0 {
		e := &j.uncommitted[0]
		j.end = segment.Tip{Index: e.Index - 1, Offset: e.Offset, Position: e.Position}
	}
	j.recorded = j.end.Index
	if err := j.openShelf(storage, restocking); err != nil {
		return nil, errors.Join(fmt.Errorf("delayed index: %w", err), j.log.Close())
	}
	return j, nil
}

func (j *journal) close() error { return errors.Join(j.log.Close(), j.shelf.close()) }

// last returns the index of the newest entry, which may still be on its way to the disk.
func (j *journal) last() segment.Index { return j.end.Index + segment.Index(len(j.uncommitted)) }

// tip returns the end of the log, with what is on its way.
func (j *journal) tip() segment.Tip {
	if n := len(j.uncommitted); n > 0 {
		return tipAfter(&j.uncommitted[n-1])
	}
	return j.end
}

func tipAfter(e *segment.Entry) segment.Tip {
	return segment.Tip{Offset: e.Offset, Position: e.Position}.After(e)
}

func (j *journal) outline() replication.Outline {
	return replication.Outline{First: j.log.Extent().First, Last: j.last(), History: j.history}
}

// hold keeps e until it is committed.
func (j *journal) hold(e segment.Entry) {
	j.history = j.history.With(&e.Header)
	if j.uncommitted = append(j.uncommitted, e); e.Producer != 0 {
		j.ahead[e.Producer] = e.Sequence
	}
}

// forget drops from memory the uncommitted entries that follow last.
func (j *journal) forget(last segment.Index) {
	kept := j.uncommitted[:last-j.end.Index]
	j.uncommitted = nil
	clear(j.ahead)
	for _, e := range kept {
		j.hold(e)
	}
	j.history = j.history.Upto(last)
}

// commit folds the entries up to index into the state.
func (j *journal) commit(index segment.Index, o observer) (err error) {
	n := 0
	for ; err == nil && n < len(j.uncommitted) && j.uncommitted[n].Index <= index; n++ {
		e := &j.uncommitted[n]
		if j.end, j.recorded = tipAfter(e), max(j.recorded, e.Commit); !j.fsync {
			j.recorded = e.Index
		}
		if e.Count == 0 {
			var ops []delay.Op
			if ops, err = j.state.apply(e, o); err != nil {
				err = fmt.Errorf("%w: %w", segment.ErrFailed, err)
			} else if len(ops) > 0 && j.shelf != nil {
				j.shelf.add(e.Index, ops)
			}
			continue
		}
		if message.HasTerms(e.Payload) {
			j.state.terms = j.end.Offset
		}
		if e.Producer != 0 {
			j.state.producers.record(&e.Header)
		}
		o.stored(e)
	}
	if j.uncommitted = slices.Delete(j.uncommitted, 0, n); len(j.uncommitted) == 0 {
		clear(j.ahead)
	}
	return err
}

// snapshot encodes the history and then the state, once all is committed.
func (j *journal) snapshot() []byte {
	j.state.producers.expire()
	j.history = j.history.From(j.log.Extent().First)
	return j.state.appendTo(j.history.AppendTo(nil))
}

// surelyCommitted returns an entry that recovery would take for committed, with or without the delayed index.
func (j *journal) surelyCommitted() segment.Index {
	return max(j.recorded, j.log.Extent().ActiveFirst-1) // a segment starts only once all is
}

const waysOn = "it is rebuilt from another replica if there is one; " +
	"if not, restore the file and restart, or give its messages up with POST /channel/skipdamaged"

// noteDamage reports whether d is news.
func (j *journal) noteDamage(d *segment.Damage) bool {
	if slices.ContainsFunc(j.damage, func(known *segment.Damage) bool { return *known == *d }) {
		return false
	}
	j.damage = append(j.damage, d)
	j.logger.Error("the log is damaged: "+waysOn, "error", d)
	return true
}

// recovery folds a log into a journal that nobody else can reach yet.
type recovery struct{ *journal }

func (r recovery) Restore(snapshot []byte) error {
	if len(snapshot) == 0 { // a new log
		return nil
	}
	d := codec.NewDecoder(snapshot)
	r.history = replication.DecodeHistory(d)
	r.state.decode(d)
	if err := d.Close(); err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	return nil
}

func (r recovery) Replay(e *segment.Entry) error {
	kept := *e
	kept.Payload = bytes.Clone(e.Payload)
	r.hold(kept)
	if !r.fsync {
		// Its recorded commit index trails by a whole segment.
		return r.commit(e.Index, unobserved{})
	}
	return r.commit(e.Commit, unobserved{})
}

func (r recovery) Damaged(d *segment.Damage) {
	r.noteDamage(d)
	// Damage lies at or below a commit index, and so does all that came before it.
	if err := r.commit(math.MaxUint64, unobserved{}); err != nil {
		r.logger.Error("cannot apply the entries before the damage", "error", err)
	}
	r.state.doubt = min(r.state.doubt, d.Offsets.Start)
	r.rollDue = true // the next start then has a snapshot from after the damage
}
