package main

import (
	"os"
	"runtime"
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

func TestFeatureRows(t *testing.T) {
	server := proctest.Program(t)
	for _, r := range featureRows {
		for _, s := range r.systems {
			t.Run(r.name+"/"+s.name, func(t *testing.T) {
				t.Parallel() // the longest mostly wait
				f := runSmall(t, server, r, s)
				for _, target := range r.targets {
					for _, m := range append([]metric{target.metric}, target.own...) {
						if f[m] <= 0 && (m != anonMemory || runtime.GOOS == "linux") {
							t.Errorf("%v is %s", m, f.cell(m))
						}
					}
				}
			})
		}
	}
}

func testStrandRows(t *testing.T, server string, rows []row) {
	for _, r := range rows {
		for i, s := range r.systems {
			if s.program != strandProgram || i > 0 && s.name == strand.name { // a baseline has a row of its own
				continue
			}
			t.Run(r.name+"/"+s.name, func(t *testing.T) {
				f := runSmall(t, server, r, s)
				if r.name == "backlog" && f[messages] != float64(smallSizes.backlog) {
					t.Errorf("counted %v messages, want %d", f[messages], smallSizes.backlog)
				}
				if f[messages] == 0 || f[repeats] != 0 {
					t.Errorf("counted %v messages and %v repeats, want some and none", f[messages], f[repeats])
				}
				if measured := f[p50] > 0; measured != strings.HasPrefix(r.name, "latency") {
					t.Errorf("p50 is %s", f.cell(p50))
				}
			})
		}
	}
}

// Each count ends on a short batch.
var smallSizes = sizes{backlog: 10_001, delayed: 1_001, due: 501, events: 5_001, log: 10_001, dueDelay: 1200 * time.Millisecond}

// runSmall leaves most checks to the round, which fails on a wrong answer, or on a
// lost, unacknowledged or reordered message.
func runSmall(t *testing.T, server string, r row, s system) figures {
	o := options{paths: map[program]string{strandProgram: server}, rounds: 1, duration: 50 * time.Millisecond, sizes: smallSizes, dataDir: t.TempDir()}
	m, err := runRound(t.Context(), o, r, s, 1)
	if err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(o.dataDir); len(left) > 0 || err != nil {
		t.Errorf("data left behind: %v, %v", left, err)
	}
	return m.figures
}
