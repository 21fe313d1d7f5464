package node

import (
	"log/slog"
	"testing"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/trace"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/watermark"
)

// roomy is a disk of 100 GiB with so many bytes free.
type roomy struct {
	vfs.FS
	free int64
}

func (d roomy) Space() (vfs.Space, error) { return vfs.Space{Total: 100 << 30, Free: d.free}, nil }

func (roomy) Reserve(string, int64) error { return nil }

func TestTracesStopBeforePublishesDo(t *testing.T) {
	for free, want := range map[int64]trace.Stats{1 << 30: {Written: 1}, 300 << 20: {Dropped: 1}} {
		c, disk := DefaultConfig(), roomy{free: free}
		c.DataPath, c.Broker.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
		guard, err := watermark.New(disk, 0, c.Broker.Logger)
		if err != nil {
			t.Fatal(err)
		}
		log, err := openTrace(&c, catalog.Node{}, disk, guard)
		if err != nil {
			t.Fatal(err)
		}
		log.Record([]trace.Event{{Step: trace.Published, Topic: "t", ID: 1, Count: 1}})
		if log.Close(); log.Stats() != want || guard.Admit(1<<20) != nil {
			t.Errorf("with %d bytes free: %+v, and a publish gets %v", free, log.Stats(), guard.Admit(1<<20))
		}
	}
}
