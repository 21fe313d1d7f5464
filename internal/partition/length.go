package partition

import (
	"fmt"
	"slices"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// exceeds reports whether ch would be over its limit with the messages below end, and so many more bytes.
func (ch *liveChannel) exceeds(end message.Offset, more int64) bool {
	messages, bytes := ch.window.Length(end)
	limit := &ch.spec.Policy
	return limit.MaxMessages > 0 && messages > limit.MaxMessages || limit.MaxBytes > 0 && bytes+more > limit.MaxBytes
}

// measuring reports whether a channel can refuse publishes, and does not yet know how long it is.
func (p *Partition) measuring() bool {
	if !p.leader.Established() || len(p.seeking) > 0 {
		return p.topic.Refuses()
	}
	return p.refusing && slices.ContainsFunc(p.channels, func(ch *liveChannel) bool {
		return ch.spec.Policy.Refuses() && ch.spec.Policy.MaxBytes > 0 && ch.sifted < ch.backlog && p.maySift(ch)
	})
}

// roomFor says why b cannot follow tip, if a channel's length limit refuses it.
func (p *Partition) roomFor(b *message.Batch, tip segment.Tip) (err error) {
	var bodies int64
	var only catalog.ChannelID // the one that they are all for, if they are sent back
	for r := range message.Records(b.Records) {
		bodies, only = bodies+int64(len(r.Body)), catalog.ChannelID(r.Channel)
	}
	ahead := p.inbound.between(p.end.Offset, tip.Offset)
	for _, ch := range p.channels {
		// What is committed and has yet to be sifted counts with its keys and headers.
		unweighed := ahead + int64(p.end.Position-min(ch.siftedTo, p.end.Position))
		if !ch.spec.Policy.Refuses() || only != 0 && only != ch.spec.ID || !ch.exceeds(tip.Offset+message.Offset(b.Count), unweighed+bodies) {
			continue
		}
		err = fmt.Errorf("%w: %s of topic %s", ErrFull, ch.spec.Name, p.topic.Name)
		// A dead letter is parked or tried again by its sender, so each refusal would make a copy.
		if ch.window.Refused(b.Count); ch.spec.Policy.Overflow == catalog.RefuseAndDeadLetter && only == 0 && !message.DeadLetters(b.Records) {
			p.mournRefused(ch, b)
		}
	}
	if err == nil {
		p.inbound.add(tip.Offset, bodies)
	}
	return err
}

// inbound is the size of the bodies in the batches that roomFor has let in.
type inbound struct {
	batches []inboundBatch
	bytes   int64
}

type inboundBatch struct {
	offset message.Offset
	bytes  int64
}

func (in *inbound) add(o message.Offset, bytes int64) {
	in.batches, in.bytes = append(in.batches, inboundBatch{o, bytes}), in.bytes+bytes
}

// between forgets the batches that are committed or were taken back, and returns the size of the rest.
func (in *inbound) between(committed, tip message.Offset) int64 {
	for len(in.batches) > 0 && in.batches[0].offset < committed {
		in.bytes, in.batches = in.bytes-in.batches[0].bytes, in.batches[1:]
	}
	for n := len(in.batches) - 1; n >= 0 && in.batches[n].offset >= tip; n-- {
		in.bytes, in.batches = in.bytes-in.batches[n].bytes, in.batches[:n]
	}
	return in.bytes
}

func (p *Partition) nextCull(ch *liveChannel, _ channel.Now) (time.Duration, bool) {
	return 0, ch.spec.Policy.Overflow == catalog.DropOldest && ch.exceeds(ch.sifted, 0) && ch.window.MayKill() && ch.window.Oldest(ch.unreadable) < ch.sifted
}

// cull drops the oldest messages of a channel that is over its limit.
func (p *Partition) cull(ch *liveChannel, r *segment.Reader) {
	oldest := ch.window.Oldest(ch.unreadable)
	entries, next := p.browse(ch, r, oldest, sweepBytes/8)
	if next > oldest {
		ch.unreadable = next
	}
	var w walker
	for i := range entries {
		e := &entries[i]
		for o := ch.window.Oldest(ch.unreadable); o >= e.Offset && o < endOf(e); o = ch.window.Oldest(ch.unreadable) {
			if _, over := p.nextCull(ch, channel.Now{}); !over {
				return
			}
			w.walk(e, o)
			ref := w.ref(e)
			ch.window.Overflow(&ref)
		}
	}
}
