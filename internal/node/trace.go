package node

import (
	"cmp"
	"path/filepath"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/trace"
	"example.com/strand/internal/vfs"
	"example.com/strand/internal/watermark"
)

func (c *Config) traceConfig() trace.Config {
	t := trace.DefaultConfig()
	t.Dir, t.OTLPEndpoint, t.Logger = filepath.Join(c.DataPath, traceDir), c.TraceOTLPEndpoint, c.Broker.Logger
	t.MaxBytes = cmp.Or(c.TraceMaxBytes, t.MaxBytes)
	return t
}

// openTrace opens a log that gives way to messages: it stops well short of the
// watermark, and by default takes no more than a share of the disk.
func openTrace(c *Config, self catalog.Node, disk vfs.FS, guard *watermark.Guard) (*trace.Log, error) {
	space, err := disk.Space()
	if err != nil {
		return nil, err
	}
	t, share := c.traceConfig(), space.Total/20
	if c.TraceMaxBytes == 0 {
		t.MaxBytes = max(min(t.MaxBytes, share), trace.MinBytes)
	}
	headroom := int(min(share, 256<<20))
	t.Node, t.Admit = self.TCPAddress(), func(bytes int) error { return guard.Admit(bytes + headroom) }
	return trace.Open(t)
}
