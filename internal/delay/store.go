// Package delay keeps a replica's delayed messages on disk, in the order in which they fall due.
package delay

import (
	"cmp"
	"errors"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// ErrDamaged reports a file, or a part of one, that cannot be read.
var ErrDamaged = errors.New("the delayed index is damaged")

// Round counts the times that all of a channel's delayed messages were released.
type Round uint64

// Key is a message's place in its channel's order. No field is negative.
type Key struct {
	Round  Round // those of earlier rounds are all due, and so come first
	At     int64 // when it falls due or expires, in Unix nanoseconds
	Offset message.Offset
}

// Compare orders keys.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Round, other.Round), cmp.Compare(k.At, other.At), cmp.Compare(k.Offset, other.Offset))
}

// Message is all that is needed to deliver a message once its segment is gone.
type Message struct {
	Key
	Due      int64 // no earlier than At
	Attempts uint16
	Position message.Position
	Time     int64 // when it was stored
	Record   []byte
}

// Verb says what an Op does.
type Verb uint8

// The verbs. None depends on what the store holds, so any can be repeated.
const (
	Put    Verb = iota // replaces any message of the channel with that offset
	Remove             // the message with that offset, if there is one
	Clear              // all of the channel's
)

// Op is a change to a store.
type Op struct {
	Verb    Verb
	Channel catalog.ChannelID
	Message
}

// Mark says how far a store has followed its log.
type Mark struct {
	Applied segment.Index
	Suspect bool // it may lack messages
}

// Store is one replica's index. One goroutine at a time calls Apply; any may call the rest,
// and keep what they return. After Close, calls return errors.
type Store interface {
	Mark() Mark
	// Apply does ops in order and then sets the mark, durably. After an error or a
	// power cut, some of the first ops may be done, and the mark is the old one or the new.
	Apply(ops []Op, mark Mark) error
	// Scan returns a channel's messages in order, from a key on: up to limit, and
	// no more once their records have reached maxBytes.
	Scan(channel catalog.ChannelID, from Key, limit, maxBytes int) ([]Message, error)
	Get(channel catalog.ChannelID, offset message.Offset) (Message, bool, error)
	// Channels returns those that may have messages, in order.
	Channels() ([]catalog.ChannelID, error)
	Close() error
}

// Opener opens the store in the named file, or durably makes an empty one.
type Opener func(name string) (Store, error)
