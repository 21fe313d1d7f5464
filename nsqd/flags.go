package main

import (
	"errors"
	"fmt"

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
	text, toggle, count, period := f.Text, f.Toggle, f.Count, f.NSQPeriod
	b, s := &o.Broker, &o.Statsd

	f.ConfigFile()
	text(&o.DataPath, "data-path", "folder for everything stored; made if missing")
	text(&o.TCPAddress, "tcp-address", "host:port for the NSQ protocol")
	text(&o.HTTPAddress, "http-address", "host:port for the HTTP API, lookups included")
	f.Broadcast(&o.BroadcastAddress, "host that lookups name; by default that of --tcp-address, or else the hostname")
	toggle(&o.AllInOne, "all-in-one", "also serve the lookup API on --lookup-http-address")
	text(&o.LookupHTTPAddress, "lookup-http-address", "host:port for the lookup API, with --all-in-one")

	f.Security(&o.Security)
	f.Connections(&o.Quota)
	f.Var(cli.Size(&o.Quota.ReceivingBytes), "max-receiving-bytes", "memory for bodies that are part-way read")
	f.Var(cli.Size(&o.Quota.UnconfirmedBytes), "max-unconfirmed-bytes", "memory for publishes that await the disk, and for unwritten replies")
	f.Var(cli.Size(&o.Quota.SendingBytes), "max-sending-bytes", "memory for deliveries that are part-way written")
	f.Var(cli.Size(&o.Quota.CompressionBytes), "max-compression-bytes", "memory for the state of snappy and deflate")

	f.List(&o.Lookupds, "lookupd-tcp-address", "host:port of an nsqlookupd, to join its cluster; repeat it for each")
	count(&o.BroadcastTCPPort, "broadcast-tcp-port", "port that lookups name and other nodes dial; 0 is that of --tcp-address")
	count(&o.BroadcastHTTPPort, "broadcast-http-port", "HTTP port that lookups name; 0 is that of --http-address")
	text(&o.Zone, "zone", "rack or zone; a partition's replicas are spread over them")
	f.Var(cli.Size(&b.CatchUpRate), "catch-up-rate", "bytes a second that the node sends to replicas that are far behind")

	f.Var(cli.Size(&b.MaxMsgSize), "max-msg-size", "largest message body")
	f.Var(cli.Size(&b.MaxBodySize), "max-body-size", "largest batch")
	count(&b.MaxRdyCount, "max-rdy-count", "most messages in flight on one connection")
	period(&b.MsgTimeout, "msg-timeout", "time to finish a message, unless the consumer asks for another")
	period(&b.MaxMsgTimeout, "max-msg-timeout", "longest timeout that a consumer may ask for")
	period(&b.MaxReqTimeout, "max-req-timeout", "longest delay: a longer requeue is cut to this, and a longer publish refused")
	period(&b.ReqToEndThreshold, "req-to-end-threshold", "longer delays wait in the index on disk")
	count(&b.MaxConfirmWin, "max-confirm-win", "fewest messages in a loop of short requeues that can throttle a channel")
	period(&o.TCP.MaxHeartbeatInterval, "max-heartbeat-interval", "longest heartbeat interval that a client may ask for")
	toggle(&o.TCP.Snappy, "snappy", "let clients ask for snappy")
	toggle(&o.TCP.Deflate, "deflate", "let clients ask for deflate")
	count(&o.TCP.MaxDeflateLevel, "max-deflate-level", "highest deflate level that a client gets")
	toggle(&b.AutoCreate, "auto-create-topics", "let publishing and subscribing create a missing topic")

	f.Var(cli.Size(&b.SegmentBytes), "max-bytes-per-file", "size at which a partition starts a new file")
	f.Period(&b.Retention, "retention", "how long finished messages are kept, unless the topic says")
	f.Var(cli.Size(&o.MinFreeDisk), "min-free-disk", "free space below which publishes are refused; 0 is 256MiB, or a twentieth of a small disk")
	f.Var(cli.Size(&b.CacheBytes), "cache-bytes", "memory for recent messages; consumers that lag by more read the files")
	count(&b.MaxHeldMessages, "max-held-messages", "most messages waiting behind a key or for a delay, on the whole node")
	count(&b.MaxDelayedInMemory, "max-delayed-in-memory", "most delayed messages outside the index on disk")

	f.Var(cli.Size(&o.TraceMaxBytes), "trace-max-bytes", "size of the trace log; 0 chooses by the disk's size")
	f.Secret(&o.TraceOTLPEndpoint, "trace-otlp-endpoint", "URL of an OpenTelemetry collector that also gets the traces")

	text(&s.Address, "statsd-address", "host:port of a statsd daemon to send stats to")
	text(&s.Protocol, "statsd-protocol", "udp or tcp")
	text(&s.Prefix, "statsd-prefix", "start of every name sent to statsd; %s stands for this node")
	period(&s.Interval, "statsd-interval", "time between two reports to statsd")
	toggle(&s.Memory, "statsd-mem-stats", "also send the Go heap's figures")
	toggle(&s.ExcludeEphemeral, "statsd-exclude-ephemeral", "leave out ephemeral topics and channels")
	count(&s.PacketBytes, "statsd-udp-packet-size", "most bytes in one packet to statsd")

	defineNSQ(f)
	return o
}

func (o *options) parse(args []string) error {
	if err := o.flags.Parse(args); err != nil {
		return err
	}
	if o.flags.Given("lookup-http-address") && !o.AllInOne {
		return errors.New("--lookup-http-address needs --all-in-one; without it, --http-address answers lookups")
	}
	b := &o.Broker
	raise(o.flags, "max-body-size", &b.MaxBodySize, "max-msg-size", b.MaxMsgSize)
	raise(o.flags, "max-msg-timeout", &b.MaxMsgTimeout, "msg-timeout", b.MsgTimeout)
	return nil
}

// raise makes room under a limit for another setting, which NSQ lets pass it.
func raise[T ~int | ~int64](f *cli.Flags, name string, limit *T, other string, value T) {
	if *limit >= value {
		return
	}
	if *limit = value; f.Given(name) {
		f.Warn(name, fmt.Sprintf("it is raised to --%s, %v", other, value))
	}
}
