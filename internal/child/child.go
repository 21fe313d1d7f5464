// Package child starts, watches and stops other programs, for tests and tools.
package child

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// patience is how long a process gets to start or to stop, on a busy machine.
	patience  = 2 * time.Minute
	tailBytes = 2 << 10
)

// Command says what to run. Only Program is needed.
type Command struct {
	Name           string // for errors; by default the program's
	Program        string
	Args           []string
	Env            []string // added to this process's
	Dir            string
	Stdout, Stderr io.Writer
}

// Process leads its own process group, so Ctrl-C reaches only its parent. On
// Linux it dies with its parent. Any goroutine may call its methods.
type Process struct {
	name   string
	cmd    *exec.Cmd
	output tail
	exited chan struct{}
}

// Start runs the command without waiting for it.
func Start(c Command) (*Process, error) {
	p := &Process{name: c.Name, cmd: exec.Command(c.Program, c.Args...), exited: make(chan struct{})}
	if p.name == "" {
		p.name = filepath.Base(c.Program)
	}
	p.cmd.Dir, p.cmd.Env = c.Dir, append(os.Environ(), c.Env...)
	p.cmd.Stdout, p.cmd.Stderr = p.output.before(c.Stdout), p.output.before(c.Stderr)
	p.cmd.SysProcAttr = attributes()
	p.cmd.WaitDelay = 5 * time.Second // a grandchild may hold the output open
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	go func() {
		_ = p.cmd.Wait() // the outcome is in ProcessState
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// AwaitReady repeats probe until it passes. It fails if the process exits first.
func (p *Process) AwaitReady(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended before it was ready: %v", p.name, p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("%s was not ready (%w): %w", p.name, context.Cause(ctx), err)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill is kill -9 for the whole group, and waits for the exit.
func (p *Process) Kill() {
	if p.Running() { // or else its id may be someone else's by now
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // fails only if it has just exited
	}
	<-p.exited
}

// Wait blocks until the process has exited and its output is written.
func (p *Process) Wait() *os.ProcessState {
	<-p.exited
	return p.cmd.ProcessState
}

// AwaitExit is Wait for a process that should be about to exit.
func (p *Process) AwaitExit(ctx context.Context) (*os.ProcessState, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-p.exited:
		return p.cmd.ProcessState, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%s is still running: %w", p.name, context.Cause(ctx))
	}
}

// Explain adds the process's last output to err.
func (p *Process) Explain(err error) error {
	if output := strings.TrimSpace(p.output.String()); output != "" {
		return fmt.Errorf("%w\nlast output of %s:\n%s", err, p.name, output)
	}
	return err
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) before(w io.Writer) io.Writer {
	if w == nil {
		return t
	}
	return io.MultiWriter(t, w)
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-tailBytes):]
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
