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

	walker
}

// walker finds records in entries, quickly if they are asked for in order.
type walker struct {
	// The record at offset starts at within in its entry's payload.
	offset message.Offset
	within int
	// found is the last one, which starts at start.
	found message.Record
	start int
}

// mayScan reports whether the scan may go on: no read is under way or waiting to be retried.
func (s *scanner) mayScan() bool { return !s.reading && s.readAgain == channel.Never }

func (s *scanner) dropReadAhead() {
	s.readAhead.replace(s.cache, nil)
	s.found = message.Record{}
}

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

// walk returns the record of the message at o, which is in e. It is valid until the next call.
func (w *walker) walk(e *segment.Entry, o message.Offset) *message.Record {
	if w.offset <= e.Offset || w.offset > o {
		w.offset, w.within = e.Offset, 0
	}
	for w.offset <= o {
		size, err := w.found.Decode(e.Payload[w.within:])
		if err != nil {
			// Records are checked before they are stored, and by CRC since.
			panic(fmt.Sprintf("entry %d, offset %d: %v", e.Index, w.offset, err))
		}
		w.offset, w.start, w.within = w.offset+1, w.within, w.within+size
	}
	return &w.found
}

// ref names the record that walk last found in e.
func (w *walker) ref(e *segment.Entry) channel.Ref {
	return channel.Ref{
		Offset: w.offset - 1, Trace: w.found.TraceID, Entry: e.At, Within: uint32(w.start), Size: uint32(w.within - w.start),
		Body: uint32(len(w.found.Body)), CRC: segment.Checksum(e.Payload[w.start:w.within]),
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
	if p.byID[ch.spec.ID] != ch {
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
