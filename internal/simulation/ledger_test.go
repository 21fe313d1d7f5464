package simulation

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/bits"
	"path"
	"slices"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/channel"
	"example.com/strand/internal/codec"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs/crashfs"
)

// The ledger learns what each replica holds from the files as they are synced,
// and so takes no replica's word for it. It reads them as docs/file-formats.md says.
const (
	headBytes      = 56
	headerBytes    = 80
	markerBytes    = 4
	crcBytes       = 4
	changeProgress = 2
	changeSkip     = 3
	changeShelve   = 5
	changeRelease  = 6
	changeUnshelve = 7
	changeSeek     = 8
	resetFlag      = "resetting"
)

var be = binary.BigEndian

// entry is one that some replica has synced. A partition's entries make a tree,
// and a log is the path that ends at one of them.
type entry struct {
	entryID
	before   *entry
	header   [headerBytes - markerBytes - crcBytes]byte
	offset   message.Offset
	time     int64
	notes    []*note
	shelf    shelf
	sought   [mostChannels]segment.Index // the last entry that moved each channel
	syncedBy nodeSet                     // at any time
}

type entryID struct {
	index segment.Index
	epoch segment.Epoch
}

type nodeSet uint8

func (s nodeSet) has(id catalog.NodeID) bool { return s&(1<<id) != 0 }

func (s nodeSet) size() int { return bits.OnesCount8(uint8(s)) }

func (e *entry) copied() bool { return e.syncedBy.size() > 1 }

// at returns the log that ends with e, up to index.
func (e *entry) at(index segment.Index) *entry {
	for e.index > index {
		e = e.before
	}
	return e
}

func (e *entry) holds(other *entry) bool { return e.at(other.index) == other }

// shared returns the last entry that two logs have in common.
func (e *entry) shared(other *entry) *entry {
	for !other.holds(e) {
		e = e.before
	}
	return e
}

// batchAt returns the entry of e's log that has the message at o, or nil.
func (e *entry) batchAt(o message.Offset) *entry {
	for e != nil && (len(e.notes) == 0 || e.offset > o) {
		e = e.before
	}
	if e == nil || o >= e.offset+message.Offset(len(e.notes)) {
		return nil
	}
	return e
}

func (e *entry) noteAt(o message.Offset) *note {
	if e = e.batchAt(o); e == nil {
		return nil
	}
	return e.notes[o-e.offset]
}

// finishing returns the entry of e's log that finishes n on a channel, if one has since that was moved.
func (e *entry) finishing(n *note, channel int) *entry {
	for _, end := range n.fates[channel].logged {
		if end.index > e.sought[channel] && e.holds(end) {
			return end
		}
	}
	return nil
}

// observe is told of a change that is about to be made in n's replica.
func (s *shard) observe(n *node, op crashfs.Op) {
	w, isSegment := s.w, path.Ext(op.Name) == segmentExt
	switch {
	case op.Kind == crashfs.OpCreate && path.Base(op.Name) == resetFlag:
		w.totals[rebuilds]++
		if s.victim == n.id { // its sound parts go too
			s.lost[n.id] = append(s.lost[n.id], s.logs[n.id])
		}
		s.logs[n.id], s.resetting[n.id], s.rebuilt = s.root, true, s.rebuilt|1<<n.id
		s.unvouched |= 1 << n.id
	case op.Kind == crashfs.OpSync && op.Name == s.indexFile():
		if w.spoils && (s.oldIndex[n.id] == nil || w.chance(0.2)) {
			s.oldIndex[n.id] = bytes.Clone(n.read(op.Name))
		}
	case !isSegment:
	case op.Kind == crashfs.OpSync:
		s.synced(n.id, n.read(op.Name))
	case op.Kind == crashfs.OpRename:
		w.totals[rolls]++
		s.synced(n.id, n.read(op.Name[:len(op.Name)-len(segmentExt)]+".tmp"))
	case op.Kind == crashfs.OpRemove:
		if s.trimmed = true; !s.unvouched.has(n.id) {
			s.checkStock(n, "deletes a segment", op.Name)
		}
		if w.totals[deletions]++; s.victim == n.id && s.badFile == op.Name {
			s.badFile = ""
		}
	}
}

func intact(b []byte, size int) bool {
	return len(b) >= size && be.Uint32(b[size-crcBytes:]) == segment.Checksum(b[:size-crcBytes])
}

// headOf returns a sound copy of a segment's head, or nil.
func headOf(file []byte) []byte {
	for _, head := range [][]byte{file, file[min(headBytes, len(file)):]} {
		if intact(head, headBytes) {
			return head
		}
	}
	return nil
}

// synced takes the contents of a replica's newest segment.
func (s *shard) synced(id catalog.NodeID, file []byte) {
	head := headOf(file)
	if head == nil {
		return
	}
	last := s.entries[entryID{segment.Index(be.Uint64(head[16:])), segment.Epoch(be.Uint32(head[40:]))}]
	if last == nil {
		s.fail("node %d starts a segment after an entry that nobody has synced", id)
		return
	}
	for rest := file[min(2*headBytes+int(be.Uint32(head[44:])), len(file)):]; intact(rest, headerBytes); {
		end := headerBytes + int(be.Uint32(rest[4:]))
		if end > len(rest) || segment.Checksum(rest[headerBytes:end]) != be.Uint32(rest[8:]) {
			break
		}
		last, rest = s.enter(id, last, rest[:headerBytes], rest[headerBytes:end]), rest[end:]
	}
	if !last.holds(s.logs[id]) {
		s.w.totals[truncations]++
	}
	s.setLog(id, last)
}

// enter finds or adds an entry. An index and an epoch name one entry, and all before it.
func (s *shard) enter(id catalog.NodeID, before *entry, header, payload []byte) *entry {
	name := entryID{segment.Index(be.Uint64(header[16:])), segment.Epoch(be.Uint32(header[72:]))}
	fields := bytes.Clone(header[markerBytes : headerBytes-crcBytes])
	clear(fields[24-markerBytes:][:8]) // the commit index is each replica's own
	if e := s.entries[name]; e != nil {
		if e.before != before || !bytes.Equal(e.header[:], fields) {
			s.fail("node %d's log differs from another's at or before entry %v, which both have", id, name)
		}
		return e
	}
	e := &entry{entryID: name, before: before, offset: message.Offset(be.Uint64(header[32:])), time: int64(be.Uint64(header[48:])), shelf: before.shelf, sought: before.sought}
	copy(e.header[:], fields)
	s.entries[name] = e
	if count := be.Uint32(header[12:]); count > 0 {
		for r := range message.Records(payload) {
			e.notes = append(e.notes, s.w.noteOf(r))
		}
	} else {
		s.enterChanges(e, codec.NewDecoder(payload))
	}
	return e
}

// enterChanges notes what a state entry does to messages.
func (s *shard) enterChanges(e *entry, d *codec.Decoder) {
	e.shelf = maps.Clone(e.shelf)
	for len(d.Rest()) > 0 {
		kind := codec.Next[uint8](d)
		if kind < changeProgress {
			return
		}
		c := s.topic.channelIndex(codec.Next[catalog.ChannelID](d))
		switch kind {
		case changeProgress:
			s.enterProgress(e, c, channel.DecodeProgress(d))
		case changeSkip:
			s.finishLogged(e, c, message.Range{Start: codec.Next[message.Offset](d), End: codec.Next[message.Offset](d)})
		case changeShelve:
			var fields [7]uint64 // offset, round, two times, attempts, position, time
			for i := range fields {
				fields[i] = codec.Next[uint64](d)
			}
			if o, record := message.Offset(fields[0]), d.Bytes(); e.finishing(e.noteAt(o), c) == nil { // an operator may have been first
				e.shelf[slot{c, o}] = shelving{e, bytes.Clone(record)}
				s.w.totals[shelvings]++
			}
		case changeRelease:
			codec.Next[message.Offset](d)
		case changeUnshelve:
			spared := channel.DecodeOffsets(d)
			s.finishShelved(e, c, func(o message.Offset) bool { return !slices.Contains(spared, o) })
		case changeSeek:
			e.sought[c] = e.index
			s.finishShelved(e, c, message.Range{Start: codec.Next[message.Offset](d), End: codec.Next[message.Offset](d)}.Contains)
		default:
			s.fail("entry %v has a change of the unknown kind %d", e.entryID, kind)
			return
		}
	}
}

func (s *shard) enterProgress(e *entry, channel int, p channel.Progress) {
	for _, r := range p.Retries {
		e.noteAt(r.Offset).fates[channel].retried(e, r.Attempts)
	}
	for _, r := range p.Finished {
		s.finishLogged(e, channel, r)
	}
	for _, o := range p.Unshelved {
		s.finish(e, slot{channel, o})
	}
}

// finishLogged leaves the messages that have moved to the index.
func (s *shard) finishLogged(e *entry, channel int, r message.Range) {
	for o := r.Start; o < r.End; o++ {
		if _, shelved := e.shelf[slot{channel, o}]; !shelved {
			s.finish(e, slot{channel, o})
		}
	}
}

func (s *shard) finishShelved(e *entry, channel int, chosen func(message.Offset) bool) {
	for _, at := range e.shelf.slots() {
		if at.channel == channel && chosen(at.offset) {
			s.finish(e, at)
		}
	}
}

func (s *shard) finish(e *entry, at slot) {
	if !s.mayEnd(e, at.channel, at.offset) {
		s.fail("entry %v finishes offset %d on channel %d, which is neither consumed nor a confirmed dead letter", e.entryID, at.offset, at.channel)
		return
	}
	f := &e.noteAt(at.offset).fates[at.channel]
	f.logged = append(f.logged, e)
	delete(e.shelf, at)
}
