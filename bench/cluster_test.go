package main

import (
	"strings"
	"testing"

	"example.com/strand/internal/proctest"
)

func TestThreeCopyRows(t *testing.T) { testStrandRows(t, proctest.Programs(t).NSQD, threeCopyRows) }

func TestFailoverRows(t *testing.T) {
	server := proctest.Programs(t).NSQD
	for _, r := range failoverRows {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel() // they mostly wait
			if r.name == "failover-youzan" && proctest.DetectsRaces() {
				proctest.RunWithoutDetector(t)
				return
			}
			s := r.systems[0]
			if strings.HasSuffix(r.name, "-1000") {
				s.driver = strand16.driver // a thousand partitions take too long to make
			}
			m, err := runRound(t.Context(), options{paths: map[program]string{strandProgram: server}, dataDir: t.TempDir()}, r, s, 1)
			if err != nil || m.figures[gap] <= 0 {
				t.Errorf("measured a gap of %v, %v", m.figures[gap], err)
			}
		})
	}
}
