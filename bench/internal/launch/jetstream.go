package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"example.com/strand/internal/child"
	"example.com/strand/internal/loopback"
)

// JetStream is this many of nats-server, with extra settings in its jetstream block.
func JetStream(size int, settings string) Recipe {
	return func(ctx context.Context, b *Broker) error {
		b.Nodes = make([]Node, size)
		routes := make([]string, size)
		for i := range b.Nodes {
			n := &b.Nodes[i]
			n.Name = fmt.Sprint("nats-", i+1)
			if err := loopback.Reserve(&n.Address, &n.HTTP, &routes[i]); err != nil {
				return err
			}
		}
		for i, n := range b.Nodes {
			config := fmt.Sprintf("server_name: %q\nlisten: %q\nhttp: %q\njetstream {\nstore_dir: %[1]q\n%[4]s\n}\n", n.Name, n.Address, n.HTTP, settings)
			if size > 1 {
				config += fmt.Sprintf("cluster {\nname: bench\nlisten: %q\nroutes: [\"nats://%s\"]\n}\n", routes[i], strings.Join(routes, `", "nats://`))
			}
			file := n.Name + ".conf"
			if err := os.WriteFile(filepath.Join(b.dir, file), []byte(config), 0o600); err != nil {
				return err
			}
			if _, err := b.spawn(&b.servers, child.Command{Name: n.Name, Program: b.program, Args: []string{"--config", file}}); err != nil {
				return err
			}
		}
		// None is healthy until enough of them run to elect a leader.
		for i, p := range b.servers {
			if err := p.AwaitReady(ctx, loopback.Answers(b.Nodes[i].HTTP, "/healthz")); err != nil {
				return err
			}
		}
		return nil
	}
}
