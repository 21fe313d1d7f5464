package nsq

import "hash/maphash"

// lines keeps the messages of each order key in the order of their arrival, so
// that only the first is handled. The broker sends one at a time, but once a
// channel is moved back, a key's earlier message can come while a later one is
// still here.
//
// It is a hash table chained through the messages, which allocates nothing.
type lines struct {
	seed    maphash.Seed
	buckets []*Message
}

const lineBuckets = 4096

// place is a message's entry in lines.
type place struct {
	key  uint64 // a hash; zero if it stands in no line
	next *Message
}

// mark gives a parcel's messages their keys, if the channel is known to be
// ordered, and reports whether some key has a line already.
func (l *lines) mark(p *parcel) (crowded bool) {
	s := p.session
	asked := s.inbox.cfg.EnableOrdered
	if !asked && (s.route == nil || !s.route.Ordered) {
		return false
	}
	if l.buckets == nil {
		l.seed, l.buckets = maphash.MakeSeed(), make([]*Message, lineBuckets)
	}
	for i := range p.messages {
		// An ordered topic can have a plain channel, which one line for all its keyless messages would throttle.
		if m := &p.messages[i]; asked || len(m.Key) > 0 {
			m.place.key = (maphash.Bytes(l.seed, m.Key) + uint64(p.first.Partition())) | 1<<63
			crowded = crowded || l.first(m.place.key) != nil
		}
	}
	return crowded
}

func (l *lines) first(key uint64) *Message {
	m := l.buckets[key%lineBuckets]
	for m != nil && m.place.key != key {
		m = m.place.next
	}
	return m
}

// join puts m last in its line, if it has one, and reports whether it is also first.
func (l *lines) join(m *Message) (first bool) {
	if m.place.key == 0 {
		return true
	}
	link, first := l.find(m)
	*link = m
	return first
}

// find returns the link that holds m, or else the last, and whether none of its line comes before.
func (l *lines) find(m *Message) (link **Message, first bool) {
	link, first = &l.buckets[m.place.key%lineBuckets], true
	for ; *link != nil && *link != m; link = &(*link).place.next {
		first = first && (*link).place.key != m.place.key
	}
	return link, first
}

func (l *lines) leads(m *Message) bool { return m.place.key == 0 || l.first(m.place.key) == m }

// leave takes m out of its line, and returns the message that this makes first, if any.
func (l *lines) leave(m *Message) *Message {
	key := m.place.key
	link, first := l.find(m)
	if *link == m {
		*link = m.place.next
	}
	if m.place = (place{}); *link == nil || !first {
		return nil
	}
	return l.first(key)
}
