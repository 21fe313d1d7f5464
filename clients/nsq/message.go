package nsq

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/wire"
)

// MsgIDLength is the size of a MessageID.
const MsgIDLength = wire.IDBytes

// MessageID is a NewMessageID followed by a trace id, both big-endian.
type MessageID [MsgIDLength]byte

// FullMessageID is a MessageID.
type FullMessageID [MsgIDLength]byte

// NewMessageID identifies a message within its topic.
type NewMessageID uint64

// GetNewMessageID returns the id at the start of a MessageID's bytes, or zero
// if there are too few.
func GetNewMessageID(id []byte) NewMessageID {
	if len(id) < 8 {
		return 0
	}
	return NewMessageID(binary.BigEndian.Uint64(id))
}

// GetCompatibleMsgIDFromNew joins an id and a trace id.
func GetCompatibleMsgIDFromNew(id NewMessageID, traceID uint64) (full MessageID) {
	wire.AppendID(full[:0], message.ID(id), message.TraceID(traceID))
	return full
}

// IsValidTopicName reports whether a topic may have the name.
func IsValidTopicName(name string) bool { return message.CheckName(name) == nil }

// IsValidChannelName reports whether a channel may have the name.
func IsValidChannelName(name string) bool { return message.CheckName(name) == nil }

// MessageDelegate carries out a Message's responses. A handler's unit test can
// supply its own.
type MessageDelegate interface {
	OnFinish(m *Message)
	OnRequeue(m *Message, delay time.Duration, backoff bool)
	OnTouch(m *Message)
}

// RejectDelegate is a MessageDelegate that also carries out Reject.
type RejectDelegate interface {
	OnReject(m *Message, reason string)
}

// Message is one delivery. It stays valid after its handler returns, but keeps
// alive the messages that arrived with it: copy what you keep for long.
type Message struct {
	ID          MessageID
	Body        []byte
	Key         []byte // the order key, if any
	ExtBytes    []byte // the headers, a JSON object
	NSQDAddress string
	Partition   string
	Delegate    MessageDelegate
	Timestamp   int64  // when it was stored, in Unix nanoseconds
	Offset      uint64 // bytes that precede it in its partition
	RawSize     uint32 // bytes that it takes there
	Attempts    uint16 // 1 on a first delivery
	ExtVer      uint8

	phase phase // guarded by the inbox's lock
	flags atomic.Uint32
	index uint32 // in parcel.messages
	from  *parcel
	place place // guarded by the inbox's lock
}

const (
	flagResponded = 1 << iota
	flagManual
	flagSuspect // see probe
)

// NewMessage returns a message for a handler's unit test.
func NewMessage(id MessageID, body []byte) *Message {
	return &Message{ID: id, Body: body, Timestamp: time.Now().UnixNano()}
}

// GetTraceID returns the publisher's trace id, or zero.
func (m *Message) GetTraceID() uint64 { return binary.BigEndian.Uint64(m.ID[8:]) }

// GetFullMsgID returns the ID.
func (m *Message) GetFullMsgID() FullMessageID { return FullMessageID(m.ID) }

// DisableAutoResponse leaves it to the caller to Finish or Requeue the message,
// from any goroutine, whatever the handler returns.
func (m *Message) DisableAutoResponse() { m.flags.Or(flagManual) }

// IsAutoResponseDisabled reports whether DisableAutoResponse was called.
func (m *Message) IsAutoResponseDisabled() bool { return m.flags.Load()&flagManual != 0 }

// HasResponded reports whether the message was finished, requeued or rejected.
func (m *Message) HasResponded() bool { return m.flags.Load()&flagResponded != 0 }

// claim reports whether the caller is the first to respond.
func (m *Message) claim() bool { return m.flags.Or(flagResponded)&flagResponded == 0 }

// Finish acknowledges the message. Only its first response counts.
func (m *Message) Finish() {
	if m.claim() && m.Delegate != nil {
		m.Delegate.OnFinish(m)
	}
}

// Touch restarts the message's timeout.
func (m *Message) Touch() {
	if !m.HasResponded() && m.Delegate != nil {
		m.Delegate.OnTouch(m)
	}
}

// Requeue has the message delivered again after delay. A negative delay means
// the automatic one, which grows with Attempts. No other key is held up.
func (m *Message) Requeue(delay time.Duration) { m.requeue(delay, true) }

// RequeueWithoutBackoff is Requeue.
func (m *Message) RequeueWithoutBackoff(delay time.Duration) { m.requeue(delay, false) }

func (m *Message) requeue(delay time.Duration, backoff bool) {
	if m.claim() && m.Delegate != nil {
		m.Delegate.OnRequeue(m, delay, backoff)
	}
}

// Reject makes the message a dead letter, which keeps the first 256 bytes of
// reason. On an ordered channel, its key then moves on.
func (m *Message) Reject(reason string) {
	if !m.claim() {
		return
	}
	if delegate, ok := m.Delegate.(RejectDelegate); ok {
		delegate.OnReject(m, reason)
	} else if m.from != nil {
		m.from.OnReject(m, reason)
	}
}
