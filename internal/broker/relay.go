package broker

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// A forwarded consumer is a relay on its own node and a guest at the leader.
// Each frame between them is varints: the relay's id, a verb, and its fields.
type relayVerb uint8

const (
	// To the leader:
	verbAttach  relayVerb = iota // topic, partition, epoch, channel, timeout, longest timeout, sequential, tag, filter, host
	verbFetch                    // limit
	verbFinish                   // first id, count of at most 65535
	verbRequeue                  // id, delay
	verbReject                   // id, delay, tentative, reason, detail
	verbTouch                    // id
	verbDetach

	// From it:
	verbOffer
	verbRuns      // messages put in flight; count of runs, each id, position, time, attempts, count, records
	verbTimedOut  // count
	verbWithdrawn // count
	verbFinished  // count of those that were in flight
	verbRequeued  // one that was, or was rejected
	verbDropped
)

type relayKey struct {
	node catalog.NodeID // the other one
	id   callID
}

func (k relayKey) frame(verb relayVerb, fields ...uint64) []byte {
	return codec.Append(codec.Append(nil, uint64(k.id), uint64(verb)), fields...)
}

func appendTexts(frame []byte, texts ...string) []byte {
	for _, text := range texts {
		frame = codec.AppendBytes(frame, []byte(text))
	}
	return frame
}

// relays is the forwarded consumers that this node has a part in.
type relays struct {
	mu     sync.Mutex
	last   callID
	out    map[relayKey]*relay
	guests map[relayKey]*guest
}

func (r *relays) init() {
	r.last, r.out, r.guests = rand.N[callID](1<<62), map[relayKey]*relay{}, map[relayKey]*guest{}
}

// abandon ends those that went over a link that is gone.
func (r *relays) abandon(node catalog.NodeID) {
	r.mu.Lock()
	out, guests := maps.Clone(r.out), maps.Clone(r.guests)
	r.mu.Unlock()
	for key, relay := range out {
		if key.node == node {
			relay.drop()
		}
	}
	for key, g := range guests {
		if key.node == node {
			g.leave()
		}
	}
}

// relay stands for a partition.Consumer on another node. Only the leader knows
// whether an answer is good, so its credit comes back with the leader's word.
type relay struct {
	relayKey
	peers   *peers
	source  *source
	fetched chan fetched
	gone    chan struct{}
}

type fetched struct {
	runs []message.Run
	n    int
}

// relay attaches src to a partition that leader leads.
func (p *peers) relay(leader catalog.NodeID, topic catalog.TopicID, channel catalog.ChannelID, terms partition.Terms, src *source) (*relay, error) {
	p.relays.mu.Lock()
	defer p.relays.mu.Unlock()
	p.relays.last++
	r := &relay{relayKey{leader, p.relays.last}, p, src, make(chan fetched, 1), make(chan struct{})}
	attach := r.frame(verbAttach, uint64(topic), uint64(src.number), uint64(src.epoch), uint64(channel), uint64(terms.Timeout), uint64(terms.MaxTimeout))
	if !r.send(appendTexts(codec.AppendFlag(attach, terms.Sequential), terms.Tag, terms.Filter, terms.Host)) {
		return nil, ErrNotLeader
	}
	p.relays.out[r.relayKey] = r
	return r, nil
}

func (r *relay) send(frame []byte) bool { return r.peers.mesh.Send(r.node, kindGuest, frame) }

func (r *relay) Fetch(runs []message.Run, limit int) ([]message.Run, int) {
	r.send(r.frame(verbFetch, uint64(limit)))
	select {
	case f := <-r.fetched:
		return append(runs, f.runs...), f.n
	case <-r.gone:
		return runs, 0
	}
}

func (r *relay) Finish(spans []message.Span, strays []message.ID) []message.ID {
	for _, s := range spans {
		for s.Count > 0 {
			n := min(s.Count, math.MaxUint16)
			r.send(r.frame(verbFinish, uint64(s.First), uint64(n)))
			s.First, s.Count = s.First+message.ID(n), s.Count-n
		}
	}
	return strays
}

func (r *relay) Requeue(id message.ID, delay time.Duration) bool {
	return r.send(r.frame(verbRequeue, uint64(id), uint64(delay)))
}

func (r *relay) Reject(id message.ID, why message.Rejection) bool {
	frame := codec.AppendFlag(r.frame(verbReject, uint64(id), uint64(why.Delay)), why.Tentative)
	return r.send(appendTexts(frame, string(why.Reason), why.Detail))
}

func (r *relay) Touch(id message.ID) bool { return r.send(r.frame(verbTouch, uint64(id))) }

func (r *relay) Detach() { r.forget() }

func (r *relay) drop() {
	if r.forget() {
		r.source.Dropped(ErrNotLeader)
	}
}

// forget detaches the relay, and reports whether it was still attached.
func (r *relay) forget() bool {
	all := &r.peers.relays
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.out[r.relayKey] == nil {
		return false
	}
	delete(all.out, r.relayKey)
	close(r.gone)
	r.send(r.frame(verbDetach))
	return true
}

func (p *peers) fromHost(from catalog.NodeID, d *codec.Decoder) error {
	key, verb := relayKey{from, codec.Next[callID](d)}, codec.Next[relayVerb](d)
	p.relays.mu.Lock()
	r := p.relays.out[key]
	p.relays.mu.Unlock()
	if r == nil {
		return nil
	}
	switch verb {
	case verbOffer:
		r.source.Offer()
	case verbRuns:
		if f := decodeRuns(d); d.Close() == nil && len(r.fetched) == 0 {
			r.fetched <- f
		}
	case verbTimedOut:
		r.source.TimedOut(codec.Next[int](d))
	case verbWithdrawn:
		r.source.Withdrawn(codec.Next[int](d))
	case verbFinished:
		r.source.finished(codec.Next[int](d))
	case verbRequeued:
		r.source.requeued()
	case verbDropped:
		r.drop()
	default:
		d.Fail()
	}
	if err := d.Close(); err != nil {
		return fmt.Errorf("answer %d to a forwarded consumer: %w", verb, err)
	}
	return nil
}

func decodeRuns(d *codec.Decoder) fetched {
	f := fetched{n: codec.Next[int](d)}
	for left := d.Len(); left > 0 && len(d.Rest()) > 0; left-- {
		run := message.Run{
			ID: codec.Next[message.ID](d), Position: codec.Next[message.Position](d), Time: codec.Next[int64](d),
			Attempts: codec.Next[uint16](d), Count: codec.Next[int](d), Records: d.Bytes(),
		}
		if f.runs = append(f.runs, run); !wellFormed(&run) {
			d.Fail()
		}
	}
	return f
}

// wellFormed checks a run's records, which doors take on trust.
func wellFormed(run *message.Run) bool {
	var r message.Record
	n := 0
	for rest := run.Records; len(rest) > 0; n++ {
		size, err := r.Decode(rest)
		if err != nil {
			return false
		}
		rest = rest[size:]
	}
	return n == run.Count
}
