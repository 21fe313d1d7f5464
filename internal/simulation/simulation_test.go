package simulation

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const usualSeeds = 300

var (
	seeds    = flag.Uint64("seeds", usualSeeds, "how many seeds to run")
	first    = flag.Uint64("first", 1, "the first seed")
	failures = flag.Int("failures", 1, "how many seeds may fail before the rest are left out")
	only     = flag.String("only", "", "count only the failures of this promise: safety or progress")
	story    = flag.Bool("story", false, "print all that happens; for one seed at a time")
)

func TestSeeds(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // little outlives a seed
	var out io.Writer
	if *story {
		out = os.Stdout
	}
	var (
		taken   atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		sum     = totals{}
		failed  = map[uint64]*failure{}
	)
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < *seeds; i = taken.Add(1) - 1 {
				w := simulate(*first+i, out)
				mu.Lock()
				for what, n := range w.totals {
					sum[what] += n
				}
				if f := w.failure; f != nil && f.promise != nothing && (*only == "" || promise(*only) == f.promise) {
					failed[*first+i] = w.failure
				}
				enough := len(failed) >= *failures
				if mu.Unlock(); enough {
					return
				}
			}
		})
	}
	workers.Wait()

	for _, seed := range slices.Sorted(maps.Keys(failed)) {
		t.Errorf("seed %d breaks %s: %s\nreplay it with: go test ./internal/simulation -run Seeds -first %d -seeds 1 -story",
			seed, failed[seed].promise, failed[seed].text, seed)
	}
	if t.Failed() {
		return
	}
	var report strings.Builder
	for _, what := range happenings {
		fmt.Fprintf(&report, "\n%10d %s", sum[what], what)
		if sum[what] == 0 && *seeds >= usualSeeds {
			t.Errorf("no seed had any %s", what)
		}
	}
	t.Logf("%d seeds in %v:%s\n%10d %s", *seeds, time.Since(began).Round(ms), &report, sum[unprovable], unprovable)
}

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range uint64(12) {
		var once, again bytes.Buffer
		told := simulate(seed, &once)
		simulate(seed, &again)
		if once.Len() == 0 || !bytes.Equal(once.Bytes(), again.Bytes()) {
			t.Errorf("seed %d told two stories, of %d and %d bytes", seed, once.Len(), again.Len())
		}
		if untold := simulate(seed, nil); untold.now != told.now || !maps.Equal(untold.totals, told.totals) {
			t.Errorf("seed %d runs differently when its story is told", seed)
		}
	}
}
