package partition

import (
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// child is a partition that took over some of this one's keys when the topic
// grew, and is waiting to hear about the barrier.
type child struct {
	number message.Partition
	catalog.Origin
}

func childrenOf(t *catalog.Topic, parent message.Partition) (children []child) {
	if t.GrownAt == 0 {
		return nil
	}
	for i := range t.Partitions {
		if o := t.Partitions[i].Origin; o != nil && o.Parent == parent && (!o.Open || len(o.Gated) > 0) {
			children = append(children, child{message.Partition(i), *o})
		}
	}
	return children
}

// passBarriers tells each child once the barrier is safe, and as channels pass it.
func (p *Partition) passBarriers() {
	for i := range p.children {
		c := &p.children[i]
		opens := !c.Open
		if opens {
			if p.state.width < len(p.topic.Partitions) || !p.leader.MayConfirm() {
				continue
			}
			c.Open, c.Barrier = true, p.state.barrier
		}
		if !p.fsync {
			c.Barrier = min(c.Barrier, p.state.barrier) // a power cut may have taken the first
		}
		var passed []catalog.ChannelID
		for _, id := range c.Gated {
			// A channel that is held back here has not finished what this partition's own parent had.
			if cursor := p.state.cursors[id]; cursor != nil && cursor.Floor() >= c.Barrier && !p.placement().Gates(id) {
				passed = append(passed, id)
			}
		}
		if opens || len(passed) > 0 {
			c.Gated = slices.DeleteFunc(slices.Clone(c.Gated), func(id catalog.ChannelID) bool { return slices.Contains(passed, id) })
			p.env.Propose(catalog.PassBarrier{Ref: p.topic.Ref(c.number), Barrier: c.Barrier, Channels: passed})
		}
	}
}

// limitOf is the end of what ch may see.
func (p *Partition) limitOf(ch *liveChannel) message.Offset {
	if ch.window.Order() != catalog.OrderNone && p.placement().Gates(ch.spec.ID) {
		return 0
	}
	return p.limit()
}
