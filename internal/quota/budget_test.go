package quota

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

const (
	mib      = 1 << 20
	patience = 5 * time.Second
)

// crowd is clients of one budget, on fake time.
type crowd struct {
	*Budget
	running  sync.WaitGroup
	accounts []*Account
	over     chan struct{}
	cuts     atomic.Int64
}

// withCrowd also checks that all is given back in the end.
func withCrowd(t *testing.T, limit int64, test func(*testing.T, *crowd)) {
	synctest.Test(t, func(t *testing.T) {
		c := &crowd{Budget: newBudget(limit, patience), over: make(chan struct{})}
		defer func() {
			close(c.over)
			for _, a := range c.accounts {
				a.Abort()
			}
			c.running.Wait()
			if c.held != [standings]int64{} || c.wanted != [standings]int64{} || len(c.holders) > 0 {
				t.Errorf("%v bytes are left with %d holders, and %v wanted", c.held, len(c.holders), c.wanted)
			}
		}()
		test(t, c)
	})
}

// join starts a client that takes n bytes, and holds them while use runs. gone is closed when it is cut off.
func (c *crowd) join(s standing, n int, use func(a *Account, gone <-chan struct{})) {
	gone := make(chan struct{})
	a := c.Open(func(error) { c.cuts.Add(1); close(gone) })
	if c.accounts = append(c.accounts, a); s == trusted {
		a.Trust()
	}
	c.running.Go(func() {
		defer a.Give(n)
		if a.Take(n) == nil {
			use(a, gone)
		}
	})
}

func (c *crowd) stall(a *Account, gone <-chan struct{}) {
	a.StartClock()
	a.Moved(100 * mib) // earns nothing for later
	select {
	case <-gone:
	case <-c.over:
	}
}

// sendAt is a client that moves a MiB at so many bytes a second.
func (c *crowd) sendAt(rate int) func(*Account, <-chan struct{}) {
	return func(a *Account, gone <-chan struct{}) {
		a.StartClock()
		for sent := 0; sent < mib; sent += rate / 10 {
			select {
			case <-gone:
				return
			case <-c.over:
				return
			case <-time.After(time.Second / 10):
				a.Moved(rate / 10)
			}
		}
	}
}

// wait returns how long a new client waits for n bytes.
func (c *crowd) wait(s standing, n int) time.Duration {
	synctest.Wait()
	began, granted := time.Now(), make(chan struct{})
	c.join(s, n, func(*Account, <-chan struct{}) { close(granted) })
	select {
	case <-granted:
	case <-time.After(time.Hour):
	}
	return time.Since(began)
}

func TestThousandsThatStallHoldUpNobodyForLong(t *testing.T) {
	for name, tc := range map[string]struct {
		stallers, client standing
		bytes            int
		within           time.Duration
	}{
		"a small message":             {trusted, onTrial, SmallBytes - 1, 0},
		"a known client":              {onTrial, trusted, 5 * mib, 0},
		"a new client":                {onTrial, onTrial, 5 * mib, 2 * leastPatience},
		"a new client, among known":   {trusted, onTrial, 5 * mib, 2 * leastPatience},
		"a known client, among known": {trusted, trusted, 5 * mib, 2 * leastPatience},
	} {
		t.Run(name, func(t *testing.T) {
			withCrowd(t, 16*mib, func(t *testing.T, c *crowd) {
				var holding atomic.Int64
				for range 2000 {
					c.join(tc.stallers, mib, func(a *Account, gone <-chan struct{}) {
						defer holding.Add(-1)
						if n := holding.Add(1); n > 16 && time.Since(c.made) < tc.within {
							t.Errorf("%d MiB are held", n)
						}
						c.stall(a, gone)
					})
				}
				if took := c.wait(tc.client, tc.bytes); took > tc.within {
					t.Errorf("waited %v, want at most %v", took, tc.within)
				}
			})
		})
	}
}

func TestTheOldestWaiterIsNotStarved(t *testing.T) {
	withCrowd(t, mib, func(t *testing.T, c *crowd) {
		busy := func(*Account, <-chan struct{}) { time.Sleep(time.Second) }
		c.join(trusted, mib, busy)
		var served atomic.Bool
		synctest.Wait()
		c.join(onTrial, mib, func(*Account, <-chan struct{}) { served.Store(true) })
		for range 10 {
			time.Sleep(time.Second / 2)
			c.join(onTrial, mib, busy)
			c.join(trusted, mib, busy)
		}
		if !served.Load() {
			t.Error("later ones took every turn")
		}
	})
}

func TestWhoIsCutOff(t *testing.T) {
	onDisk := func(c *crowd) func(*Account, <-chan struct{}) {
		return func(*Account, <-chan struct{}) { time.Sleep(time.Minute) }
	}
	stalled := func(c *crowd) func(*Account, <-chan struct{}) { return c.stall }
	at := func(rate int) func(*crowd) func(*Account, <-chan struct{}) {
		return func(c *crowd) func(*Account, <-chan struct{}) { return c.sendAt(rate) }
	}
	for name, tc := range map[string]struct {
		holders []func(*crowd) func(*Account, <-chan struct{})
		waiters int
		cuts    int64
	}{
		"nobody, while nobody waits":         {holders: all(stalled, stalled, stalled, stalled)},
		"nobody, while the disk is slow":     {holders: all(onDisk, onDisk, onDisk, onDisk), waiters: 100},
		"nor one that stalls meanwhile":      {holders: all(onDisk, onDisk, onDisk, stalled), waiters: 100},
		"nobody who keeps moving":            {holders: all(at(300<<10), at(300<<10), at(300<<10), at(300<<10)), waiters: 100},
		"as many as make room":               {holders: all(stalled, stalled, stalled, stalled), waiters: 1, cuts: 1},
		"those who trickle, and not the one": {holders: all(at(10), at(10), at(10), at(300<<10)), waiters: 100, cuts: 3},
	} {
		t.Run(name, func(t *testing.T) {
			withCrowd(t, 4*mib, func(t *testing.T, c *crowd) {
				for _, use := range tc.holders {
					c.join(trusted, mib, use(c))
				}
				synctest.Wait()
				var served atomic.Int64
				for range tc.waiters {
					c.join(trusted, mib, func(*Account, <-chan struct{}) { served.Add(1); time.Sleep(time.Minute) })
				}
				time.Sleep(time.Hour)
				if cuts := c.cuts.Load(); cuts != tc.cuts || served.Load() != int64(tc.waiters) {
					t.Errorf("%d were cut off and %d served, want %d and %d", cuts, served.Load(), tc.cuts, tc.waiters)
				}
			})
		})
	}
}

func all[T any](items ...T) []T { return items }

func TestTheSlowestGoesFirst(t *testing.T) {
	withCrowd(t, 3*mib, func(t *testing.T, c *crowd) {
		left := make(chan int, 3)
		for i := range 3 {
			c.join(trusted, mib, func(a *Account, gone <-chan struct{}) {
				time.Sleep(time.Duration(3-i) * time.Second)
				c.stall(a, gone)
				left <- i
			})
		}
		time.Sleep(time.Minute)
		if c.wait(trusted, mib); len(left) != 1 || <-left != 2 {
			t.Error("the one that stalled first was not the only one cut off")
		}
	})
}

func TestNoRequestIsTooLargeAndAbortEndsAWait(t *testing.T) {
	withCrowd(t, mib, func(t *testing.T, c *crowd) {
		c.join(onTrial, 100*mib, func(*Account, <-chan struct{}) { <-c.over })
		if synctest.Wait(); !c.Tight() {
			t.Fatal("the request was not granted")
		}
		a := c.Open(nil)
		time.AfterFunc(time.Minute, a.Abort)
		if err := a.Take(mib); !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v", err)
		}
		a.Hold(0)
	})
}

func TestTheBudgetIsTheSumOfItsAccounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBudget(1<<40, patience)
		accounts, held := all(b.Open(nil), b.Open(nil), b.Open(nil)), make([]int, 3)
		for range 50 {
			i, n := rapid.IntRange(0, 2).Draw(t, "account"), rapid.IntRange(0, 3*stepBytes).Draw(t, "bytes")
			switch a := accounts[i]; rapid.IntRange(0, 3).Draw(t, "step") {
			case 0:
				_, held[i] = a.Take(n), held[i]+n
			case 1:
				a.Give(min(n, held[i]))
				held[i] -= min(n, held[i])
			case 2:
				a.Hold(n)
				held[i] = n
			default:
				a.Trust()
			}
			sum, holders := 0, 0
			for _, n := range held {
				sum, holders = sum+n-n%stepBytes, holders+min(n/stepBytes, 1)
			}
			if b.used() != int64(sum) || len(b.holders) != holders || b.held[onTrial] < 0 || b.held[trusted] < 0 {
				t.Fatalf("%v bytes with %d holders, for accounts of %v", b.held, len(b.holders), held)
			}
		}
	})
}

func TestAppendSpendsMemoryAsBytesArrive(t *testing.T) {
	const announced = 16 * mib
	data := bytes.Repeat([]byte("0123456789"), announced/10+2)
	for _, sent := range []int{0, 1, 256 << 10, 256<<10 + 1, 3 * mib, announced, announced + 5} {
		got, err := Append(nil, iotest.DataErrReader(bytes.NewReader(data[:sent])), announced)
		if !bytes.Equal(got, data[:min(sent, announced)]) || errors.Is(err, io.EOF) != (sent < announced) {
			t.Errorf("sent %d: got %d bytes and %v", sent, len(got), err)
		}
		if cap(got) > min(max(256<<10, 8*sent), announced) {
			t.Errorf("sent %d: took %d bytes", sent, cap(got))
		}
	}
}
