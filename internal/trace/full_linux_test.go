package trace_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// A limit on file size makes the kernel cut a write short, as a full disk does. It binds
// the whole process, so the test runs in one of its own.
func TestShortWriteLeavesNoTornLine(t *testing.T) {
	const inChild = "STRAND_TEST_SHORT_WRITE"
	if os.Getenv(inChild) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inChild+"=1", "GORACE=atexit_sleep_ms=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	config := newConfig(t)
	log := open(t, config)
	write(t, log, numbered(1, 10)...)
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4000, Max: usual.Max}))
	write(t, log, numbered(11, 100)...)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	write(t, log, numbered(111, 1)...)

	if !kept(t, log, 10) || kept(t, log, 11) || !kept(t, log, 111) || log.Stats().Dropped != 100 {
		t.Errorf("stats: %+v", log.Stats())
	}
	for line := range bytes.Lines(read(t, filepath.Join(config.Dir, "0000000001.jsonl"))) {
		if !json.Valid(line) {
			t.Errorf("torn: %q", line)
		}
	}
}
