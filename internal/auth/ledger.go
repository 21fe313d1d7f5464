package auth

import (
	"crypto/sha256"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// remembered bounds each of the ledger's tables. The least recently used entry makes room.
const remembered = 16_384

// rate allows a burst of events, and then one in each interval.
type rate struct {
	burst    int
	interval time.Duration
}

var (
	failureRate = rate{20, time.Second}             // failed logins of a source
	guessRate   = rate{100, 100 * time.Millisecond} // other secrets than a regular's, from its source
	logRate     = rate{20, 5 * time.Second}         // lines about failed logins
)

// longestPause bounds how long a login waits for guessRate.
const longestPause = 5 * time.Second

// wait returns how long until the next event is allowed. The events so far are paid off at paid.
func (r rate) wait(paid, now time.Time) time.Duration {
	if !paid.After(now) {
		return 0
	}
	return max(0, paid.Sub(now)-time.Duration(r.burst-1)*r.interval)
}

// charge adds an event, and returns when all are paid off.
func (r rate) charge(paid, now time.Time) time.Time {
	if paid.Before(now) {
		paid = now
	}
	return paid.Add(r.interval)
}

// source is the addresses that one party is taken to hold.
type source struct {
	prefix  netip.Prefix
	proxied bool // a proxy's clients are not the programs on its host
}

func sourceOf(o Origin) source {
	prefix, _ := o.ip().Prefix(min(o.ip().BitLen(), 64)) // the length is in range
	return source{prefix, o.Proxied}
}

// digest is an HMAC under a key that only this Guard has.
type digest [sha256.Size]byte

// attempt is a login, with its secret hidden.
type attempt struct {
	source source
	user   digest // the name that is claimed
	proof  digest // the secret, and all else that the verdict depends on
}

// regular is a user at a source from which it has logged in.
type regular struct {
	source source
	user   digest
}

type guesses struct {
	paid time.Time
	last digest // a repeat tells the client nothing new
}

// ledger remembers good logins and limits failed ones. It is given the time.
//
// Were good logins answered from memory to a source that is over its limit, it could
// guess as fast as it is refused. Were they not, it would lock out its neighbours. So
// such a source is still let in with the secrets that it has itself used before, and
// all logins under their users' names are paced there while others are being tried.
type ledger struct {
	mu       sync.Mutex
	proven   *simplelru.LRU[digest, identity]
	familiar *simplelru.LRU[attempt, struct{}]
	regulars *simplelru.LRU[regular, *guesses]
	failures *simplelru.LRU[source, time.Time]
}

func newLedger() *ledger {
	return &ledger{
		proven: newTable[digest, identity](), familiar: newTable[attempt, struct{}](),
		regulars: newTable[regular, *guesses](), failures: newTable[source, time.Time](),
	}
}

func newTable[K comparable, V any]() *simplelru.LRU[K, V] {
	table, _ := simplelru.NewLRU[K, V](remembered, nil) // the size is positive
	return table
}

// greet lets in an attempt that has succeeded from its source before. If it returns a pause instead,
// the attempt waits that long and is greeted again as paused, or is refused if that is over longestPause.
func (l *ledger) greet(a attempt, paused bool, now time.Time) (id identity, ok bool, pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g, known := l.regulars.Get(regular{a.source, a.user})
	if !known {
		return identity{}, false, 0
	}
	if pause = guessRate.wait(g.paid, now); pause > 0 && !paused {
		if pause <= longestPause {
			g.paid = guessRate.charge(g.paid, now)
		}
		return identity{}, false, pause
	}
	if _, ok = l.familiar.Get(a); ok {
		id, ok = l.lookUp(a.proof, now)
	}
	switch {
	case ok && paused:
		g.paid = g.paid.Add(-guessRate.interval)
	case !ok && !paused && g.last != a.proof:
		g.paid, g.last = guessRate.charge(g.paid, now), a.proof
	}
	return id, ok, 0
}

// recall returns who has been let in with proof, from any source.
func (l *ledger) recall(proof digest, now time.Time) (identity, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lookUp(proof, now)
}

func (l *ledger) lookUp(proof digest, now time.Time) (identity, bool) {
	id, ok := l.proven.Get(proof)
	if ok && id.grant != nil && !now.Before(id.grant.expires) {
		l.proven.Remove(proof)
		return identity{}, false
	}
	return id, ok
}

func (l *ledger) prove(proof digest, id identity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.proven.Add(proof, id)
}

// welcome notes a good login. It forgives no failure, or one account would buy guesses at others.
func (l *ledger) welcome(a attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.familiar.Add(a, struct{}{})
	if g, known := l.regulars.Get(regular{a.source, a.user}); !known {
		l.regulars.Add(regular{a.source, a.user}, &guesses{})
	} else if g.last == a.proof {
		g.paid, g.last = g.paid.Add(-guessRate.interval), digest{} // it was no guess
	}
}

func (l *ledger) fail(s source, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	paid, _ := l.failures.Get(s)
	l.failures.Add(s, failureRate.charge(paid, now))
}

// barred reports whether a source has failed too often to have another secret checked.
func (l *ledger) barred(s source, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	paid, _ := l.failures.Get(s)
	return failureRate.wait(paid, now) > 0
}
