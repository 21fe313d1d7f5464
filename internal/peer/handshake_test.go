package peer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func dialTo(conn net.Conn) Dialer {
	return func(context.Context, string) (net.Conn, error) { return conn, nil }
}

func sized(body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestHandshake(t *testing.T) {
	node := Hello{Cluster: 7, From: 2, Life: 3}
	redirect := Refusal{Reason: "not the leader", Redirect: "leader:4160"}
	for name, c := range map[string]struct {
		hello, self Hello
		check       error
		want        *Refusal
	}{
		"all known":       {hello: Hello{Purpose: Link, Cluster: 7, From: 1, To: 2, Life: 9}, self: node},
		"new dialler":     {hello: Hello{Purpose: Probe}, self: node},
		"new answerer":    {hello: Hello{Purpose: Raft, Cluster: 7}},
		"other cluster":   {hello: Hello{Cluster: 8}, self: node, want: &Refusal{Reason: "this is cluster 7, not cluster 8", Final: true}},
		"other node":      {hello: Hello{To: 5}, self: node, want: &Refusal{Reason: "this is node 2, not node 5"}},
		"no node":         {hello: Hello{To: 5}, want: &Refusal{Reason: "this is not an nsqd, so not node 5"}},
		"wrapped refusal": {check: fmt.Errorf("session: %w", &redirect), want: &redirect},
		"plain error":     {check: errors.New("busy\nlevel=ERROR"), want: &Refusal{Reason: "busy?level=ERROR"}},
		"long error":      {check: errors.New(strings.Repeat("<", 1e4)), want: &Refusal{Reason: strings.Repeat("<", maxTextBytes)}},
	} {
		t.Run(name, func(t *testing.T) {
			near, far := sockets(t)
			var heard Hello
			welcomed := start(func() (err error) {
				heard, err = welcome(far, c.self, func(Hello) error { return c.check })
				return err
			})
			_, other, err := Greet(t.Context(), dialTo(near), "there", c.hello)
			if welcomeErr := next(t, welcomed); (welcomeErr != nil) != (c.want != nil) {
				t.Fatalf("Welcome returned %v", welcomeErr)
			}
			if c.want != nil {
				if got, ok := errors.AsType[*Refusal](err); !ok || *got != *c.want {
					t.Fatalf("got %#v (%v), want %#v", got, err, c.want)
				}
				return
			}
			must(t, err)
			c.hello.Version, c.self.Version = Version, Version
			if heard != c.hello || other != c.self {
				t.Fatalf("Welcome heard %+v and Greet %+v", heard, other)
			}
		})
	}
}

func TestWelcomeTellsWhyAHelloIsBad(t *testing.T) {
	for hello, want := range map[string]string{
		string(sized(`{"version":2,"from":"a name"}`)): "version 1, not version 2",
		string(sized(`{"version":1,"from":"a name"}`)): "not a Strand hello",
		string(sized(`PING`)):                          "not a Strand hello",
		"POST":                                         "over the limit of 4096",
	} {
		near, far := sockets(t)
		_, err := near.Write([]byte(Magic + hello))
		must(t, err)
		_, err = welcome(far, Hello{}, acceptAll)
		wantError(t, err, want)
		other, refusal, err := readGreeting(near)
		must(t, err)
		if other.Version != Version || refusal == nil || !strings.Contains(refusal.Reason, want) {
			t.Errorf("%q was answered with %+v, %v", hello, other, refusal)
		}
	}
}

func TestGreetUnderstandsALaterVersion(t *testing.T) {
	for answer, want := range map[string]string{
		`{"version":2,"life":[],"refusal":{"reason":"too\nold","final":true,"more":1}}`: "too?old",
		`{"version":2,"life":[]}`: "version 2, not version 1",
	} {
		near, far := sockets(t)
		_, err := far.Write(sized(answer))
		must(t, err)
		_, _, err = Greet(t.Context(), dialTo(near), "there", Hello{})
		wantError(t, err, want)
		if refusal, ok := errors.AsType[*Refusal](err); !ok || !refusal.Final {
			t.Errorf("%v is not final", err)
		}
	}
}

func TestHandshakeIsBoundedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		began := time.Now()
		_, _, err := Greet(t.Context(), dialTo(near), "there", Hello{})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != handshakeLimit {
			t.Errorf("Greet returned %v after %v", err, time.Since(began))
		}
		near, _ = net.Pipe()
		_, _, err = noKey.Welcome(near, near, Hello{}, acceptAll)
		wantError(t, err, "timeout")
	})
}

func TestHandshakeLeavesAPlainConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		echoed := start(func() error {
			if _, err := welcome(far, Hello{}, acceptAll); err != nil {
				return err
			}
			_, err := io.CopyN(far, far, 1)
			return err
		})
		ctx, cancel := context.WithCancel(t.Context())
		conn, _, err := Greet(ctx, dialTo(near), "there", Hello{})
		must(t, err)
		cancel()
		time.Sleep(time.Hour)
		_, err = conn.Write([]byte{1})
		must(t, err)
		_, err = conn.Read([]byte{0})
		must(t, err)
		must(t, next(t, echoed))
	})
}

func FuzzHello(f *testing.F) {
	f.Add(append(sized(`{"version":1,"purpose":"link","cluster":18446744073709551615,"from":1,"to":2,"life":3}`), "rest"...))
	f.Add(sized(`{"version":2,"from":"x","refusal":{"reason":"a\nb"}}`))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := bytes.NewReader(data)
		hello, err := ReadHello(in)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("error %q is not one line", err)
			}
			return
		}
		if read := len(data) - in.Len(); read != 4+int(binary.BigEndian.Uint32(data)) {
			t.Fatalf("read %d bytes", read)
		}
		var out bytes.Buffer
		must(t, writeGreeting(&out, "", hello))
		if again, err := ReadHello(&out); err != nil || again != hello {
			t.Fatalf("%+v came back as %+v, %v", hello, again, err)
		}
	})
}
