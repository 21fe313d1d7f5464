package nsq

import (
	"fmt"
	"strconv"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// phase is how far a delivery has come.
type phase uint8

const (
	waiting  phase = iota // for a handler, or for an earlier delivery to end
	running               // in a handler
	answered              // in a handler, which has responded already
	detached              // its handler returned and left the response for later
	ended
)

// parcel is the messages of one frame, in one allocation. It is their delegate.
type parcel struct {
	session  *session
	first    message.ID
	stored   int64 // the messages' Timestamp, which a handler can change
	attempts uint16
	messages []Message
	arrived  time.Duration // on the inbox's clock

	// Guarded by the inbox's lock.
	open     int           // messages that have not ended
	orphaned bool          // a change of leader took it back
	slot     int           // in session.held
	expires  time.Duration // when its waiting messages lapse
	promised time.Duration // what expires becomes if the session's renewal succeeds
}

// unpack decodes a FrameRun of at most limit messages, whose bodies stay in data.
func (s *session) unpack(data []byte, limit int) (*parcel, error) {
	run, err := wire.ParseRun(data)
	if err != nil {
		return nil, err
	}
	if run.Count > limit || run.ID+message.ID(run.Count) < run.ID {
		return nil, fmt.Errorf("%w: a run of %d messages from id %d", wire.ErrMalformed, run.Count, run.ID)
	}
	p := &parcel{session: s, first: run.ID, stored: run.Time, attempts: run.Attempts, messages: make([]Message, run.Count), open: run.Count}
	partition := strconv.Itoa(int(run.ID.Partition()))
	var r message.Record
	at := 0
	for i := range p.messages {
		size, err := r.Decode(run.Records[at:])
		if err != nil {
			return nil, err
		}
		m := &p.messages[i]
		wire.AppendID(m.ID[:0], run.ID+message.ID(i), r.TraceID)
		m.Body, m.Timestamp, m.Attempts = r.Body, run.Time, run.Attempts
		m.Offset, m.RawSize = uint64(run.Position)+uint64(at), uint32(size)
		m.NSQDAddress, m.Partition = s.address, partition
		m.Delegate, m.from, m.index = p, p, uint32(i)
		if len(r.Key) > 0 {
			m.Key = r.Key
		}
		if len(r.Headers) > 0 {
			m.ExtVer, m.ExtBytes = JSONHeaderExtVer, r.Headers
		}
		at += size
	}
	if at != len(run.Records) {
		return nil, fmt.Errorf("%w: %d bytes follow the last record of a run", wire.ErrMalformed, len(run.Records)-at)
	}
	return p, nil
}

// id does not read m.ID, which a handler can change.
func (m *Message) id() message.ID { return m.from.first + message.ID(m.index) }

// OnFinish implements MessageDelegate.
func (p *parcel) OnFinish(m *Message) {
	in := p.session.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finish(&p.messages[m.index])
}

// OnRequeue implements MessageDelegate.
func (p *parcel) OnRequeue(m *Message, delay time.Duration, _ bool) {
	in := p.session.inbox
	if delay < 0 {
		delay = in.cfg.requeueDelay(p.attempts)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requeue(&p.messages[m.index], delay)
}

// OnReject implements RejectDelegate.
func (p *parcel) OnReject(m *Message, reason string) {
	p.reject(m, message.Rejection{Reason: message.Rejected, Detail: reason})
}

func (p *parcel) reject(m *Message, r message.Rejection) {
	in := p.session.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if m = &p.messages[m.index]; in.respond(m) {
		in.stats.MessagesRejected++
		p.session.send(wire.AppendReject(nil, m.id(), r))
	}
}

// OnTouch implements MessageDelegate.
func (p *parcel) OnTouch(m *Message) {
	in := p.session.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if m = &p.messages[m.index]; m.phase != ended {
		in.touch(m)
	}
}
