package partition

import (
	"errors"
	"fmt"
	"time"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

const readRetryDelay = time.Second

// scanner is a channel's place in the log.
type scanner struct {
	cache     *Cache
	readAhead batches
	hint      segment.Hint
	reading   bool            // a consumer is reading the files, unlocked
	readAgain channel.Instant // after a failed read; otherwise Never

	// The record at offset starts at within in its entry's payload.
	offset message.Offset
	within int
}

// mayScan reports whether the scan may go on: no read is under way or waiting to be retried.
func (s *scanner) mayScan() bool { return !s.reading && s.readAgain == channel.Never }

func (s *scanner) dropReadAhead() { s.readAhead.replace(s.cache, nil) }

// fitReadAhead drops the read-ahead if the cache is full. A lone batch in use
// may overdraw it somewhat, or a large one would be read again for each message.
func (ch *liveChannel) fitReadAhead() {
	const overdraft = 16 << 20
	next, _ := ch.window.Next()
	lone := len(ch.readAhead.entries) == 1 && ch.readAhead.find(next) != nil
	if free := ch.cache.free.Load(); free < 0 && !lone || free < -overdraft {
		ch.dropReadAhead()
	}
}

// inMemory returns the entry that holds the message at o, or nil.
func (p *Partition) inMemory(ch *liveChannel, o message.Offset) *segment.Entry {
	if e := p.tail.find(o); e != nil {
		return e
	}
	return ch.readAhead.find(o)
}

// record returns the ref and key of the message at o, which is in e.
func (s *scanner) record(e *segment.Entry, o message.Offset) (channel.Ref, []byte) {
	if s.offset <= e.Offset || s.offset > o {
		s.offset, s.within = e.Offset, 0
	}
	var r message.Record
	for {
		size, err := r.Decode(e.Payload[s.within:])
		if err != nil {
			// Records are checked before they are stored, and by CRC since.
			panic(fmt.Sprintf("entry %d, offset %d: %v", e.Index, s.offset, err))
		}
		start := s.within
		s.offset, s.within = s.offset+1, start+size
		if s.offset > o {
			sum := segment.Checksum(e.Payload[start:s.within])
			return channel.Ref{Offset: o, Entry: e.At, Within: uint32(start), Size: uint32(size), CRC: sum}, r.Key
		}
	}
}

// readFrom fills ch's read-ahead from the files, releasing mu meanwhile.
func (p *Partition) readFrom(ch *liveChannel, r *segment.Reader, from message.Offset) {
	hint := ch.hint
	ch.reading = true
	p.mu.Unlock()
	entries, hint, err := r.Read(from, hint, ch.cache.readBytes())
	p.mu.Lock()
	ch.reading, ch.hint = false, hint
	if p.byID[ch.spec.ID] == nil {
		return
	}
	ch.readAhead.replace(ch.cache, entries)

	if damage := p.damageIn(err, ch, from); damage != nil {
		if next, _ := ch.window.Next(); damage.Offsets.Contains(next) {
			ch.window.Unreadable(damage.Offsets.End)
		}
	} else if errors.Is(err, segment.ErrTrimmed) {
		p.skipTrimmed(ch)
		p.pauseReading(ch, progressDelay)
	} else if ch.readAhead.find(from) == nil {
		p.logger.Error("cannot read the log; trying again", "channel", ch.spec.Name, "offset", from, "error", err)
		p.pauseReading(ch, readRetryDelay)
	}
}

func (p *Partition) pauseReading(ch *liveChannel, d time.Duration) {
	ch.readAgain = p.env.Now().Mono.Add(d)
	p.wakeBy(ch.readAgain)
}

// load reads one record from the files. It is called unlocked.
func (p *Partition) load(r *segment.Reader, ref channel.Ref) (segment.Header, []byte, error) {
	header, record, err := r.ReadPart(ref.Offset, ref.Entry, ref.Within, ref.Size)
	if err == nil && segment.Checksum(record) != ref.CRC {
		err = p.files.DamageAt(ref.Offset, ref.Entry)
	}
	return header, record, err
}
