package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// A round fails by itself on a lost, unacknowledged or reordered message.
func TestEveryStrandRow(t *testing.T) {
	server := filepath.Join(t.TempDir(), "nsqd")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", server, "../nsqd").CombinedOutput(); err != nil {
		t.Fatalf("build the server: %v\n%s", err, out)
	}
	for _, r := range rows {
		r.shape.Preload = min(r.shape.Preload, 10_001) // ends on a short batch
		for _, s := range r.systems {
			if s.program != strandProgram {
				continue
			}
			t.Run(r.name+"/"+s.name, func(t *testing.T) {
				o := options{paths: map[program]string{strandProgram: server}, duration: 50 * time.Millisecond, dataDir: t.TempDir()}
				m, err := runRound(t.Context(), o, r, s, 1)
				if err != nil {
					t.Fatal(err)
				}
				if r.shape.Preload > 0 && m.Messages != r.shape.Preload {
					t.Errorf("counted %d messages, want %d", m.Messages, r.shape.Preload)
				}
				if least := uint64(r.shape.Publishers * r.shape.Batch); m.Messages < least || m.Repeats != 0 {
					t.Errorf("counted %d messages and %d repeats, want at least %d and none", m.Messages, m.Repeats, least)
				}
				if measured := m.P50 > 0; measured != (r.shape.Pause > 0) {
					t.Errorf("p50 is %v with a pause of %v", m.P50, r.shape.Pause)
				}
				if left, err := os.ReadDir(o.dataDir); len(left) > 0 || err != nil {
					t.Errorf("data left behind: %v, %v", left, err)
				}
			})
		}
	}
}
