package httpapi_test

import (
	"log/slog"
	"net/http"
	"testing"
	"time"

	"example.com/strand/internal/lookupd"
	"example.com/strand/internal/loopback"
)

func TestMembers(t *testing.T) {
	var a, b, nobody string
	if err := loopback.Reserve(&a, &b, &nobody); err != nil {
		t.Fatal(err)
	}
	startMember := func(address string, peers ...string) (*lookupd.Lookupd, port) {
		c := lookupd.DefaultConfig()
		c.DataPath, c.TCPAddress, c.HTTPAddress, c.Peers = t.TempDir(), address, "127.0.0.1:0", peers
		c.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
		l, err := lookupd.Start(c)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		return l, port{t, l.HTTPAddress()}
	}
	await := func(l *lookupd.Lookupd) {
		select {
		case <-l.Ready():
		case <-time.After(patience):
			t.Fatal("a member is not ready")
		}
	}
	one, first := startMember(a)
	two, second := startMember(b, b, nobody)
	await(one)

	first.post("/cluster/member/add", "").fails(http.StatusBadRequest, "MISSING_ARG_ADDRESS", "address")
	first.post("/cluster/member/add?address=4160", "").fails(http.StatusBadRequest, "INVALID_ARG_ADDRESS", "127.0.0.1:4160")
	first.post("/cluster/member/add?address="+nobody, "").fails(http.StatusNotFound, "MEMBER_NOT_FOUND", nobody)
	first.post("/cluster/member/remove?address="+b, "").fails(http.StatusNotFound, "MEMBER_NOT_FOUND", b)
	first.post("/cluster/member/remove?address="+a, "").fails(http.StatusBadRequest, "INVALID_REQUEST", "last member")

	first.act("/cluster/member/add?address=" + b)
	await(two)
	second.get("/cluster/members").contains(
		`"address":"`+a+`","http_address":"`+first.address+`","leader":true,"reachable":true`,
		`"address":"`+b+`","http_address":"`+second.address+`","leader":false,"reachable":true`)
	second.get("/listlookup").has(
		"lookupdnodes.0.HttpPort", `"`+loopback.Port(first.address)+`"`,
		"lookupdnodes.1.HttpPort", `"`+loopback.Port(second.address)+`"`,
		"lookupdleader.TcpPort", `"`+loopback.Port(a)+`"`)

	first.act("/cluster/member/remove?address=" + a)
	second.await("/listlookup", "lookupdleader.TcpPort", loopback.Port(b))
	second.get("/listlookup").has("lookupdnodes.0.TcpPort", `"`+loopback.Port(b)+`"`)
}
