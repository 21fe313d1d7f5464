package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const handshakeLimit = 3 * time.Second

// Dialer opens a connection. Tests put their own network behind it.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Greet dials address and sends Magic and hello, filling in its Version. It
// returns the other side's Hello, or its *Refusal. The context bounds only the
// dial and the handshake, which take at most three seconds in any case.
func Greet(ctx context.Context, dial Dialer, address string, hello Hello) (net.Conn, Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, Hello{}, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	other, err := introduce(conn, hello)
	if !stop() {
		err = fmt.Errorf("no answer to hello: %w", ctx.Err())
	}
	if err != nil {
		conn.Close()
		return nil, Hello{}, fmt.Errorf("greet %s: %w", address, err)
	}
	return conn, other, nil
}

func introduce(conn net.Conn, hello Hello) (Hello, error) {
	hello.Version = Version
	if err := writeGreeting(conn, Magic, hello); err != nil {
		return Hello{}, err
	}
	other, refusal, err := readGreeting(conn)
	if err != nil {
		return Hello{}, err
	}
	if refusal == nil {
		refusal = mismatch(hello, other)
	}
	if refusal != nil {
		return Hello{}, refusal
	}
	return other, nil
}

// answerHello reads a hello, and no byte past it, and answers with self or with
// check's error. It leaves conn open and without a deadline.
func answerHello(conn net.Conn, in io.Reader, self Hello, check func(Hello) error) (Hello, error) {
	// Setting a deadline fails only on a closed connection, which the I/O reports.
	defer func() { _ = conn.SetDeadline(time.Time{}) }()
	_ = conn.SetReadDeadline(time.Now().Add(handshakeLimit))
	hello, err := ReadHello(in)
	if err == nil {
		err = check(hello)
	}

	_ = conn.SetWriteDeadline(time.Now().Add(handshakeLimit))
	if err == nil {
		return hello, writeGreeting(conn, "", self)
	}
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		refusal = &Refusal{Reason: err.Error()}
	}
	// Our caller wants the reason, whether or not the dialler stayed to hear it.
	_ = writeGreeting(conn, "", envelope{Version: Version, Refusal: refusal.printable()})
	return hello, err
}
