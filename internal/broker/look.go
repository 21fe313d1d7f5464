package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/trace"
)

// pieceBytes is about how much of a log a task reads at once.
const pieceBytes = 512 << 10

// stored is a message that was read. It points into the piece that held it.
type stored struct {
	message.Record
	encoded  []byte
	id       message.ID
	position message.Position
	time     int64
}

// messagesOf yields the messages of runs. Each is valid until the next.
func messagesOf(runs ...message.Run) iter.Seq[*stored] {
	return func(yield func(*stored) bool) {
		var m stored
		for _, run := range runs {
			m.id, m.position, m.time = run.ID, run.Position, run.Time
			for r, size := range message.Records(run.Records) {
				m.Record, m.encoded = *r, run.Records[m.position-run.Position:][:size]
				if !yield(&m) {
					return
				}
				m.id, m.position = m.id+1, m.position+message.Position(size)
			}
		}
	}
}

func (s site) place() admin.Place { return admin.Place{Topic: s.topic.id, Partition: s.number} }

// describe copies m, and ranks it by time.
func (s site) describe(m *stored) admin.Message {
	channels, spec := map[string]channel.Standing{}, s.topic.Spec()
	for id, standing := range s.Standings(m.id.Offset()) {
		if ch, ok := spec.ChannelByID(id); ok && !ch.Aside {
			channels[ch.Name] = standing
		}
	}
	return admin.Message{
		Topic: spec.Name, ID: m.id, Position: m.position, Time: m.time, Record: bytes.Clone(m.encoded), Channels: channels,
		Place: s.place(), At: uint64(m.id.Offset()), Rank: m.time,
	}
}

func (s site) get(_ context.Context, id message.ID) (found []admin.Message, err error) {
	run, ok, err := s.Get(id.Offset())
	if ok {
		for m := range messagesOf(run) {
			found = append(found, s.describe(m))
		}
	}
	return found, err
}

// read searches the log until the page is full or the stint is over, but always gets a little further.
func (s site) read(ctx context.Context, q admin.Query) (page admin.Page, err error) {
	at, resumed := q.Cursor[s.place()]
	next := message.Offset(at)
	if !resumed {
		if next, err = s.locate(q.From); err != nil {
			return page, err
		}
	}
	defer func() { page.Next = admin.Cursor{s.place(): uint64(next)} }()
	for clock := int64(0); ctx.Err() == nil; {
		if q.Dead != nil {
			if next, err = s.nextDead(next); err != nil {
				return page, err
			}
		}
		runs, err := s.Read(next, pieceBytes)
		if d, ok := errors.AsType[*segment.Damage](err); ok && d.Offsets.End > next {
			page.Damage, next = append(page.Damage, d.Error()), d.Offsets.End
			continue
		}
		if err != nil || len(runs) == 0 {
			return page, err
		}
		for m := range messagesOf(runs...) {
			if q.Before != 0 && m.time >= q.Before {
				return page, nil
			}
			wanted := len(q.Key) == 0 || bytes.Equal(m.Key, q.Key)
			if q.Dead != nil {
				if _, wanted, err = s.isDead(m, *q.Dead); err != nil {
					return page, err
				}
			}
			if wanted && !page.Add(s.describe(m), q.Limit) {
				return page, nil
			}
			next, clock = m.id.Offset()+1, m.time
		}
		if next < s.Extent().End && time.Now().After(s.until) {
			page.Stop(clock)
			return page, nil
		}
	}
	return page, context.Cause(ctx)
}

// waiting returns some of a channel's waiting messages, after the first skip of them.
func (s site) waiting(l admin.Listing, skip, limit int) ([]partition.Waiting, error) {
	switch l.Hold {
	case admin.Delayed:
		return s.Delayed(l.Channel, skip, limit)
	case admin.Held:
		return s.Held(l.Channel, skip, limit)
	}
	return s.InFlight(l.Channel, skip, limit)
}

func (s site) list(_ context.Context, l admin.Listing) (page admin.Page, err error) {
	at := l.Cursor[s.place()]
	defer func() { page.Next = admin.Cursor{s.place(): at} }()
	if l.Hold == admin.Delayed {
		page.Total = s.Stats().Channels[l.Channel].Deferred
	}
	list, err := s.waiting(l, int(at), l.Limit+1)
	for _, w := range list {
		for m := range messagesOf(w.Run) {
			d := s.describe(m)
			if d.Standing, d.Host, d.At = w.Standing, w.Host, at; l.Hold == admin.Delayed {
				d.Rank = w.Due
			} else if l.Hold == admin.Held {
				d.Rank = -int64(w.Behind)
			}
			if !page.Add(d, l.Limit) {
				return page, nil
			}
			at++
		}
	}
	return page, err
}

func (b *Broker) searchTraces(ctx context.Context, task admin.Task) (report admin.Report, err error) {
	var q trace.Query
	if err := json.Unmarshal(task.Args, &q); err != nil {
		return report, fmt.Errorf("the task %s: %w", task.Verb, err)
	}
	found, err := b.config.Trace.Search(ctx, q)
	if err == nil {
		report.Result, err = json.Marshal(found)
	}
	return report, err
}
