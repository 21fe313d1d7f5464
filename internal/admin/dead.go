package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// AsideChannel is the channel of a dead-letter topic that finishes each letter
// as it is resent or dropped. Until there is one, every letter is still dead.
const AsideChannel = "strand.resend"

// disposePatience is how long one call resends or drops, within an HTTP server's time to answer.
const disposePatience = 2 * time.Minute

// Origin is where letters last died.
type Origin struct {
	Topic, Channel string
	// DeadTopic, unless empty, is the only topic in which to look for them.
	DeadTopic string
}

// Fate is what becomes of a dead letter.
type Fate string

// The fates.
const (
	Resend Fate = "resend" // to the channel in which it died, and no other
	Drop   Fate = "drop"
)

// Disposal is an operator's action on dead letters.
type Disposal struct {
	Origin
	Fate Fate
	IDs  []message.ID // with none, all from the cursor up to the ends
	From Cursor
	Ends Cursor
}

// Disposed says how far a disposal has come.
type Disposed struct {
	Count int
	Next  Cursor
	Left  []message.Partition // those with more to do
}

// The verbs behind Admin.Dispose.
var (
	Ends = Verb[None, Cursor]{"ends", func(_ None, a, b Cursor) Cursor { return a.with(b) }}
	// SiftDead yields those of the ids that are still dead.
	SiftDead = Verb[Disposal, []message.ID]{"sift_dead", concat[Disposal, message.ID]}
	// Dispose works for a bounded time.
	Dispose = Verb[Disposal, Disposed]{"dispose", func(_ Disposal, a, b Disposed) Disposed {
		return Disposed{a.Count + b.Count, a.Next.with(b.Next), append(a.Left, b.Left...)}
	}}
)

// deadTopics returns the topics that may hold o's letters. They outlast their channel.
func (a *Admin) deadTopics(o Origin) (topics []*catalog.Topic, err error) {
	if o.DeadTopic != "" {
		t, err := a.topic(o.DeadTopic)
		return []*catalog.Topic{t}, err
	}
	_, ch, err := a.channel(o.Topic, o.Channel)
	for _, name := range slices.Compact([]string{message.DeadTopic(o.Topic, o.Channel), message.Beside(o.Topic, ch.Policy.DeadLetter)}) {
		if t := a.Catalog().Topic(name); t != nil {
			topics, err = append(topics, t), nil
		}
	}
	return topics, err
}

// DeadLetters lists the letters of a channel that have been neither resent nor dropped.
func (a *Admin) DeadLetters(ctx context.Context, o Origin, paging Paging) (page Page, err error) {
	topics, err := a.deadTopics(o)
	if err != nil {
		return page, err
	}
	for _, t := range topics {
		part, err := Read.run(ctx, a, t, every(t), Query{Paging: paging, Dead: &o})
		if err != nil {
			return Page{}, err
		}
		page = join(page, part, paging.Limit)
	}
	return page, nil
}

// Dispose resends or drops dead letters: those with the ids or, with none, all that there are
// now. If time runs out it returns a cursor to go on from. If an id is not that of a letter,
// it does nothing and returns ErrNoMessage.
func (a *Admin) Dispose(ctx context.Context, o Origin, fate Fate, ids []message.ID, from Cursor) (count int, rest Cursor, err error) {
	deadline := time.Now().Add(disposePatience)
	if _, _, err := a.channel(o.Topic, o.Channel); err != nil && fate == Resend {
		return 0, nil, err
	}
	topics, err := a.deadTopics(o)
	if err != nil {
		return 0, nil, err
	}
	d := Disposal{Origin: o, Fate: fate, From: Cursor{}.with(from)}
	// All ends are known before the first letter goes, as it may be back at once.
	for _, t := range topics {
		ends, err := Ends.run(ctx, a, t, every(t), None{})
		if d.Ends = d.Ends.with(ends); err != nil {
			return 0, nil, err
		}
	}
	shares, err := a.divide(ctx, topics, o, ids)
	if err != nil {
		return 0, nil, err
	}
	for i, t := range topics {
		left := every(t)
		if d.IDs = shares[i]; len(ids) > 0 {
			left = holding(t, d.IDs...)
		}
		if len(left) > 0 {
			err = a.setAside(ctx, t)
		}
		for err == nil && len(left) > 0 {
			if time.Now().After(deadline) {
				return count, d.From, nil
			}
			var done Disposed
			done, err = Dispose.run(ctx, a, t, left, d)
			count, left, d.From = count+done.Count, done.Left, d.From.with(done.Next)
		}
		if err != nil {
			return count, nil, fmt.Errorf("the %s stopped short, and can be repeated: %w", fate, err)
		}
	}
	return count, nil, nil
}

// divide returns, for each topic, those of the ids that are letters in it.
func (a *Admin) divide(ctx context.Context, topics []*catalog.Topic, o Origin, ids []message.ID) (shares [][]message.ID, err error) {
	var all []message.ID
	for _, t := range topics {
		found, err := SiftDead.run(ctx, a, t, holding(t, ids...), Disposal{Origin: o, IDs: ids})
		if err != nil {
			return nil, err
		}
		for _, id := range found {
			if slices.Contains(all, id) {
				return nil, fmt.Errorf("%w: both %s and %s have a letter with id %d, so name one as dead_topic", catalog.ErrInvalid, topics[0].Name, t.Name, id)
			}
		}
		shares, all = append(shares, found), append(all, found...)
	}
	if id, ok := lacking(ids, all); ok {
		return nil, fmt.Errorf("%w: message %d is not a dead letter of channel %s, or was already resent or dropped", ErrNoMessage, id, o.Channel)
	}
	return shares, nil
}

// setAside gives t its AsideChannel.
func (a *Admin) setAside(ctx context.Context, t *catalog.Topic) error {
	switch ch, ok := t.Channel(AsideChannel); {
	case !ok:
		return a.OpenChannel(ctx, catalog.CreateChannel{Topic: t.Name, Channel: AsideChannel, Aside: true})
	case !ch.Aside:
		return fmt.Errorf("%w: topic %s has an ordinary channel called %s, a name that is needed to keep track of its letters", catalog.ErrInvalid, t.Name, ch.Name)
	}
	return nil
}
