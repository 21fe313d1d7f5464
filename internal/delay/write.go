package delay

import (
	"bytes"
	"errors"
	"slices"

	"go.etcd.io/bbolt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	// bbolt holds all that a transaction changes in memory, so one ends at about txBytes.
	txBytes    = 6 << 20
	nodeBytes  = 2 * pageBytes // for a page that is changed: its entries, and its new copy
	entryBytes = 200           // for a new entry, besides two copies of its value

	// How full a page is left when it splits. Offsets mostly ascend, and times may not.
	messagesFill = 0.95
	orderFill    = 0.7
)

func putMeta(tx *bbolt.Tx, key string, data []byte) error {
	b, err := tx.CreateBucketIfNotExists([]byte(metaBucket))
	if err == nil {
		err = b.Put([]byte(key), seal([]byte(key), data))
	}
	return refused(err)
}

func initialize(tx *bbolt.Tx) error {
	return errors.Join(putMeta(tx, formatKey, be.AppendUint32(nil, formatVersion)), putMeta(tx, markKey, Mark{}.encode()))
}

// refused explains an error from a change in memory, which nothing but damage can cause.
func refused(err error) error {
	if err != nil {
		return damagef("%v", err)
	}
	return nil
}

// writer makes the changes of one transaction.
type writer struct {
	reader
	open    map[catalog.ChannelID]*buckets
	added   int64 // memory held by new entries
	encoded []byte

	lastRemoved message.Offset
	jumps       int // between removals that are far apart
}

// buckets are one channel's.
type buckets struct {
	messages, order *bbolt.Bucket
	parts           *bbolt.Cursor
}

// apply does at least one op, if there are any, and returns how many.
func (w *writer) apply(ops []Op) (n int, err error) {
	w.open = map[catalog.ChannelID]*buckets{}
	for ; n < len(ops) && !w.full(); n++ {
		if err := w.do(&ops[n]); err != nil {
			return 0, refused(err)
		}
	}
	for channel, b := range w.open {
		if empty(b.messages) || empty(b.order) {
			err = errors.Join(err, w.clear(channel))
		}
	}
	return n, refused(err)
}

func empty(b *bbolt.Bucket) bool {
	first, _ := b.Cursor().First()
	return first == nil
}

func (w *writer) full() bool {
	stats := w.tx.Stats()
	return w.added+stats.GetNodeCount()*nodeBytes >= txBytes
}

func (w *writer) do(op *Op) error {
	if w.open[op.Channel] == nil && op.Verb != Put && w.tx.Bucket(messagesKind.name(op.Channel)) == nil {
		return nil
	}
	if op.Verb == Clear {
		return w.clear(op.Channel)
	}
	b, err := w.openBuckets(op.Channel)
	if err != nil {
		return err
	}
	if op.Verb == Remove {
		return w.remove(b, op.Offset, w.scattered(op.Offset))
	}
	if err := w.remove(b, op.Offset, false); err != nil {
		return err
	}
	return w.put(b, &op.Message)
}

func (w *writer) openBuckets(channel catalog.ChannelID) (*buckets, error) {
	if b, ok := w.open[channel]; ok {
		return b, nil
	}
	messages, err := w.tx.CreateBucketIfNotExists(messagesKind.name(channel))
	if err != nil {
		return nil, err
	}
	order, err := w.tx.CreateBucketIfNotExists(orderKind.name(channel))
	if err != nil {
		return nil, err
	}
	messages.FillPercent, order.FillPercent = messagesFill, orderFill
	b := &buckets{messages, order, messages.Cursor()}
	w.open[channel] = b
	return b, w.sweep(b)
}

func (w *writer) clear(channel catalog.ChannelID) error {
	delete(w.open, channel)
	return errors.Join(w.tx.DeleteBucket(messagesKind.name(channel)), w.tx.DeleteBucket(orderKind.name(channel)))
}

// remove takes a message out of the order. If lazy, it leaves a small one's entry for a sweep.
func (w *writer) remove(b *buckets, offset message.Offset, lazy bool) error {
	for part, more := uint32(0), true; more; part++ {
		want := partKey(offset, part)
		key, value := b.parts.Seek(want)
		if !bytes.Equal(key, want) {
			return nil
		}
		data, ok := unseal(key, value)
		more = !ok || len(data) == partBytes
		if !ok { // its place in the order may be unknown, and then stays until the channel is empty
			w.damaged = true
		} else if part == 0 {
			m, _ := decodeHead(offset, data)
			if err := b.order.Delete(m.encode(m.lane())); err != nil {
				return err
			}
			if lazy && !more {
				return b.setOwed(b.owed() + sweepRatio)
			}
		}
		if err := b.parts.Delete(); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) put(b *buckets, m *Message) error {
	w.encoded = m.appendTo(w.encoded[:0])
	part := uint32(0)
	for data := range slices.Chunk(w.encoded, partBytes) {
		if err := w.add(b.messages, partKey(m.Offset, part), data); err != nil {
			return err
		}
		part++
	}
	return w.add(b.order, m.encode(m.lane()), nil)
}

func (w *writer) add(b *bbolt.Bucket, key, data []byte) error {
	w.added += entryBytes + 2*int64(len(data))
	return b.Put(key, seal(key, data))
}
