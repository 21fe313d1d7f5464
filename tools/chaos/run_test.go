package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func TestShortRun(t *testing.T) {
	o := options{programs: proctest.Programs(t), dir: t.TempDir(), duration: 15 * time.Second, seed: 1 + rand.Uint64N(1e9), out: t.Output()}
	proctest.ShowLogsOnFailure(t, o.dir)
	if err := run(t.Context(), o); err != nil {
		t.Fatal(err)
	}
}
