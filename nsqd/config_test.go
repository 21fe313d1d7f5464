package main

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/cli"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/proctest"
)

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func hasSettings(t *testing.T, address string, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if got := call(t, http.MethodGet, address, "/config/"+key, ""); got != value {
			t.Errorf("%s is %s, want %s", key, got, value)
		}
	}
}

// refused returns the body of a 400.
func refused(t *testing.T, method, address, path, body string) string {
	t.Helper()
	return answer(t, http.StatusBadRequest, method, address, path, body)
}

func TestClassicConfigFile(t *testing.T) {
	var web string
	must(t, loopback.Reserve(&web))
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "nsqd.dat"), []byte("{}"), 0o600))
	p := proctest.Launch(t, dir, "-config=testdata/classic.toml", "--http-address", web)
	for deadline := time.Now().Add(time.Minute); loopback.Answers(web, "/ping")(t.Context()) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never started")
		}
	}
	hasSettings(t, web, map[string]string{
		"log_level": "warn", "zone": "west-2", "msg_timeout": "45000000000", "max_req_timeout": "21600000000000",
		"max_msg_size": "2000000", "snappy": "false", "nsqlookupd_tcp_addresses": "[]",
	})
	contains(t, call(t, http.MethodGet, web, "/nodes", ""), `"http_port":8151`)
	contains(t, call(t, http.MethodGet, web, "/listlookup", ""), `"HttpPort":"8151"`)

	contains(t, refused(t, http.MethodPut, web, "/config/log_level", "loud"), "INVALID_VALUE", "debug, info")
	contains(t, refused(t, http.MethodPut, web, "/config/msg_timeout", "1"), "INVALID_OPTION", "only log_level")
	contains(t, refused(t, http.MethodGet, web, "/config/log_lvl", ""), "INVALID_OPTION", "did you mean log_level?")
	if got := call(t, http.MethodPut, web, "/config/log_level", "INFO\n"); got != "info" {
		t.Errorf("the level became %q", got)
	}
	p.Terminate()
	contains(t, p.Stderr(), `keys="id log_prefix mem_queue_size sync_every"`,
		"key=e2e_processing_latency_percentiles", "another NSQ's files", "msg=stopped")
	if strings.Contains(p.Stderr(), "msg=ready") {
		t.Error("the file's log level did not hold")
	}
}

func TestPartitionedConfigFile(t *testing.T) {
	p := proctest.Start(t, t.TempDir(), "-config=testdata/partitioned.toml", "-alsologtostderr", "--max-msg-size=6MiB",
		"--trace-otlp-endpoint=http://me:hunter2@127.0.0.1:1")
	hasSettings(t, p.HTTPAddress, map[string]string{
		"log_level": "debug", "retention": "432000000000000", "req_to_end_threshold": "1200000000000", "max_confirm_win": "900",
		"max_msg_size": "6291456", "max_body_size": "6291456",
	})
	call(t, http.MethodPost, p.HTTPAddress, "/loglevel/set?loglevel=0", "")
	hasSettings(t, p.HTTPAddress, map[string]string{"log_level": "error"})
	shown := p.Stderr() + refused(t, http.MethodGet, p.HTTPAddress, "/config/cluster_leadership_password", "") +
		refused(t, http.MethodGet, p.HTTPAddress, "/config/trace_otlp_endpoint", "")
	contains(t, shown, "level=WARN", "keeps the only copy", `keys="alsologtostderr auto_clean_interval cluster_id cluster_leadership_password log_dir `+
		`queue_scan_dirty_percent queue_scan_interval rpc_port use_fsync worker_id"`)
	if strings.Contains(shown, "hunter2") {
		t.Errorf("a password is in:\n%s", shown)
	}
}

func TestRefusedConfigFiles(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "nsqd.cfg")
	for text, want := range map[string]string{
		"mem_queue_szie = 1":                               "did you mean mem_queue_size?",
		"lookupd_tcp_addresses = ['a:1']":                  "did you mean nsqlookupd_tcp_addresses?",
		"tls_cert = 'c.pem'\ntls_key = 'k.pem'":            "--tls-cert c.pem: open",
		"tls_required = 'tcp-https'":                       "--tls-required needs --tls-cert",
		"https_address = '127.0.0.1:0'":                    "--https-address needs --tls-cert",
		"tls_min_version = 'ssl3.0'":                       "tls1.2 or tls1.3",
		"tls_required = 'sometimes'":                       "true, false or tcp-https",
		"retention = 7":                                    "retention: want a duration with a unit",
		"retention = '1h'\nretention_days = 7":             "the same setting",
		"retention_days = -1":                              "whole number of days",
		"statsd_address = 'a:1'\nstatsd_protocol = 'sctp'": "udp or tcp",
	} {
		must(t, os.WriteFile(file, []byte(text), 0o600))
		exits(t, proctest.Launch(t, dir, "--config", file), cli.ExitUsage, want)
	}
	isEmpty(t, dir)
}

func TestStatsd(t *testing.T) {
	const want = "shop.topic.t.message_count:2|c\n"
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer udp.Close()
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer tcp.Close()
	deadline := time.Now().Add(time.Minute)
	must(t, errors.Join(udp.SetDeadline(deadline), tcp.SetDeadline(deadline)))

	for address, receive := range map[net.Addr]func() string{
		udp.LocalAddr(): func() string {
			packet := make([]byte, 1<<16)
			n, _, err := udp.ReadFrom(packet)
			if must(t, err); n > 100 || packet[n-1] != '\n' {
				t.Errorf("a packet of %q", packet[:n])
			}
			return string(packet[:n])
		},
		tcp.Addr(): func() string {
			conn, err := tcp.Accept()
			must(t, err)
			defer conn.Close()
			all, _ := bufio.NewReader(conn).ReadString(0)
			return all
		},
	} {
		p := proctest.Start(t, t.TempDir(), "--statsd-address", address.String(), "--statsd-protocol", address.Network(),
			"--statsd-prefix=shop", "--statsd-interval=100ms", "--statsd-mem-stats=false", "--statsd-udp-packet-size=100")
		call(t, http.MethodPost, p.HTTPAddress, "/topic/create?topic=t", "")
		for !strings.Contains(receive(), "shop.topic.t.depth:0|g\n") {
		}
		// A count starts from a report in which this node led the partition.
		call(t, http.MethodPost, p.HTTPAddress, "/pub?topic=t", "a")
		for !strings.Contains(receive(), "shop.topic.t.depth:1|g\n") {
		}
		call(t, http.MethodPost, p.HTTPAddress, "/mpub?topic=t", "b\nc")
		for !strings.Contains(receive(), want) {
		}
		if code := p.Terminate(); code != 0 {
			t.Errorf("exit code %d", code)
		}
	}
}

func TestDelaysAndTracesAreOnDisk(t *testing.T) {
	dir := t.TempDir()
	p := proctest.Start(t, dir, "--req-to-end-threshold=1s")
	call(t, http.MethodPost, p.HTTPAddress, "/topic/create?topic=t", "")
	call(t, http.MethodPost, p.HTTPAddress, "/channel/create?topic=t&channel=c", "")
	call(t, http.MethodPost, p.HTTPAddress, "/pubtrace?topic=t&trace_id=7&defer=3600000", "later")
	p.Terminate()
	p = p.Restart()
	contains(t, call(t, http.MethodGet, p.HTTPAddress, "/trace?trace_id=7", ""), `"published"`, `"host":"127.0.0.1"`, p.TCPAddress)
	for deadline := time.Now().Add(time.Minute); !strings.Contains(call(t, http.MethodGet, p.HTTPAddress, "/stats", ""), "delayed on disk: 1"); {
		if time.Sleep(10 * time.Millisecond); time.Now().After(deadline) {
			t.Fatal("the message never reached the index")
		}
	}
}
