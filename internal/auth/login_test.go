package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/strand/internal/catalog"
)

func staffedTest(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, Config{}).staffed()) })
}

func together(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

func guess(i int) Secret { return Secret(fmt.Sprint("ann:guess", i)) }

func host(i int) Origin {
	return Origin{Addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 7)}
}

// bar uses up a source's failures.
func (r *rig) bar(o Origin) {
	r.t.Helper()
	for i := range failureRate.burst {
		is(r.t, r.attempt(o, guess(i)), ErrBadLogin)
	}
	is(r.t, r.attempt(o, guess(-1)), ErrRateLimited)
}

func TestRealHashes(t *testing.T) {
	r := newRig(t, Config{})
	r.checkPassword = checkPassword
	hash, err := HashPassword(t.Context(), "a:b/ç ")
	is(t, err, nil)
	again, _ := HashPassword(t.Context(), "a:b/ç ")
	equal(t, hash == again, false)
	equal(t, strings.HasPrefix(string(hash), "$argon2id$v=19$m=7168,t=5,p=1$"), true)
	equal(t, len(hash), len(decoy))
	// Hashes such as this are in users' catalogs, so they must go on matching.
	is(t, checkPassword(t.Context(), "$argon2id$v=19$m=7168,t=5,p=1$c9e3CvjmM8xswM4kRXz9Wg$/43h7AOv8qTymO2lgxshgbE6rzvPTzkUFzaA64ZOwtU", "sesame"), nil)

	r.apply(catalog.CreateUser{Name: "ann", Hash: hash}, catalog.CreateUser{Name: "odd", Hash: "$other$"})
	r.login(remote, "ann:a:b/ç ")
	for _, secret := range []Secret{"ann:a:b/ç", "bob:a:b/ç ", "odd:"} {
		equal(t, r.attempt(remote, secret), errBadLogin)
	}
	for _, unfit := range []Secret{"", "pw\n", Secret(strings.Repeat("a", MaxPasswordBytes+1))} {
		_, err := HashPassword(t.Context(), unfit)
		is(t, err, catalog.ErrInvalid, "password")
	}
}

func TestHashingIsBounded(t *testing.T) {
	for range cap(hashing) {
		is(t, hashing.take(t.Context()), nil)
		defer hashing.free()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := HashPassword(ctx, "pw")
	is(t, err, context.DeadlineExceeded)
}

func TestUnknownUserCostsTheSame(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		for i, secret := range []Secret{"ann:x", "ann:x", "bob:x", "bob:x", "x", "lab/ann:x"} {
			equal(t, r.attempt(remote, secret), errBadLogin)
			equal(t, r.hashes.Load(), int64(i+1))
		}
		is(t, r.attempt(remote, Secret(strings.Repeat("x", MaxSecretBytes+1))), ErrBadLogin, "at most")
		equal(t, r.hashes.Load(), 6)
	})
}

func TestGoodLoginHashesOnce(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		for range 2 {
			together(1000, func(i int) {
				if err := r.attempt(host(i%3), "ann:pw"); err != nil {
					t.Error(err)
				}
			})
		}
		equal(t, r.hashes.Load(), 1)
		equal(t, len(r.bySource.lines)+len(r.byProof.lines), 0)

		r.apply(catalog.UpdateUser{Name: "ann", Hash: "$new"})
		is(t, r.attempt(host(0), "ann:pw"), ErrBadLogin)
		r.login(host(0), "ann:new")
		r.apply(catalog.DeleteUser{Name: "ann"})
		is(t, r.attempt(host(0), "ann:new"), ErrBadLogin)
	})
}

func TestHangingUpFailsNobodyElse(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		ctx, hangUp := context.WithCancel(t.Context())
		first := make(chan error)
		go func() { _, err := r.Login(ctx, remote, "ann:pw"); first <- err }()
		synctest.Wait()
		time.AfterFunc(time.Microsecond, hangUp)
		r.login(remote, "ann:pw")
		is(t, <-first, context.Canceled)
	})
}

func TestFailuresBarOnlyTheirSource(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		r.login(from("2001:db8::1"), "ann:pw")
		r.login(remote, "root:pw")
		r.bar(from("2001:db8::2"))
		is(t, r.attempt(from("2001:db8::3"), guess(0)), ErrRateLimited, "try again")
		is(t, r.attempt(from("2001:db8::3"), "root:pw"), ErrRateLimited) // or the cache would tell it that it is right
		r.login(from("2001:db8::1"), "ann:pw")
		r.login(from("2001:db8:0:1::1"), "mon:pw")

		time.Sleep(failureRate.interval)
		r.login(from("2001:db8::3"), "root:pw")
		is(t, r.attempt(from("2001:db8::3"), guess(0)), ErrBadLogin)
		is(t, r.attempt(from("2001:db8::3"), guess(1)), ErrRateLimited)

		r.bar(Origin{Addr: local.Addr, Proxied: true})
		r.login(local, "mon:pw")
		r.bar(local)
		r.login(local, "")
	})
}

func TestGuessesAtOnceAreLimited(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		together(1000, func(i int) { _ = r.attempt(remote, guess(i)) })
		if n := r.hashes.Load(); n >= int64(failureRate.burst+sourceChecks) {
			t.Errorf("%d guesses were checked", n)
		}
	})
}

func TestNeighbourCannotGuessAtFullSpeed(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		took := func(secret Secret) time.Duration {
			began := time.Now()
			r.login(remote, secret)
			return time.Since(began)
		}
		took("ann:pw")
		took("root:pw")
		for range 1000 { // a neighbour with an old password
			_ = r.attempt(remote, "ann:old")
		}
		equal(t, took("ann:pw"), 0)

		began := time.Now()
		for i := range 1000 {
			_ = r.attempt(remote, guess(i))
			if i%100 == 0 && (took("ann:pw") > guessRate.interval || took("root:pw") > 0) {
				t.Fatal("a good login was held up")
			}
		}
		if spent := time.Since(began); spent < time.Duration(1000-guessRate.burst)*guessRate.interval {
			t.Errorf("1000 guesses took %v", spent)
		}

		// Beyond those that wait, a right guess is refused as a wrong one is.
		var wg sync.WaitGroup
		wg.Go(func() { together(200, func(i int) { _ = r.attempt(remote, guess(i)) }) })
		synctest.Wait()
		is(t, r.attempt(remote, "ann:pw"), ErrRateLimited)
		wg.Wait()
		time.Sleep(time.Second)
		equal(t, took("ann:pw"), 0)
	})
}

func TestLoginGivesUpWhenBusy(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		r.checkPassword = func(ctx context.Context, _ catalog.PasswordHash, _ Secret) error { return sleep(ctx, time.Hour) }
		var busy atomic.Int64
		began := time.Now()
		together(10, func(i int) {
			if errors.Is(r.attempt(remote, guess(i)), errBusy) {
				busy.Add(1)
			}
		})
		equal(t, busy.Load(), 10)
		equal(t, time.Since(began), LoginTimeout)
	})
}

func TestLedgerIsBounded(t *testing.T) {
	l := newLedger()
	for i := range remembered + 10 {
		v := &visit{attempt: attempt{source: sourceOf(host(i)), proof: digest{byte(i), byte(i >> 8)}}}
		l.fail(v, time.Time{})
		l.welcome(v)
		l.prove(v.proof, identity{})
	}
	equal(t, max(l.proven.Len(), l.familiar.Len(), l.regulars.Len(), l.failures.Len()), remembered)
}

func TestFailuresAreLoggedSparingly(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		_ = r.attempt(remote, "sesame:ann")
		for i := range 100 {
			_ = r.attempt(host(i), "sesame/ann:sesame")
		}
		time.Sleep(logRate.interval)
		_ = r.attempt(remote, "ann:sesame")
		log := r.logged()
		equal(t, strings.Count(log, "\n"), logRate.burst+1)
		if strings.Contains(log, "sesame") || !strings.Contains(log, "from=192.0.2.1:7 user=ann") || !strings.Contains(log, "others_not_logged=81") {
			t.Error(log)
		}
	})
}

func TestAHangUpIsNotLoggedAsARefusal(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		ctx, hangUp := context.WithCancel(t.Context())
		hangUp()
		_, err := r.Login(ctx, remote, "ann:pw")
		is(t, err, context.Canceled)
		equal(t, r.logged(), "")
	})
}

func TestAudit(t *testing.T) {
	r := newRig(t, Config{}).staffed()
	r.login(Origin{Addr: remote.Addr, Proxied: true, CommonName: "a\nb"}, "root:pw").Audit("create topic", slog.String("topic", "x\" by=ann\n"))
	_, line, _ := strings.Cut(r.logged(), " ")
	equal(t, line, `level=INFO msg=audit action="create topic" by=root from=192.0.2.1:7 proxied=true common_name="a\nb" topic="x\" by=ann\n"`+"\n")
}

func TestStrangersCannotFloodTheAudit(t *testing.T) {
	staffedTest(t, func(t *testing.T, r *rig) {
		for range 100 {
			r.AuditStranger(remote, "delete")
			r.login(local, "").Audit("create")
		}
		equal(t, strings.Count(r.logged(), `msg=audit action=delete by="" from=192.0.2.1:7`), logRate.burst)
		equal(t, strings.Count(r.logged(), "action=create by=guest"), 100)
	})
}
