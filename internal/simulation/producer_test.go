package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
	"example.com/strand/internal/segment"
)

const (
	mostOutstanding = 4
	retryAfter      = 700 * ms
)

// note is a message.
type note struct {
	id         uint32
	topic      *topic
	key        *key
	prev, next *note // of its key
	batch      *batch
	fates      [mostChannels]fate
	tag        string
	message.Terms
}

func (n *note) record() *message.Record {
	r := &message.Record{Key: n.key.name, Body: append(be.AppendUint32(nil, n.id), make([]byte, pick(n.topic.w, 0, 0, 40, n.key.mostBytes))...), Terms: n.Terms}
	if n.tag != "" {
		r.Headers = fmt.Appendf(nil, `{"##client_dispatch_tag":%q,"kind":%[1]q}`, n.tag)
	}
	return r
}

func (n *note) filteredOut(ch catalog.Channel) bool { return ch.Filter != "" && n.tag == noiseTag }

func (n *note) String() string { return fmt.Sprintf("message %d of key %s", n.id, n.key.name) }

// key belongs to one producer, so its messages have one right order.
type key struct {
	name      []byte
	last      *note
	mostBytes int // of a body
}

func (w *world) noteOf(r *message.Record) *note { return w.notes[be.Uint32(r.Body)] }

// producer never gives a message up. When its topic grows it lets all its
// batches end before it routes any more, as a client does.
type producer struct {
	w     *world
	topic *topic
	keys  []*key
	view  *catalog.Topic // which may be stale
	held  []*note
	lanes []*lane
}

// lane is a producer's batches for one partition.
type lane struct {
	*producer
	shard    *shard
	id       message.ProducerID
	sequence message.Sequence
	batches  []*batch // from the first that has no receipt
	retryAt  time.Duration
}

type batch struct {
	message.Batch
	notes    []*note
	attempts int
	answered bool   // its producer has a receipt
	stored   *entry // as first confirmed
}

func newProducer(t *topic) *producer {
	p := &producer{w: t.w, topic: t, view: t.spec}
	for range pick(t.w, 1, 2, 4) {
		p.keys = append(p.keys, p.newKey())
	}
	return p
}

func (p *producer) newKey() *key {
	return &key{name: fmt.Appendf(nil, "%08x", p.w.rng.Uint32()), mostBytes: 600}
}

func (p *producer) publish(k *key) *note {
	n := &note{id: uint32(len(p.w.notes)), topic: p.topic, key: k, prev: k.last}
	if k.last != nil {
		k.last.next = n
	}
	k.last, p.w.notes, p.held = n, append(p.w.notes, n), append(p.held, n)
	return n
}

// burst publishes a few batches within d.
func (p *producer) burst(d time.Duration) {
	for range 1 + p.w.rng.IntN(4) {
		p.w.after(p.w.upTo(d), func() {
			for range pick(p.w, 1, 1, 2) {
				n := p.publish(pick(p.w, p.keys...))
				if n.Terms = p.topic.someTerms(); p.w.sorts {
					n.tag = pick(p.w, "", "", wantedTag, wantedTag, noiseTag)
				}
			}
			p.route()
		})
	}
}

// route makes batches of the messages that are held, unless the lanes must drain first.
func (p *producer) route() {
	width := len(p.view.Partitions)
	if width != len(p.lanes) {
		if slices.ContainsFunc(p.lanes, func(l *lane) bool { return len(l.batches) > 0 }) {
			return
		}
		p.lanes = nil
		for _, s := range p.topic.shards[:width] {
			p.lanes = append(p.lanes, &lane{producer: p, shard: s, id: message.ProducerID(p.w.rng.Uint64() | 1)})
		}
		slices.SortFunc(p.held, func(a, b *note) int { return cmp.Compare(a.id, b.id) })
	}
	for _, l := range p.lanes {
		b := &batch{Batch: message.Batch{Producer: l.id, Sequence: l.sequence + 1, Width: width}}
		for _, n := range p.held {
			if message.PartitionOf(n.key.name, width) == l.shard.number {
				b.Add(n.record())
				b.notes, n.batch = append(b.notes, n), b
			}
		}
		if b.Count > 0 {
			l.sequence, l.batches = b.Sequence, append(l.batches, b)
			l.send(false)
		}
	}
	p.held = nil
}

// send sends the batches of the window that have not gone yet, or all again.
func (l *lane) send(again bool) {
	w := l.w
	var due []*batch
	for _, b := range l.batches[:min(len(l.batches), mostOutstanding)] {
		if again || b.attempts == 0 {
			b.attempts++
			due = append(due, b)
		}
	}
	if len(due) == 0 {
		return
	}
	if l.retryAt <= w.now {
		l.retryAt = w.now + w.upTo(retryAfter)
		w.schedule(l.retryAt, nil, memory, l.retry)
	}
	if p := w.node(l.view.Partitions[l.shard.number].Leader).process; p != nil {
		p.after(w.lag(w.linkTime), memory, func() { l.arrive(p, due) })
	}
}

func (l *lane) retry() {
	if len(l.batches) > 0 {
		l.lookUp()
		l.send(true)
	}
}

// lookUp asks any node for its view of the topic, however far behind that is.
func (p *producer) lookUp() {
	if spec := pick(p.w, p.w.nodes...).catalog.Topic(p.topic.name); spec != nil && len(spec.Partitions) >= len(p.view.Partitions) {
		p.view = spec
	}
}

func (l *lane) arrive(p *process, batches []*batch) {
	r := p.replicas[l.shard]
	if r == nil {
		return
	}
	leader, err := r.Leader()
	if err != nil {
		return
	}
	for _, b := range batches {
		_ = leader.Publish(b.Batch, &attempt{l, b, r, r.placement().Epoch}) // a refusal is tried again
	}
}

type attempt struct {
	*lane
	batch *batch
	at    *replica
	epoch segment.Epoch
}

// Confirm implements partition.Confirmer.
func (a *attempt) Confirm(receipt message.Receipt, err error) {
	w, b := a.w, a.batch
	if w.story != nil {
		w.tell("%s node %d answers batch %d %v: offset %d, error %v", a.shard.dir, a.at.p.id, b.Sequence, b.notes, receipt.ID.Offset(), err)
	}
	switch {
	case err == nil:
		if w.totals[confirms]++; b.stored != nil {
			w.totals[duplicates]++
		}
		a.shard.checkConfirm(a.at, a.epoch, b, receipt)
	case errors.Is(err, partition.ErrInDoubt):
		w.totals[doubts]++
		return
	case !errors.Is(err, partition.ErrRegrown):
		return
	}
	if w.healed || w.chance(0.95) {
		w.after(w.lag(w.linkTime), func() { a.answer(b, err == nil) })
	}
}

func (l *lane) answer(b *batch, stored bool) {
	if b.answered = b.answered || stored; len(l.batches) == 0 || l.batches[0] != b {
		return
	}
	for len(l.batches) > 0 && l.batches[0].answered {
		l.batches = l.batches[1:]
	}
	if !b.answered {
		l.w.totals[reroutes]++
		for _, b := range l.batches {
			l.held = append(l.held, b.notes...)
		}
		l.batches, l.view = nil, l.topic.spec
	}
	l.send(false)
	l.route()
}
