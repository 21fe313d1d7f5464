package delay

import (
	"bytes"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func getMeta(tx *bbolt.Tx, key string) ([]byte, error) {
	if b := tx.Bucket([]byte(metaBucket)); b != nil {
		if data, ok := unseal([]byte(key), b.Get([]byte(key))); ok {
			return data, nil
		}
	}
	return nil, damagef("its %s cannot be read", key)
}

// readMark refuses a file of another version.
func readMark(tx *bbolt.Tx) (Mark, error) {
	b, err := getMeta(tx, formatKey)
	if err != nil {
		return Mark{}, err
	}
	if v := be.Uint32(b); v != formatVersion {
		return Mark{}, fmt.Errorf("it has format version %d, and this program reads only version %d", v, formatVersion)
	}
	if b, err = getMeta(tx, markKey); err != nil {
		return Mark{}, err
	}
	return decodeMark(b), nil
}

func listChannels(tx *bbolt.Tx) ([]catalog.ChannelID, error) {
	found := map[bucketKind][]catalog.ChannelID{}
	err := tx.ForEach(func(name []byte, b *bbolt.Bucket) error {
		if channel, ok := parseName(name); ok && b != nil {
			found[bucketKind(name[0])] = append(found[bucketKind(name[0])], channel)
		} else if string(name) != metaBucket {
			return damagef("a bucket is no channel's")
		}
		return nil
	})
	if err == nil && !slices.Equal(found[messagesKind], found[orderKind]) {
		err = damagef("a channel lacks a bucket")
	}
	return found[messagesKind], err
}

// reader reads within one transaction, and passes over damaged entries.
type reader struct {
	tx      *bbolt.Tx
	damaged bool
}

// buckets returns nils for a channel that has no messages.
func (r *reader) buckets(channel catalog.ChannelID) (messages, order *bbolt.Bucket) {
	messages, order = r.tx.Bucket(messagesKind.name(channel)), r.tx.Bucket(orderKind.name(channel))
	if messages == nil || order == nil {
		r.damaged = r.damaged || messages != order
		return nil, nil
	}
	return messages, order
}

// seek returns the first good key from target on, or nil. A damaged key can lead bbolt's
// search astray, so it goes back to a good key before the target, and forward from there.
func (r *reader) seek(c *bbolt.Cursor, target []byte) (key, value []byte) {
	if key, _ = c.Seek(target); key == nil {
		key, value = c.Last()
	} else {
		key, value = c.Prev()
	}
	for key != nil && (!r.good(key, value) || bytes.Compare(key, target) >= 0) {
		key, value = c.Prev()
	}
	if key == nil {
		key, value = c.First()
	}
	for key != nil && (!r.good(key, value) || bytes.Compare(key, target) < 0) {
		key, value = c.Next()
	}
	return key, value
}

func (r *reader) good(key, value []byte) bool {
	_, ok := unseal(key, value)
	r.damaged = r.damaged || !ok
	return ok
}

func (r *reader) get(channel catalog.ChannelID, offset message.Offset) (Message, bool) {
	if messages, order := r.buckets(channel); messages != nil {
		if m, ok := r.message(messages.Cursor(), offset); ok && r.ordered(order.Cursor(), m.Key) {
			return m, true
		}
	}
	return Message{}, false
}

// ordered reports whether a message is in the order. One that is not has been removed.
func (r *reader) ordered(order *bbolt.Cursor, k Key) bool {
	_, ok := r.find(order, k.encode(k.lane()))
	return ok
}

// find returns the good value of a key, and leaves the cursor there.
func (r *reader) find(c *bbolt.Cursor, want []byte) ([]byte, bool) {
	key, value := c.Seek(want)
	if !bytes.Equal(key, want) {
		key, value = r.seek(c, want)
	}
	return value, bytes.Equal(key, want) && r.good(key, value)
}

func (r *reader) message(c *bbolt.Cursor, offset message.Offset) (Message, bool) {
	value, ok := r.find(c, partKey(offset, 0))
	if !ok {
		return Message{}, false
	}
	m, size := decodeHead(offset, value)
	m.Record = append(make([]byte, 0, size), value[headBytes:len(value)-crcBytes]...)
	for part := uint32(1); len(m.Record) < size; part++ {
		_, value = c.Next()
		data, ok := unseal(partKey(offset, part), value)
		if !ok {
			r.damaged = true
			return Message{}, false
		}
		m.Record = append(m.Record, data...)
	}
	return m, true
}

// lane is a cursor within one lane of a channel's order.
type lane struct {
	cursor *bbolt.Cursor
	Key
}

// merge holds the lanes that have keys left, the next last.
type merge []*lane

func (m *merge) add(l *lane) {
	i, _ := slices.BinarySearchFunc(*m, l, func(a, b *lane) int { return b.Compare(a.Key) })
	*m = slices.Insert(*m, i, l)
}

func (m *merge) take() *lane {
	l := (*m)[len(*m)-1]
	*m = (*m)[:len(*m)-1]
	return l
}

func (r *reader) lanes(order *bbolt.Bucket, from Key) (m merge) {
	for n := byte(0); n < lanes; {
		c := order.Cursor()
		key, _ := r.seek(c, from.encode(n))
		switch {
		case key == nil:
			return m
		case key[0] == n:
			m.add(&lane{c, decodeKey(key)})
			n++
		default:
			n = key[0]
		}
	}
	return m
}

// advance reports false at the end of the lane.
func (r *reader) advance(l *lane) bool {
	key, value := l.cursor.Next()
	for key != nil && !r.good(key, value) {
		key, value = l.cursor.Next()
	}
	if key == nil || key[0] != l.lane() {
		return false
	}
	l.Key = decodeKey(key)
	return true
}

func (r *reader) scan(channel catalog.ChannelID, from Key, limit, maxBytes int) (found []Message) {
	messages, order := r.buckets(channel)
	if messages == nil {
		return nil
	}
	c := messages.Cursor()
	for rest := r.lanes(order, from); len(rest) > 0 && len(found) < limit; {
		l := rest.take()
		if m, ok := r.message(c, l.Offset); !ok || m.Key != l.Key {
			r.damaged = true
		} else {
			found = append(found, m)
			if maxBytes -= len(m.Record); maxBytes <= 0 {
				break
			}
		}
		if r.advance(l) {
			rest.add(l)
		}
	}
	return found
}
