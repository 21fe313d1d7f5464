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
	logRate     = rate{20, 5 * time.Second}         // lines about clients that were not let in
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

// visit is an attempt on its way through the ledger.
type visit struct {
	attempt
	charged  bool // as a guess, until it proves good
	familiar bool // it has succeeded before
}

// greet lets in a familiar attempt whose proof still holds. If it returns a pause, the visit waits that
// long and is greeted again. One that would have to wait too long is treated as a stranger.
func (l *ledger) greet(v *visit, now time.Time) (id identity, ok bool, pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g, known := l.regulars.Get(regular{v.source, v.user})
	if !known {
		return identity{}, false, 0
	}
	if pause = guessRate.wait(g.paid, now); pause > 0 && !v.charged {
		if pause > longestPause {
			return identity{}, false, 0
		}
		g.paid, v.charged = guessRate.charge(g.paid, now), true
		return identity{}, false, pause
	}
	if _, v.familiar = l.familiar.Get(v.attempt); v.familiar {
		g.refund(v)
		id, ok = l.lookUp(v.proof, now)
	} else if !v.charged && g.last != v.proof {
		g.paid, g.last, v.charged = guessRate.charge(g.paid, now), v.proof, true
	}
	return id, ok, 0
}

func (g *guesses) refund(v *visit) {
	if v.charged {
		g.paid, v.charged = g.paid.Add(-guessRate.interval), false
	}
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
func (l *ledger) welcome(v *visit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.familiar.Add(v.attempt, struct{}{})
	if g, known := l.regulars.Get(regular{v.source, v.user}); known {
		g.refund(v)
	} else {
		l.regulars.Add(regular{v.source, v.user}, &guesses{})
	}
}

func (l *ledger) fail(v *visit, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.familiar.Remove(v.attempt)
	paid, _ := l.failures.Get(v.source)
	l.failures.Add(v.source, failureRate.charge(paid, now))
}

// barred reports whether the source has failed too often to have a new secret checked.
func (l *ledger) barred(v *visit, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	paid, _ := l.failures.Get(v.source)
	return !v.familiar && failureRate.wait(paid, now) > 0
}
