package main

import (
	"io"
	"strings"
	"sync"
	"testing"

	"example.com/strand/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

func TestRidesThroughAKill(t *testing.T) {
	t.Parallel()
	broker := proctest.Start(t, t.TempDir(), proctest.LastingAddresses(t)...)
	lookup := broker.HTTPAddress
	events := strings.SplitAfter(orders(t, nil, 0, "order_id", "--generate=6000"), "\n")
	r, w := io.Pipe()
	var wg sync.WaitGroup
	wg.Go(func() {
		defer r.Close()
		orders(t, r, 0, "finished=6000 ", "--lookup", lookup, "-")
	})
	for i, event := range events {
		if i == len(events)/2 {
			broker.Kill()
			broker.Restart()
		}
		_, _ = io.WriteString(w, event) // a run that ends early says why
	}
	w.Close()
	wg.Wait()
}
