package partition

import (
	"errors"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

// A follower that is rebuilt gets the leader's delayed index page by page, and then
// the entries. The index changes meanwhile, but every change is in one of those.

const pageMessages = 4096

// needsRestock reports whether a log that starts at base needs messages that its entries do not have.
func needsRestock(base segment.Base) bool {
	j := &journal{state: newState()}
	return recovery{j}.Restore(base.Snapshot) == nil && j.state.hasShelved()
}

// stocktake is how far a follower has been sent the index.
type stocktake struct {
	channel catalog.ChannelID
	from    delay.Key
	welcome bool // the follower has answered the last message
}

// sendStock has a task send a follower its next page.
func (p *Partition) sendStock(peer *replication.Peer, f *feed) {
	if !f.stock.welcome {
		return
	}
	f.reading = true
	next := stocktake{channel: f.stock.channel, from: f.stock.from}
	p.env.Go(func() {
		page, err := next.read(p.index)
		p.resume(peer, f, func() {
			if f.reading, f.stock = false, &next; err != nil {
				p.shelfFailed(err)
				peer.Lose()
				return
			}
			if p.send(peer, replication.Message{Kind: replication.Restock, Page: page}); page == nil {
				f.stock = nil
			}
		})
	})
}

// read returns the next page, as the changes that would shelve its messages, or nil after the last.
func (t *stocktake) read(s *shelf) (page []byte, err error) {
	ids, err := s.channels()
	first, _ := slices.BinarySearch(ids, t.channel)
	for _, id := range ids[first:] {
		if id != t.channel {
			t.channel, t.from = id, delay.Key{}
		}
		found, err := s.scan(id, t.from, pageMessages, catchUpBytes)
		for i := range found {
			page, t.from = appendShelve(page, id, &found[i]), after(found[i].Key)
		}
		if err != nil || page != nil {
			return page, err
		}
	}
	return nil, err
}

// restock stores a page of the leader's index.
func (r *Replica) restock(topic *catalog.Topic, page []byte) error {
	j := r.journal
	if j == nil || !r.restocking {
		return errors.New("the leader sent a page of its delayed index out of turn")
	}
	ops, err := opsOf(&segment.Entry{Payload: page})
	if err != nil {
		return err
	}
	if j.shelf.add(0, ops); len(page) > 0 {
		if err := r.env.Admit(len(page)); err != nil {
			return errors.Join(errWatermark, err)
		}
		return j.flushShelf()
	}
	// The file must exist to carry the mark, even if the leader has nothing left.
	j.shelf.add(0, []delay.Op{{Verb: delay.Clear}})
	j.shelf.remark(delay.Mark{Applied: j.end.Index})
	if err := j.flushShelf(); err != nil {
		return err
	}
	r.restocking = false
	return r.reopen(topic)
}
