package broker

import (
	"fmt"
	"math/rand/v2"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/partition"
)

// callID names a forwarded batch or consumer. Ids start at random, so that a late
// answer to an earlier life of the node matches none.
type callID uint64

// forwards is the batches that this node has sent to leaders, and awaits answers to.
type forwards struct {
	mu      sync.Mutex
	last    callID
	pending map[callID]forwarded
}

type forwarded struct {
	to   catalog.NodeID
	done Confirmer
}

func (f *forwards) init() { f.last, f.pending = rand.N[callID](1<<62), map[callID]forwarded{} }

// forward sends b to a partition's leader. Either it returns an error, or done is confirmed later.
//
//	id | topic | partition | width | producer | sequence | trusted | records
func (p *peers) forward(to catalog.NodeID, topic catalog.TopicID, number message.Partition, b message.Batch, trusted bool, done Confirmer) error {
	f := &p.forwards
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last++
	head := codec.Append(nil, uint64(f.last), uint64(topic), uint64(number), uint64(b.Width), uint64(b.Producer), uint64(b.Sequence))
	head = codec.Append(codec.AppendFlag(head, trusted), len(b.Records))
	if !p.mesh.Send(to, kindPublish, head, b.Records) {
		return fmt.Errorf("%w: its leader, node %d, cannot be reached", ErrNotWritable, to)
	}
	f.pending[f.last] = forwarded{to, done}
	return nil
}

func (p *peers) receivePublish(from catalog.NodeID, d *codec.Decoder) error {
	done := &farConfirmer{p, from, codec.Next[callID](d)}
	t, number := p.b.withID(codec.Next[catalog.TopicID](d)), codec.Next[message.Partition](d)
	b := message.Batch{Width: codec.Next[int](d), Producer: codec.Next[message.ProducerID](d), Sequence: codec.Next[message.Sequence](d)}
	check, trusted := p.b.config.checkSize, d.Flag()
	if trusted {
		check = trust
	}
	b.Records = d.Bytes()
	if err := d.Close(); err != nil {
		return fmt.Errorf("forwarded batch: %w", err)
	}
	_, err := p.b.config.inspect(&b, check)
	if err == nil && t == nil {
		err = ErrNotLeader
	}
	if err == nil {
		err = t.store(number, b, trusted, done)
	}
	if err != nil {
		done.Confirm(message.Receipt{}, err)
	}
	return nil
}

// farConfirmer answers the node that forwarded a batch.
type farConfirmer struct {
	peers *peers
	to    catalog.NodeID
	id    callID
}

// Confirm sends:
//
//	id | message id | position | size | 1 + the error's place in refusals, or 0 | its text
func (c *farConfirmer) Confirm(r message.Receipt, err error) {
	b := codec.Append(nil, uint64(c.id), uint64(r.ID), uint64(r.Position), uint64(r.Size), uint64(indexIn(refusals, err)+1))
	var text string
	if err != nil {
		text = err.Error()
	}
	c.peers.mesh.Send(c.to, kindReceipt, codec.AppendBytes(b, []byte(text)))
}

func (f *forwards) receiveReceipt(d *codec.Decoder) error {
	id := codec.Next[callID](d)
	r := message.Receipt{ID: codec.Next[message.ID](d), Position: codec.Next[message.Position](d), Size: codec.Next[uint32](d)}
	kind, text := codec.Next[uint8](d), string(d.Bytes())
	if err := d.Close(); err != nil {
		return fmt.Errorf("receipt: %w", err)
	}
	var err error
	if kind > 0 && int(kind) <= len(refusals) {
		err = remoteError{refusals[kind-1], text}
	} else if text != "" {
		err = remoteError{partition.ErrInDoubt, text}
	}
	f.mu.Lock()
	call, ok := f.pending[id]
	delete(f.pending, id)
	f.mu.Unlock()
	if ok {
		call.done.Confirm(r, err)
	}
	return nil
}

// abandon gives up on the answers of a node whose link is gone.
func (f *forwards) abandon(node catalog.NodeID) {
	var lost []Confirmer
	f.mu.Lock()
	for id, call := range f.pending {
		if call.to == node {
			lost = append(lost, call.done)
			delete(f.pending, id)
		}
	}
	f.mu.Unlock()
	for _, done := range lost {
		done.Confirm(message.Receipt{}, fmt.Errorf("%w: the link to its leader, node %d, was lost", partition.ErrInDoubt, node))
	}
}
