package partition

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// maxListBytes is when a list of messages ends, short of its limit.
const maxListBytes = 16 << 20

// Waiting is a message that is in flight, is delayed, or holds a key.
type Waiting struct {
	message.Run // of one; Attempts is deliveries so far
	channel.Standing
	Host string // of the consumer that has it in flight
}

// Extent returns the committed messages that the log keeps.
func (p *Partition) Extent() message.Range {
	p.mu.Lock()
	defer p.mu.Unlock()
	return message.Range{Start: p.files.Extent().Start, End: p.end.Offset}
}

// Read returns about so many bytes of committed messages, from an offset or the
// oldest that is kept. At the end there are none. Damage is a *segment.Damage.
func (p *Partition) Read(from message.Offset, maxBytes int) (runs []message.Run, err error) {
	reader, kept := p.files.NewReader(), p.Extent()
	defer reader.Close()
	if from = max(from, kept.Start); from >= kept.End {
		return nil, nil
	}
	entries, _, err := reader.Read(from, segment.Hint{}, maxBytes)
	if errors.Is(err, segment.ErrTrimmed) && p.Extent().Start > from {
		return p.Read(from, maxBytes)
	}
	for i := 0; i < len(entries) && entries[i].Offset < kept.End; i++ {
		var w walker
		e := &entries[i]
		first := max(from, e.Offset)
		w.walk(e, first)
		runs = append(runs, message.Run{
			ID: message.NewID(p.number, first), Position: e.Position + message.Position(w.start), Time: e.Time,
			Count: int(endOf(e) - first), Records: e.Payload[w.start:],
		})
	}
	return runs, err
}

// Get returns one message, from the log or the delayed index.
func (p *Partition) Get(o message.Offset) (message.Run, bool, error) {
	if p.Extent().Contains(o) {
		runs, err := p.Read(o, 0)
		if err != nil {
			return message.Run{}, false, err
		}
		if len(runs) > 0 && runs[0].ID.Offset() == o {
			run := runs[0]
			size, _ := new(message.Record).Decode(run.Records)
			run.Count, run.Records = 1, run.Records[:size]
			return run, true, nil
		}
	}
	for _, id := range p.shelvedBy(o) {
		if m, ok, err := p.fromIndex(id, o); ok || err != nil {
			return p.runOf(&m, 0), ok, err
		}
	}
	return message.Run{}, false, nil
}

// shelvedBy returns the channels that have the message at o in the index.
func (p *Partition) shelvedBy(o message.Offset) (ids []catalog.ChannelID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ch := range p.channels {
		if ch.cursor.Shelved(o) {
			ids = append(ids, ch.spec.ID)
		}
	}
	return ids
}

// OffsetAt returns the first message stored at or after a time, or the end.
func (p *Partition) OffsetAt(time int64) (message.Offset, error) {
	o, err := p.files.OffsetAt(time)
	return min(o, p.Extent().End), err
}

// OffsetOf returns the first message at or after a byte position, or the end.
func (p *Partition) OffsetOf(position message.Position) (message.Offset, error) {
	o, err := p.files.OffsetOf(position)
	if err != nil {
		return 0, err
	}
	runs, err := p.Read(o, 0)
	if len(runs) == 0 {
		return p.Extent().End, err
	}
	o, at := runs[0].ID.Offset(), runs[0].Position
	for _, size := range message.Records(runs[0].Records) {
		if at >= position {
			break
		}
		o, at = o+1, at+message.Position(size)
	}
	return o, nil
}

// Standings says where a message stands in each channel.
func (p *Partition) Standings(o message.Offset) map[catalog.ChannelID]channel.Standing {
	standings := map[catalog.ChannelID]channel.Standing{}
	p.mu.Lock()
	for _, ch := range p.channels {
		if standings[ch.spec.ID] = ch.window.Standing(o, p.env.Now()); ch.overdue.Contains(uint64(o)) {
			standings[ch.spec.ID] = channel.Standing{State: channel.Queued}
		}
	}
	p.mu.Unlock()
	for id, s := range standings {
		if s.State != channel.Delayed || s.Due != 0 {
			continue
		}
		if m, ok, _ := p.fromIndex(id, o); ok { // without it, the state is still right
			s.Deliveries, s.Due = m.Attempts, m.Due
			standings[id] = s
		}
	}
	return standings
}

// NextUnfinished returns the first offset at or after o that a channel has yet to finish in the log, or the end.
func (p *Partition) NextUnfinished(id catalog.ChannelID, o message.Offset) (message.Offset, error) {
	err := p.on(id, func(ch *liveChannel) error {
		o = min(ch.cursor.NextUnfinished(o), p.end.Offset)
		return nil
	})
	return o, err
}

// Held lists the messages that hold keys and are in trouble or have others behind them, most waiters first.
func (p *Partition) Held(id catalog.ChannelID, skip, limit int) ([]Waiting, error) {
	return p.list(id, skip, func(w *channel.Window, now channel.Now) []channel.Sighting { return w.Held(skip+limit, now) })
}

// InFlight lists the messages in flight, oldest first.
func (p *Partition) InFlight(id catalog.ChannelID, skip, limit int) ([]Waiting, error) {
	return p.list(id, skip, func(w *channel.Window, now channel.Now) []channel.Sighting { return w.Flying(skip+limit, now) })
}

// list reads the records of the messages that pick returns, but for the first skip. Those that cannot be read are left out.
func (p *Partition) list(id catalog.ChannelID, skip int, pick func(*channel.Window, channel.Now) []channel.Sighting) (list []Waiting, err error) {
	var sightings []channel.Sighting
	var parcels []parcel
	err = p.on(id, func(ch *liveChannel) error {
		sightings = pick(ch.window, p.env.Now())
		sightings = sightings[min(skip, len(sightings)):]
		var messages []channel.Delivery
		for bytes := 0; len(messages) < len(sightings) && bytes < maxListBytes; {
			d := sightings[len(messages)].Delivery
			messages, bytes = append(messages, d), bytes+int(d.Ref.Size)
		}
		parcels = p.inHand(ch, messages)
		return nil
	})
	reader := p.files.NewReader()
	defer reader.Close()
	p.loadParcels(reader, parcels)
	for i, m := range parcels {
		if m.Records != nil {
			list = append(list, Waiting{m.Run, sightings[i].Standing, sightings[i].Host})
		}
	}
	return list, err
}

// Delayed lists a channel's delayed messages, soonest first, after the first skip of them.
func (p *Partition) Delayed(id catalog.ChannelID, skip, limit int) ([]Waiting, error) {
	// Those in memory come first, so one that moves meanwhile is seen twice rather than never.
	var sleeping []channel.Sighting
	err := p.on(id, func(ch *liveChannel) error {
		sleeping = ch.window.Sleeping(skip+limit, p.env.Now())
		return nil
	})
	if err != nil {
		return nil, err
	}
	all := map[message.Offset]channel.Standing{}
	if err := p.dueInIndex(id, skip+limit, all); err != nil {
		return nil, err
	}
	for _, s := range sleeping {
		all[s.Ref.Offset] = s.Standing
	}
	order := slices.SortedFunc(maps.Keys(all), func(a, b message.Offset) int { return cmp.Or(cmp.Compare(all[a].Due, all[b].Due), cmp.Compare(a, b)) })
	var list []Waiting
	for i, bytes := skip, 0; i < min(len(order), skip+limit) && bytes < maxListBytes; i++ {
		if run, ok, err := p.Get(order[i]); err != nil {
			return nil, err
		} else if ok {
			run.Attempts, run.Records = all[order[i]].Deliveries, slices.Clone(run.Records) // not its whole batch
			list, bytes = append(list, Waiting{Run: run, Standing: all[order[i]]}), bytes+len(run.Records)
		}
	}
	return list, nil
}

// dueInIndex adds a channel's first messages that are in the index alone.
func (p *Partition) dueInIndex(id catalog.ChannelID, limit int, to map[message.Offset]channel.Standing) error {
	err := p.index.flush()
	for from := (delay.Key{}); err == nil && len(to) < limit; {
		var found []delay.Message
		if found, err = p.index.scan(id, from, recallMessages, recallBytes); err != nil || len(found) == 0 {
			break
		}
		from = after(found[len(found)-1].Key)
		err = p.on(id, func(ch *liveChannel) error {
			for _, m := range found {
				if ch.cursor.Shelved(m.Offset) && !ch.window.Has(m.Offset) && !ch.overdue.Contains(uint64(m.Offset)) {
					to[m.Offset] = channel.Standing{State: channel.Delayed, Deliveries: m.Attempts, Due: m.Due}
				}
			}
			return nil
		})
	}
	return err
}
