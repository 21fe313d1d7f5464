package proctest

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/strand/internal/child"
	"example.com/strand/internal/loopback"
	"example.com/strand/internal/node"
)

var readyLine = regexp.MustCompile(`msg=` + node.ReadyMessage + ` .*?tcp=(\S+) http=(\S+)(?: lookup=(\S+))?(?: https=(\S+))? `)

// Process is one run of nsqd. It is killed when the test ends, and its log is
// shown if the test failed.
type Process struct {
	// The bound addresses, once ready. LookupAddress needs --all-in-one, and HTTPSAddress --tls-cert.
	TCPAddress, HTTPAddress, LookupAddress, HTTPSAddress string

	t              testing.TB
	args           []string
	child          *child.Process
	stdout, stderr output
}

// Start runs nsqd on dataPath and waits until it is ready.
func Start(t testing.TB, dataPath string, flags ...string) *Process {
	t.Helper()
	return Launch(t, dataPath, flags...).WaitReady()
}

// Launch runs nsqd on dataPath without waiting. It listens on free loopback
// ports unless flags give addresses.
func Launch(t testing.TB, dataPath string, flags ...string) *Process {
	t.Helper()
	args := []string{"--data-path", dataPath, "--tcp-address", "127.0.0.1:0", "--http-address", "127.0.0.1:0"}
	if slices.Contains(flags, "--all-in-one") {
		args = append(args, "--lookup-http-address", "127.0.0.1:0")
	}
	if slices.Contains(flags, "--tls-cert") {
		args = append(args, "--https-address", "127.0.0.1:0")
	}
	return launch(t, append(args, flags...))
}

// LastingAddresses returns flags for a process that will be down for a while,
// with ports that no other socket takes meanwhile.
func LastingAddresses(t testing.TB) (flags []string) {
	t.Helper()
	var tcp, http string
	must(t, loopback.Reserve(&tcp, &http))
	return []string{"--tcp-address", tcp, "--http-address", http}
}

func launch(t testing.TB, args []string) *Process {
	t.Helper()
	p := &Process{t: t, args: args}
	var err error
	p.child, err = child.Start(child.Command{Program: Program(t), Args: args, Stdout: &p.stdout, Stderr: &p.stderr})
	must(t, err)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("nsqd %q wrote:\n%s", args, p.Stderr())
		}
	})
	return p
}

// Relaunch runs nsqd again with the same flags and addresses, without waiting.
// p must have exited.
func (p *Process) Relaunch() *Process {
	p.t.Helper()
	return launch(p.t, p.args)
}

// Restart is Relaunch, and waits until the new process is ready.
func (p *Process) Restart() *Process {
	p.t.Helper()
	return p.Relaunch().WaitReady()
}

// WaitReady waits until the process is serving, and returns p. It reads the
// log, so --log-level must be info or debug.
func (p *Process) WaitReady() *Process {
	p.t.Helper()
	must(p.t, p.child.AwaitReady(context.Background(), func(context.Context) error {
		m := readyLine.FindStringSubmatch(p.Stderr())
		if m == nil {
			return errors.New("it has not logged its addresses")
		}
		p.TCPAddress, p.HTTPAddress, p.LookupAddress, p.HTTPSAddress = m[1], m[2], m[3], m[4]
		return nil
	}))
	p.pin("--tcp-address", p.TCPAddress)
	p.pin("--http-address", p.HTTPAddress)
	p.pin("--https-address", p.HTTPSAddress)
	p.pin("--lookup-http-address", p.LookupAddress)
	return p
}

// pin keeps an address for later runs.
func (p *Process) pin(flag, address string) {
	if i := slices.Index(p.args, flag); i >= 0 && address != "" {
		p.args = slices.Concat(p.args[:i+1], []string{address}, p.args[i+2:])
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.child.PID() }

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig syscall.Signal) { p.child.Signal(sig) }

// Kill is kill -9, and waits for the exit. Any goroutine may call it.
func (p *Process) Kill() { p.child.Kill() }

// Terminate sends SIGTERM and returns what Wait does.
func (p *Process) Terminate() (exitCode int) {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code, which is -1 if a signal ended the process.
func (p *Process) Wait() (exitCode int) {
	p.t.Helper()
	state, err := p.child.AwaitExit(context.Background())
	must(p.t, err)
	return state.ExitCode()
}

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// output can be read while the process writes to it.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
