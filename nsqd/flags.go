package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"example.com/strand/internal/node"
)

// options is what the command line says.
type options struct {
	node.Config
	logLevel slog.Level
	version  bool

	flags *flag.FlagSet
}

func newOptions() *options {
	f := flag.NewFlagSet("nsqd", flag.ContinueOnError)
	f.SetOutput(io.Discard) // or a page of usage would bury the error
	o := &options{Config: node.DefaultConfig(), flags: f}
	text := func(p *string, name, usage string) { f.StringVar(p, name, *p, usage) }
	toggle := func(p *bool, name, usage string) { f.BoolVar(p, name, *p, usage) }
	count := func(p *int, name, usage string) { f.Var(value[int]{p, parseCount, strconv.Itoa}, name, usage) }
	period := func(p *time.Duration, name, usage string) {
		f.Var(value[time.Duration]{p, parsePeriod, time.Duration.String}, name, usage)
	}
	b := &o.Broker

	text(&o.DataPath, "data-path", "folder for everything stored; made if missing")
	text(&o.TCPAddress, "tcp-address", "host:port for the NSQ protocol")
	text(&o.HTTPAddress, "http-address", "host:port for the HTTP API, lookups included")
	text(&o.BroadcastAddress, "broadcast-address", "host that lookups name; by default that of --tcp-address, or else the hostname")
	toggle(&o.AllInOne, "all-in-one", "also serve the lookup API on --lookup-http-address")
	text(&o.LookupHTTPAddress, "lookup-http-address", "host:port for the lookup API, with --all-in-one")

	f.Var(size(&b.MaxMsgSize), "max-msg-size", "largest message body")
	f.Var(size(&b.MaxBodySize), "max-body-size", "largest batch")
	count(&b.MaxRdyCount, "max-rdy-count", "most messages in flight on one connection")
	period(&b.MsgTimeout, "msg-timeout", "time to finish a message, unless the consumer asks for another")
	period(&b.MaxMsgTimeout, "max-msg-timeout", "longest timeout that a consumer may ask for")
	period(&b.MaxReqTimeout, "max-req-timeout", "longer requeue delays are cut to this")
	period(&o.TCP.MaxHeartbeatInterval, "max-heartbeat-interval", "longest heartbeat interval that a client may ask for")
	toggle(&o.TCP.Snappy, "snappy", "let clients ask for snappy")
	toggle(&o.TCP.Deflate, "deflate", "let clients ask for deflate")
	count(&o.TCP.MaxDeflateLevel, "max-deflate-level", "highest deflate level that a client gets")
	toggle(&b.AutoCreate, "auto-create-topics", "let publishing and subscribing create a missing topic")

	f.Var(size(&b.SegmentBytes), "max-bytes-per-file", "size at which a partition starts a new file")
	period(&b.Retention, "retention", "how long finished messages are kept, unless the topic says")
	f.Var(size(&o.MinFreeDisk), "min-free-disk", "free space below which publishes are refused; 0 is 256MiB, or a twentieth of a small disk")
	f.Var(size(&b.CacheBytes), "cache-bytes", "memory for recent messages; consumers that lag by more read the files")
	count(&b.MaxHeldMessages, "max-held-messages", "most messages waiting behind a key or for a delay, on the whole node")

	f.Var(value[slog.Level]{&o.logLevel, parseLevel, formatLevel}, "log-level", "debug, info, warn or error")
	toggle(&o.version, "version", "print the version and exit")
	return o
}

func (o *options) parse(args []string) error {
	if err := o.flags.Parse(args); err != nil {
		return err
	}
	if o.flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: nsqd takes only flags, and a switch is turned off as --name=false", o.flags.Arg(0))
	}
	var err error
	o.flags.Visit(func(f *flag.Flag) {
		if f.Name == "lookup-http-address" && !o.AllInOne {
			err = errors.New("--lookup-http-address needs --all-in-one; without it, --http-address answers lookups")
		}
	})
	return err
}

func (o *options) usage() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "Usage: nsqd [flags]\n\nFlag\tDefault\tMeaning\n")
	o.flags.VisitAll(func(f *flag.Flag) { fmt.Fprintf(w, "--%s\t%s\t%s\n", f.Name, f.DefValue, f.Usage) })
	_ = w.Flush() // a strings.Builder never fails
	return b.String()
}
