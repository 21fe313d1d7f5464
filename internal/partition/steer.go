package partition

import (
	"fmt"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Action is what an operator does to a message.
type Action = channel.Action

// The actions.
const (
	Retry      = channel.RetryNow
	Skip       = channel.Skip
	DeadLetter = channel.DeadLetter
)

// running returns a channel, or why it cannot be had. mu is held.
func (p *Partition) running(id catalog.ChannelID) (*liveChannel, error) {
	if p.stopped != nil {
		return nil, p.stopped
	}
	if ch := p.byID[id]; ch != nil {
		return ch, nil
	}
	if _, exists := p.topic.ChannelByID(id); exists {
		return nil, ErrBusy
	}
	return nil, ErrChannelGone
}

// on calls f with a channel, under mu.
func (p *Partition) on(id catalog.ChannelID, f func(*liveChannel) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	ch, err := p.running(id)
	if err != nil {
		return err
	}
	return f(ch)
}

// Steer acts on those of the offsets that are unfinished and, with a condition, stand as that
// asks. It returns how many they are. The condition is called with the partition locked.
// With an error nothing was done, and done is not confirmed; after ErrBusy, it is worth
// calling again in a moment. done does not wait for a dead letter to be published.
func (p *Partition) Steer(id catalog.ChannelID, a Action, offsets []message.Offset, only func(channel.Standing) bool, done Confirmer) (n int, err error) {
	offsets = slices.Compact(slices.Sorted(slices.Values(offsets)))
	refs, indexed, err := p.locate(id, offsets)
	if err != nil {
		return 0, err
	}
	err = p.on(id, func(ch *liveChannel) error {
		for _, o := range offsets {
			_, inLog := refs[o]
			_, inIndex := indexed[o]
			if w := ch.window; w.Moving(o) || !w.Has(o) && (ch.cursor.Shelved(o) && !inIndex || o < p.limit() && !ch.cursor.Finished(o) && !inLog) {
				return ErrBusy
			}
		}
		var moves []byte
		now := p.env.Now()
		ch.withdrawing(func() {
			for _, o := range offsets {
				m, inIndex := indexed[o]
				standing := ch.window.Standing(o, now)
				if inIndex = inIndex && ch.cursor.Shelved(o) && !ch.window.Has(o); inIndex && ch.isDue(&m, now) {
					standing = channel.Standing{State: channel.Queued, Deliveries: m.Attempts}
				}
				if only != nil && !only(standing) {
					continue
				} else if inIndex {
					ch.takeBack(m, now)
				}
				ref := refs[o]
				if ref.Offset = o; !ch.window.Has(o) && (o >= p.limit() || ch.cursor.Finished(o)) || !ch.window.Steer(&ref, a, now) {
					continue
				}
				if n++; ch.recalled[o] != nil {
					run := p.runOf(ch.recalled[o], 0)
					moves = ch.appendMove(moves, &run, now)
				}
			}
		})
		p.queueChanges(append(ch.takeProgress(nil), moves...), done)
		p.answered(ch)
		return nil
	})
	return n, err
}

// locate reads those of a channel's unfinished messages that are not in memory, from the log or the index.
func (p *Partition) locate(id catalog.ChannelID, offsets []message.Offset) (map[message.Offset]channel.Ref, map[message.Offset]delay.Message, error) {
	var inLog, inIndex []message.Offset
	err := p.on(id, func(ch *liveChannel) error {
		for _, o := range offsets {
			switch {
			case ch.window.Has(o):
			case ch.cursor.Shelved(o):
				inIndex = append(inIndex, o)
			case o < p.limit() && !ch.cursor.Finished(o):
				inLog = append(inLog, o)
			}
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	indexed := map[message.Offset]delay.Message{}
	for _, o := range inIndex {
		if m, ok, err := p.fromIndex(id, o); err != nil {
			return nil, nil, err
		} else if ok {
			indexed[o] = m
		}
	}
	refs, err := p.refsOf(inLog)
	return refs, indexed, err
}

// fromIndex is called unlocked.
func (p *Partition) fromIndex(id catalog.ChannelID, o message.Offset) (delay.Message, bool, error) {
	if err := p.index.flush(); err != nil {
		return delay.Message{}, false, err
	}
	return p.index.get(id, o)
}

// refsOf reads the messages at some ascending offsets. It is called unlocked.
func (p *Partition) refsOf(offsets []message.Offset) (map[message.Offset]channel.Ref, error) {
	reader, refs := p.files.NewReader(), map[message.Offset]channel.Ref{}
	defer reader.Close()
	var read batches
	var w walker
	for _, o := range offsets {
		if read.find(o) == nil {
			var err error
			if read.entries, _, err = reader.Read(o, segment.Hint{}, min(512*len(offsets), sweepBytes)); err != nil {
				return nil, fmt.Errorf("offset %d: %w", o, err)
			}
		}
		if e := read.find(o); e != nil {
			w.walk(e, o)
			refs[o] = w.ref(e)
		}
	}
	return refs, nil
}

// SteerDelayed releases (Retry) or drops (Skip) all of a channel's delayed messages,
// once it knows of those below end. Otherwise it is as Steer.
func (p *Partition) SteerDelayed(id catalog.ChannelID, a Action, end message.Offset, done Confirmer) (n int, err error) {
	err = p.on(id, func(ch *liveChannel) error {
		if ch.sifted < min(end, p.limit()) && (p.maySift(ch) || a == Skip && ch.window.HasShelving()) {
			return ErrBusy
		}
		if a == Skip && !p.knowsOverdue(ch) {
			p.surveyNow(ch)
			return ErrBusy
		}
		n = ch.window.Stats().Deferred - int(ch.overdue.GetCardinality())
		var change []byte
		if a == Skip {
			spared := ch.window.DropDelayed()
			for it := ch.overdue.Iterator(); it.HasNext(); {
				spared = append(spared, message.Offset(it.Next()))
			}
			change = channel.AppendOffsets(appendChange(nil, changeUnshelve, id), spared)
		} else {
			change = codec.Append(appendChange(nil, changeRelease, id), p.limit())
		}
		p.queueChanges(append(ch.takeProgress(nil), change...), done)
		p.answered(ch)
		return nil
	})
	return n, err
}

// Seek moves a channel to an offset, or as near as the log allows. Its consumers stay,
// and lose what they have in flight. Delayed messages from before the log's start
// are dropped only by a move past that.
func (p *Partition) Seek(id catalog.ChannelID, to message.Offset, done Confirmer) {
	p.writeMu.Lock() // so that retention is not under way
	p.mu.Lock()
	p.writeMu.Unlock()
	skipped, oldest := message.Offset(0), max(p.log.Extent().Start, p.state.floor)
	if to <= oldest {
		skipped = min(oldest, p.limit())
	}
	if p.stopped == nil {
		p.suspend(id)
	}
	p.submitChanges(codec.Append(appendChange(nil, changeSeek, id), skipped, min(max(to, oldest), p.limit())), done)
}

// suspend stops a channel until its move is committed, so that nothing from before is logged after.
func (p *Partition) suspend(id catalog.ChannelID) {
	if p.seeking == nil {
		p.seeking = map[catalog.ChannelID]int{}
	}
	ch := p.byID[id]
	if p.seeking[id]++; ch == nil {
		return
	}
	if changes := ch.takeProgress(nil); changes != nil {
		p.queueChanges(changes, nil)
	}
	for _, c := range slices.Clone(ch.consumers) {
		c.sink.Withdrawn(c.flight.InFlight())
		c.leave()
		p.early = append(p.early, c)
	}
	ch.close()
	delete(p.byID, id)
	p.channels = slices.DeleteFunc(slices.Clone(p.channels), func(other *liveChannel) bool { return other == ch })
}

func (p *Partition) moved(id catalog.ChannelID) {
	if p.seeking[id] > 1 {
		p.seeking[id]--
	} else {
		delete(p.seeking, id)
	}
	p.reconfigured = true
}
