package simulation

import (
	"math"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

// replay moves a channel back to the start of its log.
const replay partition.Action = "replay"

// order is what an operator asked of a leader. It may take effect without being confirmed.
type order struct {
	at        *replica
	epoch     segment.Epoch
	channel   int
	action    partition.Action
	notes     []*note // none for all that are delayed
	confirmed int64   // by the leader's clock; until then, the end of time
}

// Confirm implements partition.Confirmer.
func (o *order) Confirm(_ message.Receipt, err error) {
	if err == nil {
		o.confirmed = o.at.p.wall()
		o.at.p.w.totals[orders]++
	}
}

func (o *order) is(a partition.Action, n *note, channel int) bool {
	return o.action == a && o.channel == channel && (o.notes == nil || slices.Contains(o.notes, n))
}

// released reports whether an operator may have cut x short.
func (s *shard) released(n *note, channel int, x wait) bool {
	return slices.ContainsFunc(s.orders, func(o *order) bool {
		return (o.is(partition.Retry, n, channel) || o.is(replay, n, channel)) && (o.epoch > x.epoch || o.epoch == x.epoch && o.confirmed >= x.from)
	})
}

// dropped reports whether an operator may have had n dropped, by an epoch.
func (s *shard) dropped(n *note, channel int, by segment.Epoch) bool {
	f := &n.fates[channel]
	return slices.ContainsFunc(s.orders, func(o *order) bool {
		return o.is(partition.Skip, n, channel) && o.epoch <= by && (o.notes != nil || n.Delay > 0 || f.taken > 0)
	})
}

func (s *shard) ordered(a partition.Action, n *note, channel int) bool {
	return slices.ContainsFunc(s.orders, func(o *order) bool { return o.is(a, n, channel) })
}

// onLeader runs f, which may use the disk, if the partition has a leader just then.
func (s *shard) onLeader(f func(*replica)) {
	p := s.w.node(s.placement().Leader).process
	if p == nil {
		return
	}
	p.after(0, task, func() {
		if r := p.replicas[s]; r != nil {
			if leading, err := r.Leader(); err == nil && leading == r.leading {
				f(r)
			}
		}
	})
}

func (w *world) meddle(*node) {
	s := pick(w, pick(w, w.topics...).shards...)
	s.onLeader(func(r *replica) {
		channel := w.rng.IntN(len(r.spec.Channels))
		var offsets []message.Offset
		for o := range r.leading.Extent().End {
			if n := s.logs[r.p.id].noteAt(o); w.chance(0.05) || len(n.fates[channel].logged) == 0 && w.chance(0.5) {
				offsets = append(offsets, o)
			}
		}
		switch {
		case offsets != nil && w.chance(0.6):
			r.command(channel, pick(w, partition.Retry, partition.Skip, partition.DeadLetter), offsets...)
		case r.spec.Channels[channel].Order == catalog.OrderNone && w.chance(0.3):
			r.command(channel, replay)
		default:
			r.command(channel, pick(w, partition.Retry, partition.Skip))
		}
	})
}

// command has a leader act on some messages or, with none, on all that are delayed.
func (r *replica) command(channel int, a partition.Action, offsets ...message.Offset) {
	s, id := r.shard, r.spec.Channels[channel].ID
	o := &order{at: r, epoch: r.placement().Epoch, channel: channel, action: a, confirmed: math.MaxInt64}
	for _, offset := range offsets {
		o.notes = append(o.notes, s.logs[r.p.id].noteAt(offset))
	}
	s.orders = append(s.orders, o)
	var err error
	switch {
	case a == replay:
		r.leading.Seek(id, 0, o)
	case offsets == nil:
		_, err = r.leading.SteerDelayed(id, a, r.leading.Extent().End, o)
	default:
		_, err = r.leading.Steer(id, a, offsets, nil, o)
	}
	if s.w.tell("%s node %d is told to %s %v on channel %d: error %v", s.dir, r.p.id, a, offsets, channel, err); err != nil {
		s.orders = slices.DeleteFunc(s.orders, func(other *order) bool { return other == o })
	}
}

// releaseAll ends the delays that would outlast the run.
func (w *world) releaseAll() {
	for _, t := range w.topics {
		for channel := range t.spec.Channels {
			if slices.ContainsFunc(w.notes, func(n *note) bool { return n.topic == t && n.sleeps(channel) }) {
				for _, s := range t.shards {
					s.release(channel, len(s.orders))
				}
			}
		}
	}
	w.awake = true
}

// release asks until one of the orders that follow the first few is confirmed.
func (s *shard) release(channel, earlier int) {
	if !slices.ContainsFunc(s.orders[earlier:], func(o *order) bool { return o.channel == channel && o.confirmed != math.MaxInt64 }) {
		s.onLeader(func(r *replica) { r.command(channel, partition.Retry) })
		s.w.after(time.Second, func() { s.release(channel, earlier) })
	}
}
