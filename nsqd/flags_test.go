package main

import (
	"crypto/tls"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/certs"
	"example.com/strand/internal/daemon"
	"example.com/strand/internal/node"
	"example.com/strand/internal/nsqserver"
	"example.com/strand/internal/quota"
	"example.com/strand/internal/statsd"
)

func TestEveryFlagSetsItsField(t *testing.T) {
	o := newOptions()
	must(t, o.parse(strings.Fields(`--data-path d --tcp-address t --http-address h --broadcast-address b --all-in-one
		--lookup-http-address l --max-msg-size 1 --max-body-size 2KiB --max-rdy-count 3 --msg-timeout 4s --max-msg-timeout 5s
		--max-req-timeout 6s --max-heartbeat-interval 7s --snappy=false -deflate=false --max-deflate-level 8
		--max-bytes-per-file 9MiB --retention 10h --min-free-disk 11GiB --cache-bytes 12 --max-held-messages 13
		--lookupd-tcp-address l1 --lookupd-tcp-address l2 --broadcast-tcp-port 14 --zone z --catch-up-rate 15
		--auto-create-topics=false --broadcast-http-port 16 --req-to-end-threshold 17s --max-delayed-in-memory 18
		--max-confirm-win 19 --trace-max-bytes 20 --trace-otlp-endpoint o --statsd-address s --statsd-protocol tcp --statsd-prefix p
		--statsd-interval 21s --statsd-mem-stats=false --statsd-exclude-ephemeral --statsd-udp-packet-size 22
		--cluster-secret-file cs --guest=false --anonymous-from r1 --anonymous-from r2 --http-host hh --auth-http-address as
		--auth-http-request-method post --https-address hs --tls-cert tc --tls-key tk --tls-root-ca-file tr
		--tls-client-auth-policy tp --tls-min-version tls1.3 --tls-required=tcp-https --max-connections 23 --handshake-timeout 24s
		--max-receiving-bytes 25 --max-unconfirmed-bytes 26 --max-sending-bytes 27 --max-compression-bytes 28`)))
	o.Broker.Wall, o.Broker.Logger = nil, nil
	want := node.Config{
		DataPath: "d", TCPAddress: "t", HTTPAddress: "h", BroadcastAddress: "b", AllInOne: true, LookupHTTPAddress: "l", MinFreeDisk: 11 << 30,
		Lookupds: []string{"l1", "l2"}, BroadcastTCPPort: 14, Zone: "z", BroadcastHTTPPort: 16, TraceMaxBytes: 20, TraceOTLPEndpoint: "o",
		Security: daemon.Security{
			ClusterSecretFile: "cs", AnonymousFrom: []string{"r1", "r2"}, HTTPHosts: []string{"hh"}, AuthServers: []string{"as"}, AuthMethod: "post",
			HTTPSAddress: "hs", TLSRequired: daemon.TLSOnTCP,
			TLS: certs.Config{Cert: "tc", Key: "tk", RootCA: "tr", ClientAuthPolicy: "tp", MinVersion: tls.VersionTLS13},
		},
		Quota: quota.Config{
			MaxConnections: 23, HandshakeTimeout: 24 * time.Second, ReceivingBytes: 25, UnconfirmedBytes: 26, SendingBytes: 27, CompressionBytes: 28,
		},
		Statsd: statsd.Config{Address: "s", Protocol: "tcp", Prefix: "p", Interval: 21 * time.Second, ExcludeEphemeral: true, PacketBytes: 22},
		Broker: broker.Config{
			MaxMsgSize: 1, MaxBodySize: 2 << 10, MaxRdyCount: 3, MsgTimeout: 4 * time.Second, MaxMsgTimeout: 5 * time.Second,
			MaxReqTimeout: 6 * time.Second, SegmentBytes: 9 << 20, Retention: 10 * time.Hour, CacheBytes: 12, MaxHeldMessages: 13,
			CatchUpRate: 15, ReqToEndThreshold: 17 * time.Second, MaxDelayedInMemory: 18, MaxConfirmWin: 19,
		},
		TCP: nsqserver.Config{Version: node.Version, MaxHeartbeatInterval: 7 * time.Second, MaxDeflateLevel: 8},
	}
	if diff := cmp.Diff(want, o.Config); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDocsGiveEveryFlagAndDefault(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	must(t, err)
	flags := newOptions().flags
	flags.VisitAll(func(f *flag.Flag) {
		if !strings.Contains(string(page), "`--"+f.Name+"`") && !strings.Contains(string(page), "`"+f.Name+"`") {
			t.Errorf("the docs do not name --%s", f.Name)
		}
	})
	for f := range flags.Own() {
		_, row, found := strings.Cut(string(page), "\n| `--"+f.Name+"` |")
		cell, _, _ := strings.Cut(row, "|")
		if !found || f.Value.Set(strings.Trim(cell, " `")) != nil || f.Value.String() != f.DefValue {
			t.Errorf("the docs give --%s the default %q, and it is %q", f.Name, cell, f.DefValue)
		}
	}
}
