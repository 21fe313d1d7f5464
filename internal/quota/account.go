package quota

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stepBytes is the unit in which a budget is charged, rounding down. So a
	// client that holds little never waits, and small messages seldom take the lock.
	stepBytes = 8 << 10
	// byteTime is what a byte moved earns: under 256 KiB a second, a client falls behind.
	byteTime = time.Second / (256 << 10)
)

// Account is what one connection holds of a Budget. It is safe for concurrent use.
type Account struct {
	budget  *Budget
	cut     func(reason error)
	aborted chan struct{}
	abort   sync.Once

	bytes     atomic.Int64
	paidUntil atomic.Int64 // by the budget's clock; zero unless the node is waiting for the client
	trusted   atomic.Bool

	// Guarded by budget.mu.
	held      int64
	index     int // in budget.holders, while it holds any
	standing  standing
	condemned bool
}

// Open returns an empty account. cut must end the connection without blocking,
// so that what it holds is given back. It is called at most once.
func (b *Budget) Open(cut func(reason error)) *Account {
	return &Account{budget: b, cut: cut, aborted: make(chan struct{})}
}

// add counts n more bytes, and returns what that changes in the budget.
func (a *Account) add(n int) int64 {
	after := a.bytes.Add(int64(n))
	return (after/stepBytes - (after-int64(n))/stepBytes) * stepBytes
}

// Take waits for room for n bytes. It returns net.ErrClosed if Abort cuts the
// wait short. Either way the bytes are held, and must be given back.
func (a *Account) Take(n int) error {
	b, bytes := a.budget, a.add(n)
	if bytes == 0 {
		return nil
	}
	b.mu.Lock()
	if b.open(a.standing) { // so none of its standing is waiting
		b.charge(a, bytes)
		b.mu.Unlock()
		return nil
	}
	w := b.enqueue(a, bytes)
	b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-a.aborted:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.grant(w)
		return net.ErrClosed
	}
}

// Give gives back n bytes.
func (a *Account) Give(n int) { a.change(a.add(-n)) }

// Hold sets what the account holds, without waiting: an estimate has been put
// right, or with zero the memory is free.
func (a *Account) Hold(n int) {
	a.change((int64(n)/stepBytes - a.bytes.Swap(int64(n))/stepBytes) * stepBytes)
}

func (a *Account) change(bytes int64) {
	if b := a.budget; bytes != 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.charge(a, bytes)
		b.serve()
	}
}

// Abort ends every wait in Take, now and later.
func (a *Account) Abort() { a.abort.Do(func() { close(a.aborted) }) }

// Trust notes that the client has finished something that it started. It then
// goes ahead of a crowd that has not, and is given longer.
func (a *Account) Trust() {
	if a.trusted.Load() || a.trusted.Swap(true) {
		return
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held[onTrial] -= a.held
	b.held[trusted] += a.held
	a.standing = trusted
	b.serve()
}

// StartClock says that what is held now waits for the client. Only until
// StopClock can the account be cut off.
func (a *Account) StartClock() { a.paidUntil.Store(int64(a.budget.clock())) }

// StopClock says that the client has done its part.
func (a *Account) StopClock() { a.paidUntil.Store(0) }

// Condemned reports whether the account is being cut off. After StopClock, the answer is final.
func (a *Account) Condemned() bool {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.condemned
}

// Moved notes that the client sent or took n bytes. A fast start earns no right to stall later.
func (a *Account) Moved(n int) {
	if until := a.paidUntil.Load(); until != 0 {
		a.paidUntil.CompareAndSwap(until, int64(min(time.Duration(until)+time.Duration(n)*byteTime, a.budget.clock())))
	}
}

func (a *Account) lag(now time.Duration) time.Duration {
	if until := a.paidUntil.Load(); until != 0 {
		return now - time.Duration(until)
	}
	return 0
}
