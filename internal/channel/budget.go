package channel

import (
	"sync/atomic"
	"time"
)

// allowance is how many messages a window may hold back however spent the
// budget is, so that one stuck channel stops no other.
const allowance = 1024

// Budget bounds the messages that a node's windows hold back: those waiting
// behind a key, for a delay, or for their acknowledgement to commit.
type Budget struct{ left atomic.Int64 }

// NewBudget returns a budget of so many messages.
func NewBudget(messages int) *Budget {
	b := new(Budget)
	b.left.Store(int64(messages))
	return b
}

// share is one window's part of a Budget.
type share struct {
	budget  *Budget
	charged int
}

// hold records that the window holds back n messages.
func (s *share) hold(n int) {
	if over := max(n-allowance, 0); over != s.charged {
		s.budget.left.Add(int64(s.charged - over))
		s.charged = over
	}
}

// spent reports whether a window that holds back n messages may take no more.
// None takes over eight times what it leaves, so there is some for the next.
func (s *share) spent(n int) bool {
	s.hold(n)
	return n >= allowance && int64(s.charged) >= 8*s.budget.left.Load()
}

// Limits is how a node's windows treat delays.
type Limits struct {
	Threshold time.Duration // a longer delay waits in the index
	Memory    *Budget       // of those that wait in memory; when it is spent, so does any other
	Looping   int           // the fewest messages in a loop of short requeues that can throttle a channel
}
