package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nsqio/go-nsq"

	"example.com/strand/internal/cli"
	"example.com/strand/internal/node"
	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func call(t *testing.T, method, address, path, body string) string {
	t.Helper()
	return answer(t, http.StatusOK, method, address, path, body)
}

func answer(t *testing.T, status int, method, address, path, body string) string {
	t.Helper()
	req, err := http.NewRequest(method, "http://"+address+path, strings.NewReader(body))
	must(t, err)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status {
		t.Fatalf("%s: %s %s %v", path, resp.Status, data, err)
	}
	return string(data)
}

// exits checks that p ends with a short message that has every part of want.
func exits(t *testing.T, p *proctest.Process, code int, want ...string) {
	t.Helper()
	if got := p.Wait(); got != code || strings.Count(p.Stderr(), "\n") > 2 {
		t.Errorf("exit code %d, want %d, after:\n%s", got, code, p.Stderr())
	}
	for _, part := range want {
		if !strings.Contains(p.Stderr(), part) {
			t.Errorf("no %q in %q", part, p.Stderr())
		}
	}
}

func isEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestBadCommandLine(t *testing.T) {
	dir := t.TempDir()
	for args, want := range map[string]string{
		"--no-such-flag":                       "no-such-flag",
		"--fsync=false":                        "fsync",
		"start":                                `"start"`,
		"--snappy false":                       "--name=false",
		"--retention":                          "retention",
		"--msg-timeout=60":                     "such as 500ms",
		"--max-rdy-count=many":                 "whole number",
		"--max-msg-size=1MB":                   "64MiB",
		"--msg-timeuot=1s":                     "did you mean --msg-timeout?",
		"--tls-required":                       "--tls-required needs --tls-cert",
		"--trace-max-bytes=1KiB":               "--trace-max-bytes",
		"--trace-otlp-endpoint=localhost:4317": "http://127.0.0.1:4318",
		"--max-confirm-win=0":                  "--max-confirm-win must be from 1",
		"--max-bytes-per-file=2GiB":            "--max-bytes-per-file must be from 4096 to 1073741824",
		"--log-level=loud":                     "debug, info, warn or error",
		"--tcp-address=4150":                   "127.0.0.1:4150",
		"--lookup-http-address=127.0.0.1:0":    "--all-in-one",
	} {
		exits(t, proctest.Launch(t, dir, strings.Fields(args)...), cli.ExitUsage, want)
	}
	isEmpty(t, dir)
}

func TestHelpAndVersion(t *testing.T) {
	dir := t.TempDir()
	for flag, want := range map[string]string{"--help": "--max-msg-size", "--version": "v" + node.Version} {
		p := proctest.Launch(t, dir, flag)
		if exits(t, p, 0); !strings.Contains(p.Stdout(), want) {
			t.Errorf("%s printed %q", flag, p.Stdout())
		}
	}
	isEmpty(t, dir)
}

func TestPortInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	dir, address := t.TempDir(), taken.Addr().String()
	for _, flag := range []string{"--tcp-address", "--http-address", "--lookup-http-address"} {
		p := proctest.Launch(t, filepath.Join(dir, "data"), "--all-in-one", flag, address)
		exits(t, p, cli.ExitFailure, flag, address, "address already in use")
	}
	isEmpty(t, dir)
}

func TestUnusableDataFolder(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, path := range []string{file, filepath.Join(file, "data")} {
		exits(t, proctest.Launch(t, path), cli.ExitFailure, "--data-path "+path, "not a directory")
	}
}

func TestReadOnlyDataFolder(t *testing.T) {
	// Beside the program, since nobody else may enter a t.TempDir.
	program := proctest.Program(t)
	dir := filepath.Join(filepath.Dir(program), "read-only")
	must(t, os.MkdirAll(dir, 0o555))
	must(t, os.Chmod(filepath.Dir(program), 0o755))
	for path, want := range map[string]string{dir: "not writable", filepath.Join(dir, "data"): "cannot create the folder"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		cmd := exec.CommandContext(ctx, program, "--data-path", path, "--tcp-address", "127.0.0.1:0", "--http-address", "127.0.0.1:0")
		if os.Geteuid() == 0 { // root can write to any folder
			const nobody = 65534
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		out, err := cmd.CombinedOutput()
		cancel()
		if cmd.ProcessState.ExitCode() != cli.ExitFailure || !strings.Contains(string(out), "--data-path "+path) || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v, after %q; want %q", path, err, out, want)
		}
	}
}

func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		var data []byte
		if err == nil && !info.IsDir() {
			data, err = os.ReadFile(path)
		}
		if err == nil {
			files[path] = fmt.Sprintf("%v %x", info.ModTime(), sha256.Sum256(data))
		}
		return err
	}))
	return files
}

func TestSecondProcessOnOneFolder(t *testing.T) {
	dir := t.TempDir()
	first := proctest.Start(t, dir, "--min-free-disk=64KiB")
	call(t, http.MethodPost, first.HTTPAddress, "/pub?topic=t", "a")

	// Frozen, so that any change is the second one's. Its last write may land late.
	first.Signal(syscall.SIGSTOP)
	var before map[string]string
	for now := contents(t, dir); !cmp.Equal(before, now); before, now = now, contents(t, dir) {
		time.Sleep(100 * time.Millisecond)
	}
	exits(t, proctest.Launch(t, dir), cli.ExitFailure, dir, "in use by another nsqd")
	if diff := cmp.Diff(before, contents(t, dir)); diff != "" {
		t.Errorf("the folder changed:\n%s", diff)
	}
	first.Signal(syscall.SIGCONT)
	call(t, http.MethodPost, first.HTTPAddress, "/pub?topic=t", "b")

	first.Kill() // which leaves no lock behind
	if stats := call(t, http.MethodGet, first.Restart().HTTPAddress, "/stats", ""); !strings.Contains(stats, "msgs: 2 ") {
		t.Errorf("after a restart:\n%s", stats)
	}
}

func TestSignalsStopCleanly(t *testing.T) {
	p := proctest.Start(t, t.TempDir(), "--all-in-one")
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		call(t, http.MethodPost, p.HTTPAddress, "/pub?topic=t", sig.String())
		idle, err := net.Dial("tcp", p.TCPAddress)
		must(t, err)
		p.Signal(sig)
		if code := p.Wait(); code != 0 || strings.Contains(p.Stderr(), "level=ERROR") {
			t.Fatalf("%v: exit code %d", sig, code)
		}
		idle.Close()
		p = p.Restart()
	}

	consumer, err := nsq.NewConsumer("t", "c", nsq.NewConfig())
	must(t, err)
	consumer.SetLogger(nil, nsq.LogLevelError)
	bodies := make(chan string, 2)
	consumer.AddHandler(nsq.HandlerFunc(func(m *nsq.Message) error { bodies <- string(m.Body); return nil }))
	defer func() { consumer.Stop(); <-consumer.StopChan }()
	must(t, consumer.ConnectToNSQLookupd(p.LookupAddress))
	for _, want := range []string{syscall.SIGTERM.String(), syscall.SIGINT.String()} {
		select {
		case got := <-bodies:
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		case <-time.After(time.Minute):
			t.Fatalf("%q never came", want)
		}
	}
}

func TestSignalDuringStart(t *testing.T) {
	ctx, signalled := context.WithCancel(t.Context())
	signalled()
	dir := t.TempDir()
	if code := run(ctx, []string{"--data-path", dir, "--tcp-address=127.0.0.1:0", "--http-address=127.0.0.1:0"}); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if code := proctest.Start(t, dir).Terminate(); code != 0 {
		t.Errorf("the next run's exit code is %d", code)
	}
}
