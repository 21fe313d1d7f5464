package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// With a Key, the first hellos say nothing but that TLS follows. The handshake
// then starts over inside it:
//
//	dialler:  Magic | size | {"version":1, "purpose":"tls"}
//	answer:           size | {"version":1}, or a refusal
//	TLS 1.3, and in it: Magic | size | {"version":1, ...}, and so on

// ErrUntrusted is in the error of a connection that the two sides' secrets, or the lack of one, forbid.
var ErrUntrusted = errors.New("every nsqd and nsqlookupd needs the same --cluster-secret-file")

// Both sides log these, so they speak for neither.
var (
	errOtherSecret     = fmt.Errorf("the two sides have different secrets: %w", ErrUntrusted)
	errCallerHasNone   = fmt.Errorf("the caller has no secret, and the program that it dialled has one: %w", ErrUntrusted)
	errAnswererHasNone = fmt.Errorf("the caller has a secret, and the program that it dialled has none: %w", ErrUntrusted)
	errNotLoopback     = fmt.Errorf("without a secret, peers meet on loopback only: %w", ErrUntrusted)
)

// errStranger stands for whatever else an unproven caller does, which must not fill a log.
var errStranger = errors.New("the caller did not complete the handshake of this version of Strand")

// TCP is the Dialer of a program with no secret. It reaches only loopback.
func TCP(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Control: onlyLoopback}).DialContext(ctx, "tcp", address)
}

// onlyLoopback sees an address once it is resolved, and before a packet is sent.
func onlyLoopback(_, address string, _ syscall.RawConn) error {
	if !isLoopback(address) {
		return errNotLoopback
	}
	return nil
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// Dial is the Dialer of the real network. Its connections lead to a holder of the key.
func (k *Key) Dial(ctx context.Context, address string) (net.Conn, error) {
	if k == nil {
		return TCP(ctx, address)
	}
	socket, _, err := Greet(ctx, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}, address, Hello{Purpose: startTLS})
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		// It may be anyone's word, so it cannot stop this program or send it elsewhere.
		*refusal = Refusal{Reason: refusal.Reason}
	}
	if err != nil {
		return nil, err
	}
	conn, err := k.seal(ctx, socket, tls.Client)
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("TLS with %s: %w", address, err)
	}
	return conn, nil
}

// Welcome is the other side of Greet, once Magic was read from in, which reads
// from conn. A caller that k does not trust learns nothing of self. It refuses
// another Version, Cluster or To itself, then asks check, and answers with self
// or the refusal. An error from check that is no *Refusal becomes the Reason of one.
//
// It returns the connection to go on with, which has no deadline. conn stays the caller's to close.
func (k *Key) Welcome(conn net.Conn, in io.Reader, self Hello, check func(Hello) error) (net.Conn, Hello, error) {
	if k != nil || !onThisMachine(conn.RemoteAddr()) {
		proven, err := k.challenge(conn, in)
		if err != nil {
			if !errors.Is(err, ErrUntrusted) && !errors.Is(err, net.ErrClosed) {
				err = errStranger
			}
			return nil, Hello{}, err
		}
		conn, in = proven, proven
	}
	self.Version = Version
	hello, err := answerHello(conn, in, self, func(hello Hello) error {
		if refusal := mismatch(hello, self); refusal != nil {
			return refusal
		}
		if hello.Purpose == startTLS {
			return errAnswererHasNone
		}
		return check(hello)
	})
	return conn, hello, err
}

func onThisMachine(caller net.Addr) bool {
	return caller.Network() == "pipe" || isLoopback(caller.String())
}

// challenge has a caller prove the key, and reads the Magic that follows.
func (k *Key) challenge(conn net.Conn, in io.Reader) (net.Conn, error) {
	deadline := time.Now().Add(handshakeLimit)
	_, err := answerHello(conn, in, Hello{Version: Version}, func(hello Hello) error {
		switch {
		case hello.Version != Version:
			return mismatch(hello, Hello{Version: Version})
		case k == nil && hello.Purpose == startTLS:
			return errAnswererHasNone
		case k == nil:
			return errNotLoopback
		case hello.Purpose != startTLS:
			return errCallerHasNone
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(deadline) // the I/O reports a closed connection
	proven, err := k.seal(context.Background(), conn, tls.Server)
	if err == nil {
		_, err = io.ReadFull(proven, make([]byte, len(Magic)))
	}
	return proven, err
}
