package localcluster

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/peer"
)

// rig has a proxy before a listener that stands for the member "server". The
// members "caller" and "bystander" have the ids 1 and 2.
type rig struct {
	*Cluster
	t                         *testing.T
	server, caller, bystander *Member
	listener                  net.Listener
	die                       context.CancelFunc
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, server: &Member{}, caller: &Member{}, bystander: &Member{}}
	r.Cluster = &Cluster{config: Config{Proxied: true}, nodes: []*Member{r.server, r.caller, r.bystander}}
	must(t, loopback.Reserve(&r.server.TCPAddress, &r.server.listenAddress))
	var err error
	r.listener, err = net.Listen("tcp", r.server.listenAddress)
	must(t, err)
	life, die := context.WithCancel(t.Context())
	r.die = die
	p := &proxy{member: r.server, links: &r.links, life: func() context.Context { return life }, memberOf: func(id catalog.NodeID) *Member {
		return map[catalog.NodeID]*Member{1: r.caller, 2: r.bystander}[id]
	}}
	must(t, p.listen())
	t.Cleanup(func() { r.listener.Close(); p.close() })
	return r
}

func (r *rig) keep(conn net.Conn, err error) net.Conn {
	r.t.Helper()
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func (r *rig) dial() net.Conn { return r.keep(net.Dial("tcp", r.server.TCPAddress)) }

// greet connects as the member with the id, calling meanwhile before the server reads.
func (r *rig) greet(id catalog.NodeID, meanwhile func(back net.Conn)) (front, back net.Conn) {
	var greeting sync.WaitGroup
	var err error
	greeting.Go(func() {
		front, _, err = peer.Greet(r.t.Context(), peer.TCP, r.server.TCPAddress, peer.Hello{Purpose: peer.Link, From: id})
	})
	back = r.keep(r.listener.Accept())
	meanwhile(back)
	r.arrives(back, peer.Magic)
	_, hello, welcomeErr := (*peer.Key)(nil).Welcome(back, back, peer.Hello{From: 9}, func(peer.Hello) error { return nil })
	greeting.Wait()
	if welcomeErr != nil || hello.From != id {
		r.t.Fatalf("the server was greeted with %+v, %v", hello, welcomeErr)
	}
	return r.keep(front, err), back
}

func (r *rig) connect(id catalog.NodeID) (front, back net.Conn) {
	return r.greet(id, func(net.Conn) {})
}

func (r *rig) send(conn net.Conn, text string) {
	r.t.Helper()
	_, err := io.WriteString(conn, text)
	must(r.t, err)
}

func (r *rig) arrives(conn net.Conn, want string) {
	r.t.Helper()
	must(r.t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		r.t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (r *rig) silent(conn net.Conn) {
	r.t.Helper()
	must(r.t, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("read %d bytes, %v, across a cut", n, err)
	}
}

func (r *rig) ends(conn net.Conn) {
	r.t.Helper()
	must(r.t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	if n, err := conn.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatalf("read %d bytes, %v; want the connection closed", n, err)
	}
}

func TestOneWayCutHoldsOneDirectionOfOnePair(t *testing.T) {
	r := newRig(t)
	front, back := r.connect(1)
	otherFront, otherBack := r.connect(2)
	for _, c := range []struct {
		from, to         *Member
		sender, receiver net.Conn
	}{{r.caller, r.server, front, back}, {r.server, r.caller, back, front}} {
		r.CutOneWay(c.from, c.to)
		r.send(c.sender, "held")
		r.send(c.receiver, "passes")
		r.arrives(c.sender, "passes")
		r.send(otherFront, "there")
		r.arrives(otherBack, "there")
		r.send(otherBack, "back")
		r.arrives(otherFront, "back")
		r.silent(c.receiver)
		r.Heal()
		r.arrives(c.receiver, "held")
	}
}

func TestCutHoldsNewConnectionsAndCloses(t *testing.T) {
	r := newRig(t)
	r.Cut(r.caller, r.server)
	front, back := r.greet(1, func(back net.Conn) {
		r.silent(back)
		r.Heal()
	})
	r.Cut(r.caller, r.server)
	front.Close()
	r.silent(back)
	r.Heal()
	r.ends(back)
}

func TestClientsAreCutOnlyOnRequest(t *testing.T) {
	r := newRig(t)
	r.Isolate(r.server)
	front := r.dial()
	back := r.keep(r.listener.Accept())
	r.send(front, "  V2NOP\n")
	r.arrives(back, "  V2NOP\n")
	r.CutClients(r.server)
	r.send(front, "PUB")
	r.send(back, "OK")
	r.silent(back)
	r.silent(front)
	r.Heal()
	r.arrives(back, "PUB")
	r.arrives(front, "OK")
}

func TestDeathClosesConnections(t *testing.T) {
	r := newRig(t)
	cutFront, cutBack := r.connect(1)
	front, back := r.connect(2)
	mute := r.dial()
	muteBack := r.keep(r.listener.Accept())
	r.Cut(r.caller, r.server)

	r.send(back, "farewell")
	for _, c := range []io.Closer{r.listener, cutBack, back, muteBack} {
		c.Close()
	}
	r.die()
	r.arrives(front, "farewell")
	for _, conn := range []net.Conn{front, cutFront, mute, r.dial()} {
		r.ends(conn)
	}
}
