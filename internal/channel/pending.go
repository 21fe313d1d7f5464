package channel

import (
	"sync"
	"time"

	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Ref finds a message's record again, so that no body is kept in memory.
type Ref struct {
	Offset message.Offset
	Trace  message.TraceID
	Entry  segment.FilePos
	Within uint32 // where the record starts in the entry's payload
	Size   uint32
	Body   uint32 // its size
	CRC    uint32
	Tag    Tag
}

// Tag numbers the dispatch tags that a channel's consumers want, from one.
// Messages with any other, or none, go to the consumers with none.
type Tag uint32

type stage uint8

const (
	ready stage = iota
	inFlight
	deferred
	dying     // on its way to a dead-letter topic
	moving    // to the index, but that is not yet committed
	finishing // finished, but that is not yet committed
	stages
)

// pending is an unfinished message that has been let through its gate, or that
// something has happened to before its turn.
type pending struct {
	ref      Ref
	key      keyHash
	heapAt   int32
	attempts uint16
	stage    stage
	setback  uint8 // its place in setbacks
	reason   uint8 // its place in reasons, while it is dying
	// placed is false until the scan reaches the message, and from a rescan until it
	// does again. Until then it holds no key and is not handed out.
	placed   bool
	shelved  bool // it was recalled from the index, and so needs no scan and holds no key
	shelving bool // it is deferred, and listed to be moved to the index
	looping  bool
	expired  bool // while it was in flight

	consumer  *Consumer // while in flight
	delivered Instant
	due       Instant // its timeout while in flight; the end of its delay while deferred

	prev, next *pending // in the list of its stage, or in its consumer's
}

// spare is shared by all windows, so that none keeps its own peak.
var spare = sync.Pool{New: func() any { return new(pending) }}

// list is an intrusive list: container/list would cost an allocation a message.
type list struct {
	head, tail *pending
	len        int
}

func (l *list) pushBack(m *pending) { l.insertAfter(l.tail, m) }

// insertAfter puts m after at, or first if at is nil.
func (l *list) insertAfter(at, m *pending) {
	m.prev = at
	if at == nil {
		m.next, l.head = l.head, m
	} else {
		m.next, at.next = at.next, m
	}
	if m.next == nil {
		l.tail = m
	} else {
		m.next.prev = m
	}
	l.len++
}

func (l *list) remove(m *pending) {
	if m.prev == nil {
		l.head = m.next
	} else {
		m.prev.next = m.next
	}
	if m.next == nil {
		l.tail = m.prev
	} else {
		m.next.prev = m.prev
	}
	m.prev, m.next = nil, nil
	l.len--
}

// byDue is a heap of deferred messages.
type byDue []*pending

func (h byDue) Len() int { return len(h) }

func (h byDue) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapAt, h[j].heapAt = int32(i), int32(j)
}

func (h *byDue) Push(x any) {
	m := x.(*pending)
	m.heapAt, *h = int32(len(*h)), append(*h, m)
}

func (h byDue) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].ref.Offset < h[j].ref.Offset
}

func (h *byDue) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return m
}

// Consumer is one consumer's messages in flight from one window.
type Consumer struct {
	Timeout    time.Duration // for an answer to a delivery or a touch
	MaxTimeout time.Duration // how long after its delivery touches can keep a message
	Tag        Tag
	Host       string // for traces

	flight list // by due time
}

// InFlight counts the messages that await the consumer's answer.
func (c *Consumer) InFlight() int { return c.flight.len }

// Deadline returns when the consumer's next message times out.
func (c *Consumer) Deadline() Instant {
	if c.flight.head == nil {
		return Never
	}
	return c.flight.head.due
}

func (c *Consumer) track(m *pending, now Instant) {
	m.due = min(now.Add(c.Timeout), m.delivered.Add(c.MaxTimeout))
	at := c.flight.tail
	for at != nil && at.due > m.due {
		at = at.prev
	}
	c.flight.insertAfter(at, m)
}
