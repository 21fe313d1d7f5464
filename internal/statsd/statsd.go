// Package statsd sends a node's stats to a statsd daemon, under NSQ's names.
package statsd

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"
	"unicode"

	"example.com/strand/internal/broker"
	"example.com/strand/internal/daemon"
)

// Config says where and what to send. Start from DefaultConfig.
type Config struct {
	Address  string // host:port, or empty to send nothing
	Protocol string // udp or tcp
	Prefix   string // %s stands for the node
	Interval time.Duration
	// PacketBytes bounds a write, unless one line is longer.
	PacketBytes      int
	Memory           bool
	ExcludeEphemeral bool
}

// DefaultConfig returns NSQ's defaults.
func DefaultConfig() Config {
	return Config{Protocol: "udp", Prefix: "nsq.%s", Interval: time.Minute, PacketBytes: 508, Memory: true}
}

// Check returns the first refusal, which names the flag and a valid value.
func (c *Config) Check() error {
	if c.Address == "" {
		return nil
	}
	return cmp.Or(
		daemon.CheckAddress("--statsd-address", c.Address, "8125"),
		daemon.Require(c.Protocol == "udp" || c.Protocol == "tcp", "--statsd-protocol", "udp or tcp", c.Protocol),
		daemon.Require(!strings.ContainsAny(c.Prefix, ":|") && !strings.ContainsFunc(c.Prefix, unicode.IsSpace),
			"--statsd-prefix", "free of spaces, colons and bars", c.Prefix),
		daemon.Within("--statsd-interval", c.Interval, 10*time.Millisecond, 24*time.Hour),
		daemon.Within("--statsd-udp-packet-size", c.PacketBytes, 1, 65507),
	)
}

// Start reports on b at every interval, until stop is called.
func Start(c Config, b *broker.Broker) (stop func()) {
	m := newMeter(c, b.Self().HTTPAddress())
	m.read(b.Stats(""), daemon.ReadMemory()) // what came before the start is not news
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		failing := false
		for tick := time.Tick(c.Interval); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			err := c.send(ctx, m.read(b.Stats(""), daemon.ReadMemory()))
			if err != nil && !failing && ctx.Err() == nil {
				b.Config().Logger.Warn("cannot send to statsd", "address", c.Address, "error", err)
			}
			failing = err != nil
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// send dials each time, and so follows a daemon that moves or restarts.
func (c *Config) send(ctx context.Context, lines []string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, c.Protocol, c.Address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var packet []byte
	for i := 0; i < len(lines) && err == nil; i++ {
		packet = append(packet, lines[i]...)
		if i+1 == len(lines) || len(packet)+len(lines[i+1]) > c.PacketBytes {
			_, err = conn.Write(packet)
			packet = packet[:0]
		}
	}
	return errors.Join(err, conn.Close())
}
