package partition

import (
	"errors"
	"slices"

	"example.com/strand/internal/channel"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
)

// Bounds on one Fetch, so that it holds neither the lock nor memory for long.
const (
	maxFetchBytes = 256 << 10
	maxFetchScan  = 4096
)

// fetch is one call of Fetch.
type fetch struct {
	*Partition
	consumer *Consumer
	reader   *segment.Reader
	runs     []message.Run
	count    int
	bytes    int
	last     channel.Ref // the last message of the last run, if that can be extended
	absent   []absent
	vets     bool // messages may have expired, or are all traced
}

// absent is a run whose record is not in memory.
type absent struct {
	run int
	ref channel.Ref
}

// Fetch puts up to limit messages in flight, appends them to runs and returns
// how many they are. Consumers pull, so one that stops reading holds up nobody
// and nothing is buffered for it. The records must not be changed.
func (c *Consumer) Fetch(runs []message.Run, limit int) ([]message.Run, int) {
	f := fetch{Partition: c.p, consumer: c, reader: c.p.files.NewReader(), runs: runs}
	defer f.reader.Close()
	f.mu.Lock()
	if ch := c.ch; ch != nil && !c.benched() {
		// Leave each of those who wait a like share.
		f.vets = ch.traced || f.mayExpire(ch)
		f.take(c, min(limit, ch.window.Available()/(len(ch.waiting)+1)+1))
		if c.ch != nil {
			c.queueUp()
			f.wakeBy(c.flight.Deadline())
		}
		if f.byID[ch.spec.ID] == ch { // otherwise its cursor may have passed to another role during a read
			ch.fitReadAhead()
			f.answered(ch)
		}
	}
	f.mu.Unlock()
	f.loadAbsent()
	return f.runs, f.count
}

func (f *fetch) take(c *Consumer, limit int) {
	ch, now := c.ch, f.env.Now()
	var e *segment.Entry // the last one used; stale once mu is released
	find := func(o message.Offset) *segment.Entry {
		if e == nil || o < e.Offset || o >= endOf(e) {
			e = f.inMemory(ch, o)
		}
		return e
	}
	for scanned, read := 0, false; f.count < limit && f.bytes < maxFetchBytes && c.ch == ch && !ch.spec.Paused; {
		next, more := ch.window.Next()
		more = more && ch.mayScan() && scanned < maxFetchScan
		if !more || !ch.window.Yielding() {
			if d, ok := ch.window.Take(&c.flight, now); ok {
				if d.Shelved {
					f.addRecalled(ch.recalled[d.Ref.Offset], &d, now)
				} else {
					f.add(find(d.Ref.Offset), &d, now)
				}
				continue
			}
		}
		switch {
		case !more:
			return
		case find(next) != nil:
			r := ch.walk(e, next)
			ref := ch.ref(e)
			if len(ch.tags) > 0 {
				ref.Tag = ch.tagOf(r)
			}
			ch.window.Admit(&c.flight, &ref, r.Key, now)
			scanned++
		case read || f.count > 0:
			return // send what there is before waiting for the disk
		default:
			f.readFrom(ch, f.reader, next)
			read, now = true, f.env.Now()
		}
	}
}

// vet reports whether a message that was put in flight, and was stored at a time, may be sent.
func (f *fetch) vet(o message.Offset, time int64, record []byte, now channel.Now) bool {
	c := f.consumer
	if c.ch == nil {
		return true // it has been requeued, and its consumer is going
	}
	if c.ch.expiry(time, decoded(record)) <= now.Wall {
		c.ch.window.Revoke(&c.flight, o)
		return false
	}
	c.ch.window.Sent(&c.flight, o)
	return true
}

func decoded(record []byte) (r message.Record) {
	_, _ = r.Decode(record) // it was checked before it was stored, and by CRC since
	return r
}

func (f *fetch) addRecalled(m *delay.Message, d *channel.Delivery, now channel.Now) {
	if f.bytes += len(m.Record); f.vet(m.Offset, m.Time, m.Record, now) {
		f.count, f.last = f.count+1, channel.Ref{}
		f.runs = append(f.runs, f.runOf(m, d.Attempts))
	}
}

func (p *Partition) runOf(m *delay.Message, attempts uint16) message.Run {
	return message.Run{ID: message.NewID(p.number, m.Offset), Position: m.Position, Time: m.Time, Attempts: attempts, Count: 1, Records: slices.Clip(m.Record)}
}

// add appends a delivery, whose entry e is nil if it is not in memory.
func (f *fetch) add(e *segment.Entry, d *channel.Delivery, now channel.Now) {
	ref := &d.Ref
	f.bytes += int(ref.Size)
	if e != nil && (f.vets || ref.Trace != 0) && !f.vet(ref.Offset, e.Time, e.Payload[ref.Within:], now) {
		return
	}
	follows := f.last.Size > 0 && ref.Within > 0 && ref.Offset == f.last.Offset+1
	f.count++
	f.last = *ref
	if e != nil && follows {
		if run := &f.runs[len(f.runs)-1]; run.Attempts == d.Attempts && cap(run.Records)-len(run.Records) >= int(ref.Size) {
			run.Records = run.Records[:len(run.Records)+int(ref.Size)]
			run.Count++
			return
		}
	}
	run := message.Run{ID: message.NewID(f.number, ref.Offset), Attempts: d.Attempts, Count: 1}
	if e == nil {
		f.vets = f.vets || ref.Trace != 0
		f.absent = append(f.absent, absent{len(f.runs), *ref})
	} else {
		fill(&run, &e.Header, ref, e.Payload[ref.Within:ref.Within+ref.Size])
	}
	f.runs = append(f.runs, run)
}

func fill(run *message.Run, h *segment.Header, ref *channel.Ref, record []byte) {
	run.Position, run.Time, run.Records = h.Position+message.Position(ref.Within), h.Time, record
}

// loadAbsent reads the records that were not in memory. One that cannot be
// read stays in flight unsent, and so is tried again when it times out.
func (f *fetch) loadAbsent() {
	if len(f.absent) == 0 {
		return
	}
	for _, a := range f.absent {
		header, record, err := f.load(f.reader, a.ref)
		if err == nil {
			fill(&f.runs[a.run], &header, &a.ref, record)
		} else if damage, ok := errors.AsType[*segment.Damage](err); ok {
			f.mu.Lock()
			f.noteDamage(damage)
			f.mu.Unlock()
		} else if !errors.Is(err, segment.ErrTrimmed) {
			f.logger.Error("cannot read a message; it will time out and be tried again", "offset", a.ref.Offset, "error", err)
		}
	}
	if f.vets {
		f.consumer.with(func(*liveChannel) { f.vetAbsent() })
	}
	f.runs = slices.DeleteFunc(f.runs, func(r message.Run) bool { return r.Records == nil })
}

func (f *fetch) vetAbsent() {
	now, flight := f.env.Now(), &f.consumer.flight
	before := flight.InFlight()
	for _, a := range f.absent {
		if run := &f.runs[a.run]; run.Records != nil && !f.vet(a.ref.Offset, run.Time, run.Records, now) {
			run.Records = nil
		}
	}
	f.count -= before - flight.InFlight()
}
