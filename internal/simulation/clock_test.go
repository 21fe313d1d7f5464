package simulation

import (
	"container/heap"
	"time"
)

// need is what an event may have to wait for, beside its process not being paused.
type need uint8

const (
	memory need = iota // it can run while its process waits for the disk
	task               // a replica's own goroutine, which may write
	turn               // it may change a replica's role
)

type event struct {
	at    time.Duration
	order uint64
	owner *process // nil for the world's own
	need  need
	do    func()
}

// agenda is a heap of events, soonest first.
type agenda []*event

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)   { *a = append(*a, e.(*event)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}

func (w *world) schedule(at time.Duration, owner *process, need need, do func()) {
	w.scheduled++
	heap.Push(&w.agenda, &event{at, w.scheduled, owner, need, do})
}

func (w *world) after(d time.Duration, do func()) { w.schedule(w.now+d, nil, memory, do) }

func (p *process) after(d time.Duration, need need, do func()) { p.w.schedule(p.w.now+d, p, need, do) }

// runFor lets time pass. A disk's sync calls it too, so that the rest of the
// world goes on while one process waits further up the stack.
func (w *world) runFor(d time.Duration) {
	const mostEvents = 500_000
	end := w.now + d
	for w.failure == nil && len(w.agenda) > 0 && w.agenda[0].at <= end {
		e := heap.Pop(&w.agenda).(*event)
		w.now = max(w.now, e.at)
		switch p := e.owner; {
		case p == nil:
			w.perform(e)
		case p.dead:
		case p.paused || e.need != memory && p.syncing != nil:
			p.parked = append(p.parked, e)
		default:
			if w.perform(e); p.syncing == nil {
				p.unpark()
			}
		}
		if w.scheduled > mostEvents {
			w.fail(progress, "the cluster is busy without end")
		}
	}
	w.now = max(w.now, end)
}

// death unwinds the stack of a process that ended in the midst of a disk operation.
type death struct{}

func (w *world) perform(e *event) {
	outer := w.current
	defer func() {
		w.current = outer
		if r := recover(); r != nil && r != (death{}) {
			w.panicked(r)
		}
	}()
	w.current, w.readings = e, 0
	e.do()
}

// unpark puts events back in the places that they had, so that links keep their order.
func (p *process) unpark() {
	if p.paused {
		return
	}
	for _, e := range p.parked {
		heap.Push(&p.w.agenda, e)
	}
	p.parked = p.parked[:0]
}

// timer implements partition.Timer.
type timer struct {
	p      *process
	fire   func()
	resets int
	armed  bool
}

func (t *timer) Reset(d time.Duration) bool {
	was := t.Stop()
	resets := t.resets
	t.armed = true
	t.p.after(max(d, 0), memory, func() {
		if t.resets == resets {
			t.armed = false
			t.fire()
		}
	})
	return was
}

func (t *timer) Stop() bool {
	was := t.armed
	t.resets, t.armed = t.resets+1, false
	return was
}
