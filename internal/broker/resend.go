package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/strand/internal/admin"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// aside returns the channel that knows which of the topic's letters are still dead, or zero.
func (s site) aside() catalog.ChannelID {
	if ch, _ := s.topic.Spec().Channel(admin.AsideChannel); ch.Aside {
		return ch.ID
	}
	return 0
}

// nextDead passes over the letters, from o on, that were resent or dropped.
func (s site) nextDead(o message.Offset) (message.Offset, error) {
	if id := s.aside(); id != 0 {
		return s.NextUnfinished(id, o)
	}
	return o, nil
}

// isDead reports whether m last died at origin, and has been neither resent nor dropped.
func (s site) isDead(m *stored, origin admin.Origin) (latest message.Death, dead bool, err error) {
	if m.Channel != 0 { // it was sent back to this topic, and is alive here
		return latest, false, nil
	}
	deaths := message.Deaths(m.Headers)
	if len(deaths) == 0 || deaths[0].Topic != message.LocalName(origin.Topic) || deaths[0].Channel != origin.Channel {
		return latest, false, nil
	}
	next, err := s.nextDead(m.id.Offset())
	return deaths[0], next == m.id.Offset(), err
}

// remains is a dead letter as it lies in its topic.
type remains struct {
	message.Record
	id     message.ID
	diedIn message.Partition
}

func idsOf(letters []remains) (ids []message.ID) {
	for i := range letters {
		ids = append(ids, letters[i].id)
	}
	return ids
}

// exhume reads one piece of the log, from an offset on and before end. It returns the letters
// there that d is about, and the offset to go on from.
func (s site) exhume(d *admin.Disposal, next, end message.Offset) (found []remains, _ message.Offset, err error) {
	ids := s.own(d.IDs)
	if len(d.IDs) > 0 {
		i, _ := slices.BinarySearch(ids, message.NewID(s.number, next))
		if i == len(ids) {
			return nil, end, nil
		}
		next = ids[i].Offset()
	}
	if next, err = s.nextDead(next); err != nil {
		return nil, 0, err
	}
	runs, err := s.Read(next, pieceBytes)
	if err != nil || len(runs) == 0 {
		return nil, end, err
	}
	for m := range messagesOf(runs...) {
		if next = m.id.Offset() + 1; next > end {
			break
		}
		if _, named := slices.BinarySearch(ids, m.id); !named && len(ids) > 0 {
			continue
		}
		death, dead, err := s.isDead(m, d.Origin)
		if err != nil {
			return nil, 0, err
		}
		if dead {
			found = append(found, remains{m.Record, m.id, death.ID.Partition()})
		}
	}
	return found, min(next, end), nil
}

func (s site) ends(context.Context, admin.None) (admin.Cursor, error) {
	return admin.Cursor{s.place(): uint64(s.Extent().End)}, nil
}

func (s site) siftDead(_ context.Context, d admin.Disposal) (ids []message.ID, err error) {
	for next, end := message.Offset(0), s.Extent().End; next < end && err == nil; {
		var found []remains
		found, next, err = s.exhume(&d, next, end)
		ids = append(ids, idsOf(found)...)
	}
	return ids, err
}

// dispose resends or drops letters until the stint is over, but always gets a little further.
func (s site) dispose(_ context.Context, d admin.Disposal) (done admin.Disposed, err error) {
	next, end := message.Offset(d.From[s.place()]), message.Offset(d.Ends[s.place()])
	for next < end {
		var count int
		if count, next, err = s.disposePiece(&d, next, end); err != nil {
			return done, err
		}
		if done.Count += count; next < end && time.Now().After(s.until) {
			done.Left = []message.Partition{s.number}
			break
		}
	}
	done.Next = admin.Cursor{s.place(): uint64(next)}
	return done, nil
}

// disposePiece finishes each letter only once its copy is confirmed. So that none
// is sent twice, calls take turns, and a piece is seen through if its caller leaves.
func (s site) disposePiece(d *admin.Disposal, next, end message.Offset) (count int, _ message.Offset, err error) {
	b := s.topic.b
	defer b.resending.lock(dirOf(s.topic.id, s.number))()
	ctx, cancel := context.WithTimeout(b.running, admin.Timeout)
	defer cancel()
	aside := s.aside()
	if aside == 0 {
		return 0, 0, fmt.Errorf("%w: %s has been deleted", catalog.ErrChannelNotFound, admin.AsideChannel)
	}
	if s.topic.Spec().Paused { // its channels could not finish the latest letters
		return 0, 0, fmt.Errorf("%w: the topic is paused", catalog.ErrInvalid)
	}
	found, next, err := s.exhume(d, next, end)
	if err != nil || len(found) == 0 {
		return 0, next, err
	}
	if d.Fate == admin.Resend {
		found, err = b.sendBack(ctx, d.Origin, found)
	}
	gone := offsetsOf(idsOf(found))
	count, failure := s.insist(ctx, func(done Confirmer) (int, error) { return s.Steer(aside, partition.Skip, gone, nil, done) })
	return count, next, cmp.Or(err, failure)
}

// sendBack publishes letters for their channel alone, and returns those that are confirmed.
func (b *Broker) sendBack(ctx context.Context, origin admin.Origin, letters []remains) (sent []remains, err error) {
	t, err := b.Topic(ctx, origin.Topic, Refuse)
	if err != nil {
		return nil, err
	}
	spec := t.Spec()
	ch, ok := spec.Channel(origin.Channel)
	if !ok {
		return nil, fmt.Errorf("%w: %q in topic %s", catalog.ErrChannelNotFound, origin.Channel, spec.Name)
	}
	shares := map[message.Partition][]remains{}
	for _, r := range letters {
		// A producer that chose the partition by a key of its own expects the letter there.
		number := r.diedIn % message.Partition(len(spec.Partitions))
		if len(r.Key) > 0 && !spec.OwnHash {
			number = message.PartitionOf(r.Key, len(spec.Partitions))
		}
		r.Terms = message.Terms{Channel: uint64(ch.ID)}
		shares[number] = append(shares[number], r)
	}
	numbers := slices.Collect(maps.Keys(shares))
	stored, errs := make([]int, len(numbers)), make([]error, len(numbers))
	inParallel(len(numbers), func(i int) { stored[i], errs[i] = b.sendShare(ctx, t, numbers[i], shares[numbers[i]]) })
	for i, number := range numbers {
		sent = append(sent, shares[number][:stored[i]]...)
	}
	return sent, cmp.Or(errs...)
}

// sendShare publishes one partition's letters as a batch, which has one outcome and keeps
// their order. A full channel gets the first that fit. It returns how many are confirmed.
func (b *Broker) sendShare(ctx context.Context, t *Topic, number message.Partition, letters []remains) (int, error) {
	var batch message.Batch
	for i := range letters {
		batch.Add(&letters[i].Record)
	}
	w := NewWaiter()
	err := b.republish(ctx, t, number, batch, w)
	if err == nil {
		_, err = w.Wait(ctx)
	}
	switch {
	case err == nil:
		return len(letters), nil
	case !errors.Is(err, ErrFull) || len(letters) == 1:
		return 0, fmt.Errorf("publishing to topic %s: %w", t.name, err)
	}
	first, err := b.sendShare(ctx, t, number, letters[:len(letters)/2])
	if err != nil {
		return first, err
	}
	rest, err := b.sendShare(ctx, t, number, letters[first:])
	return first + rest, err
}
