package nsqserver

import (
	"crypto/tls"
	"errors"
	"net/netip"
	"sync/atomic"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/wire"
)

// login is who a client is. The reading goroutine sets it, and once it is
// settled, which is before any other reads it, who and origin stay as they are.
type login struct {
	origin   auth.Origin
	who      *auth.Session // nil until the client has a standing
	stranger error         // why it has none
	release  func()        // ends its count against its vhost; nil until it is settled

	consuming atomic.Pointer[auth.Need]
	expelled  atomic.Pointer[wire.Error]
}

var errTLSRequired = wire.Errorf(wire.Invalid, `this server runs with --tls-required; turn TLS on in the client ("tls_v1" in IDENTIFY)`)

func (c *conn) lacksTLS() bool { return c.config.TLSRequired && c.tls == nil }

// greet gives the client what standing it has with no credentials. It runs again after a TLS handshake.
func (c *conn) greet() error {
	c.origin.Addr, _ = netip.ParseAddrPort(c.client.RemoteAddress) // one that is not IP earns no trust
	if c.tls != nil {
		c.origin.TLS, c.origin.CommonName = true, verifiedName(c.tls.ConnectionState())
	}
	c.who, c.stranger = c.config.Guard.Login(c.socket.ctx, c.origin, "")
	if c.who == nil || c.lacksTLS() {
		return nil
	}
	return c.socket.admit()
}

func verifiedName(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}

// checkWayIn refuses an IDENTIFY that can lead nowhere. Told only that
// credentials are required, a stock client would not say what to do about it.
func (c *conn) checkWayIn(id *wire.Identify) error {
	switch {
	case c.lacksTLS() && (!id.TLSv1 || !id.FeatureNegotiation):
		return errTLSRequired
	case c.who == nil && !c.config.Guard.TakesSecrets():
		return dismissal(c.stranger)
	}
	return nil
}

// authenticate is AUTH. No error quotes what the client sent, nor its size, which is the
// start of the secret if the client left the size out.
func (c *conn) authenticate(args [][]byte) error {
	switch {
	case c.lacksTLS():
		return errTLSRequired
	case c.settled():
		return wire.Errorf(wire.Invalid, "AUTH comes once, and before any publish or subscription")
	case len(args) > 0:
		return wire.Errorf(wire.Invalid, "AUTH takes its secret as a body, and no arguments")
	}
	secret, err := c.borrowBody("AUTH", auth.MaxSecretBytes)
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == wire.BadBody {
		return wire.Errorf(wire.BadBody, "AUTH needs a secret of 1 to %d bytes", auth.MaxSecretBytes)
	} else if err != nil {
		return err
	}
	c.replies.beatEvery(0) // a stock client would take one for the answer
	defer c.setHeartbeat(c.session.heartbeat)
	if c.who, err = c.config.Guard.Login(c.socket.ctx, c.origin, auth.Secret(secret)); err != nil {
		return c.socket.endingOr(dismissal(err))
	}
	if err := c.settle(); err != nil {
		return err
	}
	c.client.Authed = true
	return c.replyJSON(wire.Authorized{Identity: c.who.Name(), IdentityURL: c.who.IdentityURL(), PermissionCount: c.who.PermissionCount()})
}

func (c *conn) settled() bool { return c.release != nil }

// settle fixes who the client is, at AUTH or else at its first use of the broker. Until
// then it counts against no vhost, so that a full one keeps nobody from another.
func (c *conn) settle() (err error) {
	switch {
	case c.lacksTLS():
		return errTLSRequired
	case c.who == nil:
		return dismissal(c.stranger)
	}
	if c.release, err = c.who.Connect(func() { c.review() }); err != nil {
		return dismissal(err)
	}
	c.client.AuthIdentity, c.client.AuthIdentityURL = c.who.Name(), c.who.IdentityURL()
	return c.socket.admit()
}

// review ends the connection if the client may no longer have it, or its
// subscription, and reports whether it may. It never waits.
func (c *conn) review() bool {
	var err error
	need := c.consuming.Load()
	if need != nil {
		err = c.who.May(*need)
	} else {
		err = c.who.Err()
	}
	if err == nil {
		return true
	}
	refusal := dismissal(err)
	if need == nil && refusal.Code == wire.Unauthorized {
		refusal.Code = wire.AuthFailed // a producer would take the other for the answer to one publish
	}
	if c.expelled.CompareAndSwap(nil, refusal) {
		c.socket.windDown()
	}
	return false
}

// dismissal translates an error of the guard's that ends the connection.
func dismissal(err error) *wire.Error {
	refusal, _ := errorStyle{fallback: wire.AuthError}.refusal(err)
	return refusal
}
