package quota

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"time"
)

// How far a holder may fall behind while others wait. It shrinks, down to
// leastPatience, as the queue grows.
const (
	trialPatience  = time.Second
	leastPatience  = 250 * time.Millisecond
	reviewInterval = 50 * time.Millisecond
)

// standing is whether a connection has been seen to finish what it starts.
type standing uint8

const (
	onTrial standing = iota
	trusted
	standings
)

// Budget is memory that connections share. When it is spent they wait, and if
// that is because of clients that stall, the slowest of those are cut off.
//
// A request is granted whole as soon as anything is left, so the limit can be
// passed by one request, and none is too large.
type Budget struct {
	limit           int64
	trustedPatience time.Duration
	made            time.Time

	mu        sync.Mutex
	held      [standings]int64
	holders   []*Account
	queues    [standings]list.List // of *waiter, oldest first
	wanted    [standings]int64
	turn      standing
	newest    [standings]bool // whether it is that end's turn
	reviewing bool
}

type waiter struct {
	account *Account
	bytes   int64
	granted chan struct{}

	standing standing
	place    *list.Element // nil once it has left the queue
}

func newBudget(bytes int64, trustedPatience time.Duration) *Budget {
	return &Budget{limit: bytes, trustedPatience: trustedPatience, made: time.Now()}
}

// clock is monotonic, and never zero.
func (b *Budget) clock() time.Duration { return time.Since(b.made) + 1 }

// Tight reports whether half of the budget is in use.
func (b *Budget) Tight() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used() >= b.limit/2
}

func (b *Budget) used() int64 { return b.held[onTrial] + b.held[trusted] }

// open keeps a quarter of the budget from those on trial, however many they are.
func (b *Budget) open(s standing) bool {
	return b.used() < b.limit && (s == trusted || b.held[onTrial] < b.limit-b.limit/4)
}

// charge changes what a holds.
func (b *Budget) charge(a *Account, bytes int64) {
	before := a.held
	a.held += bytes
	b.held[a.standing] += bytes
	switch {
	case before <= 0 && a.held > 0:
		a.index, b.holders = len(b.holders), append(b.holders, a)
	case before > 0 && a.held <= 0:
		last := len(b.holders) - 1
		b.holders[a.index], b.holders[last].index = b.holders[last], a.index
		b.holders = slices.Delete(b.holders, last, last+1)
	}
}

func (b *Budget) enqueue(a *Account, bytes int64) *waiter {
	w := &waiter{account: a, bytes: bytes, granted: make(chan struct{}), standing: a.standing}
	w.place = b.queues[w.standing].PushBack(w)
	b.wanted[w.standing] += bytes
	if !b.reviewing {
		b.reviewing = true
		time.AfterFunc(reviewInterval, b.review)
	}
	return w
}

// grant ends w's wait, if it has not ended.
func (b *Budget) grant(w *waiter) {
	if w.place == nil {
		return
	}
	b.queues[w.standing].Remove(w.place)
	w.place = nil
	b.wanted[w.standing] -= w.bytes
	b.charge(w.account, w.bytes)
	close(w.granted)
}

// serve grants what it can. Turns go round both ends of both queues: the oldest
// so that none starves, and the newest so that a client need not wait out
// thousands that came before it and will stall.
func (b *Budget) serve() {
	for s, passed := b.turn, standing(0); passed < standings; s = (s + 1) % standings {
		if b.queues[s].Len() == 0 || !b.open(s) {
			passed++
			continue
		}
		next := b.queues[s].Front()
		if b.newest[s] {
			next = b.queues[s].Back()
		}
		b.grant(next.Value.(*waiter))
		b.turn, b.newest[s], passed = (s+1)%standings, !b.newest[s], 0
	}
}

// review runs for as long as any wait.
func (b *Budget) review() {
	b.mu.Lock()
	slowest := b.condemn(b.clock())
	if b.reviewing = b.wanted != [standings]int64{}; b.reviewing {
		time.AfterFunc(reviewInterval, b.review)
	}
	b.mu.Unlock()
	for _, a := range slowest {
		a.cut(ErrSlow)
	}
}

// patience is not shortened for the trusted by a crowd of strangers.
func (b *Budget) patience(s standing) time.Duration {
	most, wanted := b.trustedPatience, b.wanted[trusted]
	if s == onTrial {
		most, wanted = trialPatience, wanted+b.wanted[onTrial]
	}
	return max(leastPatience, time.Duration(float64(most)*float64(b.limit)/float64(b.limit+wanted)))
}

// condemn picks the slowest holders, enough to make room for all who wait. It
// picks none unless they hold a good part: otherwise the node itself is the
// bottleneck, and waiting is the remedy.
func (b *Budget) condemn(now time.Duration) []*Account {
	type laggard struct {
		*Account
		lag time.Duration
	}
	var laggards []laggard
	stuck, needed := int64(0), b.wanted[onTrial]+b.wanted[trusted]
	for _, a := range b.holders {
		if lag := a.lag(now); a.condemned {
			needed -= a.held
		} else if lag > b.patience(a.standing) {
			laggards, stuck = append(laggards, laggard{a, lag}), stuck+a.held
		}
	}
	if stuck <= b.limit/4 {
		return nil
	}
	slices.SortFunc(laggards, func(x, y laggard) int { return cmp.Compare(y.lag, x.lag) })
	var slowest []*Account
	for _, l := range laggards {
		if needed > 0 {
			slowest, needed, l.condemned = append(slowest, l.Account), needed-l.held, true
		}
	}
	return slowest
}
