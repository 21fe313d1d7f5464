package proctest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"example.com/strand/internal/node"
)

// patience is how long a process gets to start or to stop, on a busy machine.
const patience = time.Minute

var readyLine = regexp.MustCompile(`msg=` + node.ReadyMessage + ` .*?tcp=(\S+) http=(\S+)(?: lookup=(\S+))? `)

// Process is one run of nsqd. It is killed when the test ends, and its log is
// shown if the test failed.
type Process struct {
	// The bound addresses, once ready. LookupAddress needs --all-in-one.
	TCPAddress, HTTPAddress, LookupAddress string

	t              testing.TB
	args           []string
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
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
	return launch(t, append(args, flags...))
}

// LastingAddresses returns flags for a process that will be down for a while.
// Their ports lie below those that the system hands out, so that no other
// socket takes one meanwhile.
func LastingAddresses(t testing.TB) (flags []string) {
	t.Helper()
	for _, flag := range []string{"--tcp-address", "--http-address"} {
		for try := 0; ; try++ {
			address := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(20000))
			l, err := net.Listen("tcp", address)
			if err == nil {
				defer l.Close()
				flags = append(flags, flag, address)
				break
			}
			if try == 20 {
				t.Fatal(err)
			}
		}
	}
	return flags
}

func launch(t testing.TB, args []string) *Process {
	t.Helper()
	p := &Process{t: t, args: args, cmd: exec.Command(Program(t), args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = &p.stdout, &p.stderr, attributes()
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // the outcome is in ProcessState
		close(p.exited)
	}()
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
	deadline := time.After(patience)
	for {
		if m := readyLine.FindStringSubmatch(p.Stderr()); m != nil {
			p.TCPAddress, p.HTTPAddress, p.LookupAddress = m[1], m[2], m[3]
			p.pin("--tcp-address", p.TCPAddress)
			p.pin("--http-address", p.HTTPAddress)
			p.pin("--lookup-http-address", p.LookupAddress)
			return p
		}
		select {
		case <-p.exited:
			p.t.Fatalf("nsqd ended before it was ready: %v", p.cmd.ProcessState)
		case <-deadline:
			p.t.Fatalf("nsqd was not ready after %v", patience)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// pin keeps an address for later runs.
func (p *Process) pin(flag, address string) {
	if i := slices.Index(p.args, flag); i >= 0 && address != "" {
		p.args = slices.Concat(p.args[:i+1], []string{address}, p.args[i+2:])
	}
}

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9, and waits for the exit. Any goroutine may call it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Terminate sends SIGTERM and returns what Wait does.
func (p *Process) Terminate() (exitCode int) {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code, which is -1 if a signal ended the process.
func (p *Process) Wait() (exitCode int) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("nsqd is still running after %v", patience)
	}
	return p.cmd.ProcessState.ExitCode()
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
