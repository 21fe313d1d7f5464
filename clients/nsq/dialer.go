package nsq

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"

	"example.com/strand/internal/wire"
)

// dialer opens the connections of one producer or consumer.
type dialer struct {
	cfg      *Config
	secret   func() string // no printing of a struct shows what a func holds
	refusals refusals
}

func newDialer(cfg *Config, secret string) *dialer {
	return &dialer{cfg: cfg, secret: func() string { return secret }}
}

// dial connects, identifies, logs in and runs setup, all within DialTimeout. If
// the node has lately denied it, that is the answer, and the node is left alone.
func (d *dialer) dial(ctx context.Context, address string, setup func(*conn) error) (c *conn, err error) {
	err = d.refusals.try(address, func() error {
		c, err = d.open(ctx, address, setup)
		return err
	})
	return c, err
}

func (d *dialer) open(ctx context.Context, address string, setup func(*conn) error) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.DialTimeout)
	defer cancel()
	socket, err := (&net.Dialer{LocalAddr: d.cfg.LocalAddr}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{cfg: d.cfg, address: address, tcp: socket.(*net.TCPConn), w: socket}
	c.r = bufio.NewReaderSize(timedReader{c.tcp, d.cfg.ReadTimeout}, readBufferBytes)

	inTime := context.AfterFunc(ctx, c.close)
	if err = c.handshake(d.secret()); err == nil && setup != nil {
		err = setup(c)
	}
	if !inTime() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.close()
		return nil, fmt.Errorf("handshake with %s: %w", address, err)
	}
	return c, nil
}

func (c *conn) handshake(secret string) error {
	err := c.identify()
	if err == nil && c.cfg.TlsV1 {
		err = c.encrypt()
	}
	if err == nil && (c.features.Snappy || c.features.Deflate) {
		err = c.compress()
	}
	if err == nil {
		err = c.logIn(secret)
	}
	if code := codeOf(err); code == wire.BadBody || code == wire.BadProtocol || code == wire.IdentifyFailed {
		return ErrIdentify{err.Error()}
	}
	return err
}

func (c *conn) identify() error {
	var tag []byte
	if c.cfg.DesiredTag != "" {
		tag, _ = json.Marshal(c.cfg.DesiredTag) // a string always marshals
	}
	body, err := json.Marshal(wire.Identify{
		ClientID:           c.cfg.ClientID,
		Hostname:           c.cfg.Hostname,
		UserAgent:          c.cfg.UserAgent,
		FeatureNegotiation: true,
		TLSv1:              c.cfg.TlsV1,
		Snappy:             c.cfg.Snappy,
		Deflate:            c.cfg.Deflate,
		DeflateLevel:       c.cfg.DeflateLevel,
		HeartbeatInterval:  c.cfg.HeartbeatInterval.Milliseconds(),
		MsgTimeout:         c.cfg.MsgTimeout.Milliseconds(),
		DesiredTag:         tag,
		ExtFilter:          []byte(c.cfg.ExtFilter.canonical()),
		Strand:             wire.Version,
	})
	if err != nil {
		return err
	}
	reply, err := c.ask(withBody(wire.Magic+"IDENTIFY\n", body))
	if codeOf(err) == wire.Invalid && !c.cfg.TlsV1 { // NSQ has no code of its own for this
		return fmt.Errorf("%w: set TlsV1: %w", ErrTLS, err)
	}
	if err != nil {
		return err
	}
	f := &c.features
	switch {
	case json.Unmarshal(reply, f) != nil || f.Strand != wire.Version:
		return ErrIdentify{fmt.Sprintf("the server does not speak version %d of Strand's protocol", wire.Version)}
	case c.cfg.TlsV1 && !f.TLSv1:
		return fmt.Errorf("%w: TlsV1 is set, but the node has no certificate (--tls-cert)", ErrTLS)
	case f.TLSv1 && !c.cfg.TlsV1:
		return fmt.Errorf("%w: set TlsV1: the node requires it", ErrTLS)
	case min(f.MaxRdyCount, f.MaxMsgSize, f.MaxBodySize) < 1 || f.MsgTimeout < 1:
		return ErrIdentify{"the server did not state its limits"}
	}
	return nil
}

func (c *conn) compress() error {
	r, w, err := c.features.Compress(c.r, c.w)
	if err != nil {
		return err
	}
	c.r, c.w = bufio.NewReaderSize(r, readBufferBytes), w
	return expectOK(c.ask(nil))
}

// logIn sends a secret even to a node that asks for none, which would otherwise
// take the client for guest, with other rights and in another vhost.
func (c *conn) logIn(secret string) error {
	if secret != "" {
		_, err := c.ask(withBody("AUTH\n", []byte(secret)))
		return err
	}
	if !c.features.AuthRequired {
		return nil
	}
	// The refusal of any command says how to get in, and this one names nothing.
	_, err := c.ask([]byte(wire.CmdRoute + "\n"))
	if errors.Is(err, ErrNoCredentials) {
		return fmt.Errorf("set Username and Password, or AuthSecret: %w", err)
	}
	return fmt.Errorf("%w: set Username and Password, or AuthSecret", ErrNoCredentials)
}

func withBody(line string, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte(line), uint32(len(body))), body...)
}
