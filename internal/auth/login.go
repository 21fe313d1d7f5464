package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

const (
	// LoginTimeout bounds the check of a secret, with its wait for a turn.
	LoginTimeout = 10 * time.Second
	// sourceChecks is how many of one source's secrets are checked at once, so that it cannot crowd out others.
	sourceChecks = 4
)

var (
	errBarred  = fmt.Errorf("%w: too many from this address have failed; check the secret, and try again in a few seconds; %s", ErrRateLimited, seeDocs)
	errBusy    = fmt.Errorf("%w: this one could not be checked within %v; try again", ErrRateLimited, LoginTimeout)
	errTooLong = fmt.Errorf("%w: a secret has at most %d bytes", ErrBadLogin, MaxSecretBytes)
)

// verifier is the slow way to learn who a secret belongs to.
type verifier struct {
	proof  digest
	verify func(context.Context) (identity, error)
	late   error // ends it after LoginTimeout
}

// Login returns the session of a client that gives secret, which is empty for none. Whether the
// secret's vhost is open to it is left to Connect and May, as a door may let it name another.
func (g *Guard) Login(ctx context.Context, o Origin, secret Secret) (*Session, error) {
	if len(secret) > MaxSecretBytes {
		return nil, errTooLong
	}
	c := secret.parse()
	asGuest := c.user == catalog.Guest && c.password == catalog.Guest
	if secret == "" || asGuest && o.local() {
		id, err := g.config.admit(o)
		if err != nil {
			return nil, err
		}
		return g.newSession(o, c.vhost, id, verifier{}), nil
	}
	if asGuest {
		g.logFailure(o, catalog.Guest, errRemoteGuest)
		return nil, errRemoteGuest
	}

	var v verifier
	var name string // one that is no user's may be a password in the wrong place
	switch u := g.catalog.Access().User(c.user); {
	case u != nil:
		v, name = g.byPassword(u.Name, u.Hash, c.password), u.Name
	case len(g.config.Servers) > 0:
		v, c.vhost = g.byServer(o, secret), message.DefaultVhost
	default:
		v = g.byPassword(c.user, decoy, c.password)
	}
	id, err := g.try(ctx, &visit{attempt: attempt{sourceOf(o), g.digest(c.user), v.proof}}, v)
	if err != nil {
		g.logFailure(o, name, err)
		return nil, err
	}
	return g.newSession(o, c.vhost, id, v), nil
}

func (g *Guard) byPassword(name string, hash catalog.PasswordHash, password Secret) verifier {
	return verifier{g.digest("user", name, string(hash), string(password)), func(ctx context.Context) (identity, error) {
		return identity{kind: user, name: name, hash: hash}, g.checkPassword(ctx, hash, password)
	}, errBusy}
}

func (g *Guard) byServer(o Origin, secret Secret) verifier {
	proof := g.digest("server", o.ip().String(), strconv.FormatBool(o.TLS), o.CommonName, string(secret))
	return verifier{proof, func(ctx context.Context) (identity, error) { return g.servers.ask(ctx, o, secret) }, errNoServer}
}

// try checks a secret within the limits on its source.
func (g *Guard) try(ctx context.Context, a *visit, v verifier) (identity, error) {
	id, ok, pause := g.ledger.greet(a, time.Now())
	if pause > 0 {
		if err := sleep(ctx, pause); err != nil {
			return identity{}, err
		}
		id, ok, _ = g.ledger.greet(a, time.Now())
	}
	if ok {
		return id, nil
	}

	ctx, cancel := context.WithTimeoutCause(ctx, LoginTimeout, v.late)
	defer cancel()
	done, err := g.bySource.take(ctx, a.source)
	if err != nil {
		return identity{}, err
	}
	defer done()
	if g.ledger.barred(a, time.Now()) {
		return identity{}, errBarred
	}
	if id, err = g.establish(ctx, v); err != nil {
		// Any failure counts: a client that hangs up early has learnt that its guess was not remembered.
		g.ledger.fail(a, time.Now())
		return identity{}, err
	}
	g.ledger.welcome(a)
	return id, nil
}

// establish verifies a secret unless it is remembered. Those who bring the same one take turns, so a good one is verified once.
func (g *Guard) establish(ctx context.Context, v verifier) (identity, error) {
	done, err := g.byProof.take(ctx, v.proof)
	if err != nil {
		return identity{}, err
	}
	defer done()
	if id, ok := g.ledger.recall(v.proof, time.Now()); ok {
		return id, nil
	}
	id, err := v.verify(ctx)
	if err != nil {
		return identity{}, err
	}
	g.ledger.prove(v.proof, id)
	return id, nil
}

func (g *Guard) digest(parts ...string) digest {
	var text []byte
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	mac := hmac.New(sha256.New, g.key[:])
	mac.Write(text)
	return digest(mac.Sum(nil))
}
