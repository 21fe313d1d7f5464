package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"example.com/strand/internal/certs/certstest"
	"example.com/strand/internal/child"
	"example.com/strand/internal/cli"
	"example.com/strand/internal/lookupd"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

type process struct {
	*child.Process
	t      *testing.T
	output strings.Builder // whole once it has exited
}

func launch(t *testing.T, args ...string) *process {
	t.Helper()
	p := &process{t: t}
	var err error
	p.Process, err = child.Start(child.Command{Program: proctest.Programs(t).Lookupd, Args: args, Stderr: &p.output})
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func (p *process) exits(code int, want ...string) {
	p.t.Helper()
	state, err := p.AwaitExit(patient(p.t))
	must(p.t, err)
	for _, part := range want {
		if state.ExitCode() != code || !strings.Contains(p.output.String(), part) {
			p.t.Errorf("%v after:\n%s\nwant code %d and %q", state, &p.output, code, part)
		}
	}
}

func TestEveryFlagSetsItsField(t *testing.T) {
	file := filepath.Join(t.TempDir(), "nsqlookupd.toml")
	must(t, os.WriteFile(file, []byte(`
		data_path = "d"
		tcp_address = "t"
		http_address = "h"
		broadcast_address = "b"
		broadcast_tcp_port = 1
		peers = ["p", "q"]
		replace_after = "2s"`), 0o600))
	want := lookupd.Config{
		DataPath: "d", TCPAddress: "t", HTTPAddress: "h", BroadcastAddress: "b", BroadcastTCPPort: 1,
		Peers: []string{"p", "q"}, ReplaceAfter: 2 * time.Second,
	}
	for _, args := range [][]string{{"--config", file}, strings.Fields(
		"--data-path d --tcp-address t --http-address h --broadcast-address b --broadcast-tcp-port 1 --peer p --peer q --replace-after 2s"),
	} {
		var got lookupd.Config
		must(t, newFlags(&got).Parse(args))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", args, diff)
		}
	}
}

func TestPartitionedConfigFile(t *testing.T) {
	var web string
	must(t, loopback.Reserve(&web))
	p := launch(t, "--config=testdata/partitioned.toml", "--data-path", t.TempDir(), "--tcp-address=127.0.0.1:0", "--http-address", web)
	must(t, p.AwaitReady(patient(t), loopback.Answers(web, "/ping")))
	if level, err := loopback.Call(patient(t), http.MethodGet, web, "/config/log_level"); string(level) != "warn" {
		t.Errorf("the level is %s, %v", level, err)
	}
	p.Signal(syscall.SIGTERM)
	p.exits(0, `keys="allow_write_with_nochannels cluster_id inactive_producer_timeout tombstone_lifetime"`, "unless --peer names")
}

func TestHTTPS(t *testing.T) {
	var web, secure string
	must(t, loopback.Reserve(&web, &secure))
	ca := certstest.New(t.TempDir())
	pair := ca.Issue("lookupd")
	secret := filepath.Join(t.TempDir(), "cluster.secret")
	must(t, os.WriteFile(secret, []byte(strings.Repeat("s", 32)), 0o600))
	p := launch(t, "--data-path", t.TempDir(), "--tcp-address=127.0.0.1:0", "--http-address", web,
		"--https-address", secure, "--tls-cert", pair.CertFile, "--tls-key", pair.KeyFile, "--tls-required", "--guest=false", "--cluster-secret-file", secret)
	must(t, p.AwaitReady(patient(t), loopback.Answers(web, "/ping")))
	if _, err := loopback.Call(patient(t), http.MethodPost, web, "/topic/create?topic=t"); !strings.Contains(fmt.Sprint(err), "TLS_REQUIRED") {
		t.Errorf("plain HTTP got %v", err)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: ca.Client(), DisableKeepAlives: true}}
	resp, err := client.Post("https://"+secure+"/topic/create?topic=t", "", nil)
	must(t, err)
	if resp.Body.Close(); resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("guest got %s", resp.Status)
	}
	p.Signal(syscall.SIGTERM)
	p.exits(0, "nobody can get in")
}

func TestBadCommandLine(t *testing.T) {
	dir := t.TempDir()
	var other string
	must(t, loopback.Reserve(&other))
	for arg, want := range map[string]string{
		"--no-such-flag":               "no-such-flag",
		"--peer=4160":                  "--peer must be a host:port",
		"--peer=" + other:              "--peer must include this member's own address, 127.0.0.1:",
		"--tcp-address=0.0.0.0:0":      "--cluster-secret-file",
		"--tcp-address=4160":           "127.0.0.1:4160",
		"--broadcast-tcp-port=65536":   "from 0 to 65535",
		"--replace-after=0s":           "--replace-after must be from 1ms",
		"--config=" + dir + "/no.toml": "no such file",
	} {
		launch(t, "--data-path", dir, "--tcp-address=127.0.0.1:0", "--http-address=127.0.0.1:0", arg).exits(cli.ExitUsage, want)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestStopAndRemoval(t *testing.T) {
	var tcp, web [3]string
	must(t, loopback.Reserve(&tcp[0], &tcp[1], &tcp[2], &web[0], &web[1], &web[2]))
	var members []*process
	for i := range tcp { // the first founds the cluster, and so leads it
		args := []string{"--data-path", t.TempDir(), "--tcp-address", tcp[i], "--http-address", web[i], "--peer", tcp[0], "--peer", tcp[i]}
		members = append(members, launch(t, args...))
		must(t, members[i].AwaitReady(patient(t), loopback.Answers(web[i], "/ping")))
	}
	remove := func(address string) {
		_, err := loopback.Call(patient(t), http.MethodPost, web[1], "/cluster/member/remove?address="+address)
		must(t, err)
	}
	members[0].Signal(syscall.SIGTERM)
	members[0].exits(0, "msg=ready", fmt.Sprintf(" tcp=%s http=%s ", tcp[0], web[0]), "handed over the leadership", "msg=stopped")
	remove(tcp[0])
	remove(tcp[2])
	members[2].exits(cli.ExitFailure, "was removed from the cluster")
}
