package node

import (
	"crypto/tls"
	"log/slog"
	"net"
	"sync"

	"example.com/strand/internal/daemon"
	"example.com/strand/internal/httpapi"
)

// web is the node's HTTP doors. They answer from the start, if only to say what the node waits for.
type web struct {
	api, lookup httpapi.Gate
	doors       map[net.Listener]daemon.Door
}

func (n *Node) serveWeb(logger *slog.Logger) {
	w := &n.web
	w.api.Access = httpapi.Access{TLSRequired: n.defences.TLSRequired() == daemon.TLSEverywhere, HTTPSPort: daemon.PortOf(n.https)}
	w.lookup.Access = w.api.Access
	w.shut("this nsqd is opening its data folder")
	w.doors = map[net.Listener]daemon.Door{n.http: httpapi.NewServer(&w.api, n.quota, logger)}
	if n.https != nil {
		w.doors[tls.NewListener(n.https, n.defences.TLS)] = httpapi.NewServer(&w.api, n.quota, logger)
	}
	if n.lookup != nil {
		w.doors[n.lookup] = httpapi.NewServer(&w.lookup, n.quota, logger)
	}
	n.parts.Serve(w.doors)
}

func (w *web) shut(reason string) {
	w.api.Shut(reason)
	w.lookup.Shut(reason)
}

func (n *Node) openWeb(c *Config) {
	self, logger, cluster := n.broker.Self(), c.Broker.Logger, httpapi.Cluster(n.broker)
	if n.quorum != nil {
		cluster = struct {
			httpapi.Cluster
			httpapi.Quorum
		}{cluster, n.quorum}
	}
	web := daemon.At(self, n.http)
	web.HTTPPort = self.HTTPPort // which may be --broadcast-http-port
	access := n.web.api.Access
	access.Guard, access.Hosts = n.guard, n.defences.Hosts(self.BroadcastAddress, c.HTTPAddress, c.LookupHTTPAddress)
	n.web.api.Open(httpapi.WithSettings(httpapi.NodeHandler(n.broker, cluster, web, access), c.Settings, access, logger))
	if n.lookup != nil {
		n.web.lookup.Open(httpapi.LookupHandler(cluster, daemon.At(self, n.lookup), access, logger))
	}
	// Though older than the broker, the doors must now close before it.
	n.parts.OnClose(func() error {
		var closing sync.WaitGroup
		for _, door := range n.web.doors {
			closing.Go(door.Close)
		}
		closing.Wait()
		return nil
	})
}
