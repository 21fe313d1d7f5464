package main

import (
	"errors"

	"example.com/strand/internal/cli"
	"example.com/strand/internal/node"
)

// options is what the command line says.
type options struct {
	node.Config
	flags *cli.Flags
}

func newOptions() *options {
	f := cli.NewFlags("nsqd")
	o := &options{Config: node.DefaultConfig(), flags: f}
	text, toggle, count, period := f.Text, f.Toggle, f.Count, f.Period
	b := &o.Broker

	f.ConfigFile()
	text(&o.DataPath, "data-path", "folder for everything stored; made if missing")
	text(&o.TCPAddress, "tcp-address", "host:port for the NSQ protocol")
	text(&o.HTTPAddress, "http-address", "host:port for the HTTP API, lookups included")
	text(&o.BroadcastAddress, "broadcast-address", "host that lookups name; by default that of --tcp-address, or else the hostname")
	toggle(&o.AllInOne, "all-in-one", "also serve the lookup API on --lookup-http-address")
	text(&o.LookupHTTPAddress, "lookup-http-address", "host:port for the lookup API, with --all-in-one")

	f.List(&o.Lookupds, "lookupd-tcp-address", "host:port of an nsqlookupd, to join its cluster; repeat it for each")
	count(&o.BroadcastTCPPort, "broadcast-tcp-port", "port that lookups name and other nodes dial; 0 is that of --tcp-address")
	text(&o.Zone, "zone", "rack or zone; a partition's replicas are spread over them")
	f.Var(cli.Size(&b.CatchUpRate), "catch-up-rate", "bytes a second that the node sends to replicas that are far behind")

	f.Var(cli.Size(&b.MaxMsgSize), "max-msg-size", "largest message body")
	f.Var(cli.Size(&b.MaxBodySize), "max-body-size", "largest batch")
	count(&b.MaxRdyCount, "max-rdy-count", "most messages in flight on one connection")
	period(&b.MsgTimeout, "msg-timeout", "time to finish a message, unless the consumer asks for another")
	period(&b.MaxMsgTimeout, "max-msg-timeout", "longest timeout that a consumer may ask for")
	period(&b.MaxReqTimeout, "max-req-timeout", "longer requeue delays are cut to this")
	period(&o.TCP.MaxHeartbeatInterval, "max-heartbeat-interval", "longest heartbeat interval that a client may ask for")
	toggle(&o.TCP.Snappy, "snappy", "let clients ask for snappy")
	toggle(&o.TCP.Deflate, "deflate", "let clients ask for deflate")
	count(&o.TCP.MaxDeflateLevel, "max-deflate-level", "highest deflate level that a client gets")
	toggle(&b.AutoCreate, "auto-create-topics", "let publishing and subscribing create a missing topic")

	f.Var(cli.Size(&b.SegmentBytes), "max-bytes-per-file", "size at which a partition starts a new file")
	period(&b.Retention, "retention", "how long finished messages are kept, unless the topic says")
	f.Var(cli.Size(&o.MinFreeDisk), "min-free-disk", "free space below which publishes are refused; 0 is 256MiB, or a twentieth of a small disk")
	f.Var(cli.Size(&b.CacheBytes), "cache-bytes", "memory for recent messages; consumers that lag by more read the files")
	count(&b.MaxHeldMessages, "max-held-messages", "most messages waiting behind a key or for a delay, on the whole node")
	return o
}

func (o *options) parse(args []string) error {
	if err := o.flags.Parse(args); err != nil {
		return err
	}
	if o.flags.Given("lookup-http-address") && !o.AllInOne {
		return errors.New("--lookup-http-address needs --all-in-one; without it, --http-address answers lookups")
	}
	return nil
}
