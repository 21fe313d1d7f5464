package partition

import (
	"errors"

	"example.com/strand/internal/replication"
	"example.com/strand/internal/segment"
)

const catchUpBytes = 1 << 20

// catchUp has a task send a follower its next piece of the files.
func (p *Partition) catchUp(peer *replication.Peer) {
	if !peer.HasRoom() {
		return
	}
	f, rebuild, from := p.feeds[peer.Node], peer.Rebuild, peer.Sent+1
	f.reading = true
	p.env.Go(func() {
		piece := p.readPiece(rebuild, from, f.hint)
		p.resume(peer, f, func() { p.sendPiece(peer, f, &piece) })
	})
}

// resume runs next and goes on shipping, unless the session that f feeds has ended.
func (p *Partition) resume(peer *replication.Peer, f *feed, next func()) {
	p.withPeer(peer.Node, func(now *replication.Peer) {
		if now == peer && peer.Session != 0 && p.feeds[peer.Node] == f {
			next()
			p.ship(peer)
		}
	})
}

// piece is a base to rebuild from, or entries.
type piece struct {
	base    *segment.Base
	entries []segment.Entry
	hint    segment.Hint
	final   bool // it reaches what was the end of the log
	err     error
}

// readPiece is called unlocked.
func (p *Partition) readPiece(rebuild bool, from segment.Index, hint segment.Hint) (r piece) {
	log := p.files
	if !rebuild {
		reader, end := log.NewReader(), log.Tip().Index
		defer reader.Close()
		r.entries, r.hint, r.err = reader.Entries(from, hint, catchUpBytes)
		if r.final = from+segment.Index(len(r.entries)) > end; !errors.Is(r.err, segment.ErrTrimmed) {
			return r
		}
	}
	base, err := log.Base()
	return piece{base: &base, err: err}
}

func (p *Partition) sendPiece(peer *replication.Peer, f *feed, r *piece) {
	f.reading, f.hint = false, r.hint
	switch {
	case r.err != nil:
		if damage, ok := errors.AsType[*segment.Damage](r.err); ok {
			if p.noteDamage(damage); p.placement().IsMember(peer.Node) && !p.bestOfBad {
				p.resign("its log is damaged where another member needs it") // that one has all that was confirmed
			}
		} else {
			p.logger.Error("cannot read the log for a follower; trying again", "node", peer.Node, "error", r.err)
		}
		peer.Lose()
	case r.base != nil:
		peer.Shipped(r.base.Tip.Index, len(r.base.Snapshot))
		p.send(peer, replication.Message{Kind: replication.Rebuild, Base: *r.base, Last: peer.Backlog})
		if needsRestock(*r.base) {
			f.stock = &stocktake{}
		}
	default:
		bytes := p.sendEntries(peer, r.entries)
		if r.final && peer.Session != 0 {
			peer.Near()
		}
		// What came after the session began is not paced, or under a faster load it would
		// never catch up. Nor is a follower that publishes are waiting for.
		if !r.final && peer.Sent < peer.Backlog && !peer.InSync() && p.leader.MayConfirm() {
			f.reading = true
			p.env.AfterFunc(p.env.Throttle.spend(p.env.Now().Mono, bytes), func() {
				p.resume(peer, f, func() { f.reading = false })
			})
		}
	}
}
