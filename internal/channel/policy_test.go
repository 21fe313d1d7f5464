package channel

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// owner adds to the model what a partition does for delays, deaths and operators.
type owner struct {
	model
	index  map[message.Offset]shelvedAs // committed
	moves  []func()                     // logged, but not committed
	doomed map[message.Offset]bool      // may leave without a consumer's finish
	gone   map[message.Offset]bool      // finished by a consumer, or buried
}

type shelvedAs struct {
	attempts uint16
	due      int64
}

func (o *owner) restart(rules Rules) {
	o.window = NewWindow(o.cursor, o.order, o.budget, &Limits{Threshold: 40 * time.Second, Memory: NewBudget(1000), Looping: 500})
	o.window.SetRules(rules)
	o.window.SetLimit(message.Offset(len(o.keys)))
	o.logged, o.moves, o.acked = nil, nil, map[message.Offset]bool{}
	for i := range o.consumers {
		o.consumers[i], o.flight[i] = &Consumer{Timeout: time.Minute, MaxTimeout: time.Minute}, map[message.Offset]bool{}
	}
	o.notBefore = map[message.Offset]Instant{}
	for i := range o.keys {
		if at := message.Offset(i); !o.cursor.Finished(at) {
			o.window.Weigh(at, int(refAt(at).Body))
		}
	}
}

func (o *owner) commitAll() {
	o.log()
	o.commit()
	for _, move := range o.moves {
		move()
	}
	o.moves = nil
}

func (o *owner) shelve() {
	o.log()
	for _, d := range o.window.Shelving(1 << 20) {
		if d, due, ok := o.window.Shelve(d.Ref.Offset, o.now); ok {
			o.moves = append(o.moves, func() {
				o.cursor.Shelve(d.Ref.Offset)
				o.index[d.Ref.Offset] = shelvedAs{d.Attempts, due}
				o.window.Shelved(d.Ref.Offset, o.now)
			})
		}
	}
}

func (o *owner) recall() {
	for at := range o.cursor.AllShelved() {
		if m, ref := o.index[at], refAt(at); m.due <= o.now.Wall+int64(time.Second) {
			o.window.Recall(&ref, m.attempts, m.due, o.now)
		}
	}
}

func (o *owner) bury() {
	for _, d := range o.window.Dying(1 << 20) {
		o.gone[d.Ref.Offset] = true
		o.window.Buried(d.Ref.Offset)
	}
}

func (o *owner) take(t *rapid.T, who int) bool {
	for {
		if d, ok := o.window.Take(o.consumers[who], o.now); ok {
			at := d.Ref.Offset
			if !d.Shelved {
				o.check(t, d)
			} else if !o.cursor.Shelved(at) || o.now.Mono < o.notBefore[at] || o.flight[0][at] || o.flight[1][at] {
				t.Fatalf("%d came from the index void, early or twice", at)
			}
			o.flight[who][at] = true
			return true
		}
		next, more := o.window.Next()
		if !more {
			return false
		}
		ref := refAt(next)
		o.window.Admit(o.consumers[who], &ref, []byte(o.keys[next]), o.now)
	}
}

// checkLength counts for itself what waits for a consumer.
func (o *owner) checkLength(t *rapid.T) {
	var count, bytes int64
	oldest := message.Offset(len(o.keys))
	for i := range o.keys {
		at := message.Offset(i)
		if !o.cursor.Finished(at) && o.window.Standing(at, o.now).State == Queued {
			count, bytes, oldest = count+1, bytes+int64(refAt(at).Body), min(oldest, at)
		}
		if o.cursor.Finished(at) && !o.cursor.Shelved(at) && !o.gone[at] && !o.doomed[at] {
			t.Fatalf("%d was lost", at)
		}
	}
	if n, b := o.window.Length(message.Offset(len(o.keys))); n != count || b != bytes || o.window.Oldest(0) != oldest {
		t.Fatalf("length %d, %d bytes, from %d; want %d, %d, %d", n, b, o.window.Oldest(0), count, bytes, oldest)
	}
}

func TestNothingLeavesAWindowUnaccounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := Rules{Parks: true, Shelves: true, Policy: catalog.Policy{MaxAttempts: rapid.IntRange(0, 4).Draw(t, "attempts")}}
		o := &owner{index: map[message.Offset]shelvedAs{}, doomed: map[message.Offset]bool{}, gone: map[message.Offset]bool{}}
		o.cursor, o.budget, o.now = NewCursor(0), NewBudget(0), Now{Wall: 1}
		o.order = rapid.SampledFrom([]catalog.Order{catalog.OrderNone, catalog.OrderNone, catalog.OrderKey}).Draw(t, "order")
		o.restart(rules)
		onFlying := func(f func(who int, at message.Offset)) func(*rapid.T) {
			return func(t *rapid.T) {
				if who := rapid.IntRange(0, 1).Draw(t, "consumer"); len(o.flight[who]) > 0 {
					at := rapid.SampledFrom(slices.Sorted(maps.Keys(o.flight[who]))).Draw(t, "offset")
					f(who, at)
					delete(o.flight[who], at)
				}
			}
		}
		onUnfinished := func(f func(*Ref)) func(*rapid.T) {
			return func(t *rapid.T) {
				at := message.Offset(rapid.IntRange(0, len(o.keys)).Draw(t, "offset"))
				if ref := refAt(at); int(at) < len(o.keys) && (!o.cursor.Finished(at) || o.window.Has(at)) && !o.window.Moving(at) {
					f(&ref)
					o.advance(0)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				ref, delay := refAt(message.Offset(len(o.keys))), time.Duration(rapid.IntRange(0, 2).Draw(t, "delay"))*30*time.Second
				o.keys = append(o.keys, rapid.SampledFrom([]string{"a", "b", "c", ""}).Draw(t, "key"))
				o.window.Weigh(ref.Offset, int(ref.Body))
				o.window.Postpone(&ref, o.now.Wall+int64(delay), o.now)
				o.window.SetLimit(ref.Offset + 1)
				o.notBefore[ref.Offset] = o.now.Mono.Add(delay)
			},
			"take":   func(t *rapid.T) { o.take(t, rapid.IntRange(0, 1).Draw(t, "consumer")) },
			"finish": onFlying(func(who int, at message.Offset) { o.gone[at] = true; o.finish(t, who, at) }),
			"requeue": onFlying(func(who int, at message.Offset) {
				delay := time.Duration(rapid.IntRange(0, 2).Draw(t, "delay")) * 30 * time.Second
				o.window.Requeue(o.consumers[who], at, delay, o.now)
				o.notBefore[at] = o.now.Mono.Add(delay)
			}),
			"reject": onFlying(func(who int, at message.Offset) {
				o.window.Reject(o.consumers[who], at, message.Rejection{Reason: message.Rejected}, o.now)
			}),
			"expire":      onUnfinished(func(ref *Ref) { o.doomed[ref.Offset] = true; o.window.Expire(ref) }),
			"filter":      onUnfinished(func(ref *Ref) { o.doomed[ref.Offset] = true; o.window.Discard(ref, true) }),
			"dead-letter": onUnfinished(func(ref *Ref) { o.window.Steer(ref, DeadLetter, o.now) }),
			"retry":       onUnfinished(func(ref *Ref) { delete(o.notBefore, ref.Offset); o.window.Steer(ref, RetryNow, o.now) }),
			"shelve":      func(*rapid.T) { o.shelve() },
			"recall":      func(*rapid.T) { o.recall() },
			"bury":        func(*rapid.T) { o.bury() },
			"commit":      func(*rapid.T) { o.commitAll() },
			"wait":        func(*rapid.T) { o.advance(25 * time.Second) },
			"rescan":      func(*rapid.T) { o.window.SetTags(0, func(message.Offset) Tag { return 0 }) },
			"crash":       func(t *rapid.T) { o.window.Close(); o.cursor = reencoded(t, o.cursor); o.restart(rules) },
			"":            o.checkLength,
		})

		for range len(o.keys) + 3 {
			o.advance(time.Hour)
			o.recall()
			for o.take(t, 0) {
			}
			for at := range o.flight[0] {
				o.gone[at] = true
				o.finish(t, 0, at)
			}
			o.bury()
			o.commitAll()
		}
		o.checkLength(t)
		if w := o.window; o.cursor.Floor() != message.Offset(len(o.keys)) || w.Stats() != (Stats{}) || w.pending.len+w.unplaced+len(o.cursor.retries) > 0 {
			t.Fatalf("messages are stuck, or state is left over: %+v", w)
		}
	})
}

func TestAgendaMissesNoExpiryInBoundedMemory(t *testing.T) {
	const n = 300_000
	var a Agenda
	at := func(o message.Offset) int64 { return int64(o*7919%n) + 1 }
	for o := range message.Offset(n) {
		a.Note(o, at(o), func() message.Offset { return 0 })
	}
	if len(a.blocks) > maxBlocks {
		t.Fatalf("%d blocks", len(a.blocks))
	}
	seen := 0
	for a.Next() != NoTime {
		next, r := a.Next(), a.Take()
		for o := r.Start; o < min(r.End, n); o++ {
			if seen++; at(o) < next {
				t.Fatalf("%d expires at %d, and its block came at %d", o, at(o), next)
			}
		}
	}
	if seen != n {
		t.Errorf("the blocks covered %d messages of %d", seen, n)
	}
}

func TestSeekKeepsOnlyTheDelaysThatItDoesNotPass(t *testing.T) {
	c := NewCursor(0)
	for _, o := range []message.Offset{1, 4, 8} {
		c.Shelve(o)
	}
	c.Finish(message.Range{End: 10})
	c.Seek(2, 6)
	if c = reencoded(t, c); !slices.Equal(slices.Collect(c.AllShelved()), []message.Offset{1, 8}) || c.Floor() != 6 || c.Unfinished(10) != 3 || c.Replayed() != 10 {
		t.Errorf("shelved %v, floor %d, %d unfinished", slices.Collect(c.AllShelved()), c.Floor(), c.Unfinished(10))
	}
}
