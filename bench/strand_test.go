package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"example.com/strand/internal/localcluster"
	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func TestOneCopyRows(t *testing.T) { testStrandRows(t, proctest.Program(t), oneCopyRows) }

func TestAnElectionFailsTheRound(t *testing.T) {
	before := []localcluster.PartitionStats{{Partition: 0, Epoch: 1}, {Partition: 1, Epoch: 4}}
	if err := checkEpochs(before, before); err != nil {
		t.Error(err)
	}
	after := []localcluster.PartitionStats{{Partition: 0, Epoch: 1}, {Partition: 1, Epoch: 5}}
	if err := checkEpochs(before, after); err == nil || !strings.Contains(err.Error(), "partition 1 went from epoch 4 to 5") {
		t.Errorf("got %v", err)
	}
}

// A round fails by itself on a lost, unacknowledged or reordered message.
func testStrandRows(t *testing.T, server string, rows []row) {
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
