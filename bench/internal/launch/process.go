package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	logTailBytes = 2 << 10
)

// process is a child that leads its own process group.
type process struct {
	name   string
	pid    int
	output tail
	exited chan struct{}
	status error // set before exited closes
}

func spawn(dir string, env []string, program string, args ...string) (*process, error) {
	p := &process{name: filepath.Base(program), exited: make(chan struct{})}
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.SysProcAttr = childAttributes()
	cmd.WaitDelay = time.Second // a grandchild may hold the output open
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.pid = cmd.Process.Pid
	go func() {
		p.status = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) awaitReady(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errors.Join(fmt.Errorf("%s exited before it was ready", p.name), p.status)
		case <-ctx.Done():
			return fmt.Errorf("%s was not ready (%w): %w", p.name, context.Cause(ctx), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// kill spares the child a clean shutdown, since its data is thrown away.
func (p *process) kill() {
	select {
	case <-p.exited: // its id may be someone else's by now
	default:
		_ = syscall.Kill(-p.pid, syscall.SIGKILL) // fails only if it has just exited
		<-p.exited
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = t.text[max(0, len(t.text)-logTailBytes):]
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
