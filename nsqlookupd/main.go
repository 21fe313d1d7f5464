// Nsqlookupd keeps a Strand cluster's catalog and answers lookups. See
// docs/configuration.md for its flags.
package main

import (
	"context"
	"log/slog"

	"example.com/strand/internal/cli"
	"example.com/strand/internal/lookupd"
)

func main() { cli.Main(run) }

func run(ctx context.Context, args []string) (exitCode int) {
	c := lookupd.DefaultConfig()
	flags := newFlags(&c)
	return cli.Run(ctx, flags, flags.Parse(args), func(logger *slog.Logger) (cli.Server, error) {
		c.Logger, c.Settings = logger, flags
		return lookupd.Start(c)
	})
}

func newFlags(c *lookupd.Config) *cli.Flags {
	f := cli.NewFlags("nsqlookupd")
	f.ConfigFile()
	f.Text(&c.DataPath, "data-path", "folder for the catalog; made if missing")
	f.Text(&c.TCPAddress, "tcp-address", "host:port for the other members and the nodes")
	f.Text(&c.HTTPAddress, "http-address", "host:port for the lookup API")
	f.Broadcast(&c.BroadcastAddress, "host that others dial; by default that of --tcp-address, or else the hostname")
	f.Count(&c.BroadcastTCPPort, "broadcast-tcp-port", "port that others dial; 0 is that of --tcp-address")
	f.List(&c.Peers, "peer", "a member's broadcast host:port; repeat it for each, this one included; none means alone")
	f.Period(&c.ReplaceAfter, "replace-after", "how long a node may be down before others take its replicas")
	f.Security(&c.Security)
	f.Connections(&c.Quota)

	f.NSQ("unless --peer names every nsqlookupd, this one is a cluster of its own")
	f.Inert("inactive-producer-timeout tombstone-lifetime nsqd-ping-timeout allow-write-with-nochannels?")
	f.Lacking("balance-interval", "replicas are balanced at any hour; --catch-up-rate on each nsqd bounds the traffic")
	return f
}
