// Package nsqtest gives a test a real Strand broker in its own process, with
// its data in a temporary folder and its ports on loopback. Any NSQ client can
// connect to it.
//
//	func TestOrders(t *testing.T) {
//		b := nsqtest.Start(t)
//		b.CreateTopic("orders", 4, true)
//
//		service := StartService(b.HTTPAddress) // the code under test
//		// ... publish ...
//		b.Restart()
//		// ... check that every message is still handled ...
//	}
package nsqtest

import (
	"context"
	"log/slog"
	"testing"

	"example.com/strand/clients/nsq"
	"example.com/strand/internal/broker"
	"example.com/strand/internal/node"
)

// Broker is a broker that belongs to a test. A failure ends the test, so call
// its methods from the test's own goroutine.
type Broker struct {
	// TCPAddress is the host:port for the NSQ protocol.
	TCPAddress string
	// HTTPAddress is the host:port for the HTTP API. It also answers lookups.
	HTTPAddress string

	t      testing.TB
	config node.Config
	node   *node.Node // nil while stopped
}

// Start starts a broker with nsqd's default settings, and stops it when the
// test ends. It logs to the test's output.
func Start(t testing.TB) *Broker {
	t.Helper()
	b := &Broker{t: t, config: node.DefaultConfig()}
	b.config.DataPath = t.TempDir()
	b.config.TCPAddress, b.config.HTTPAddress = "127.0.0.1:0", "127.0.0.1:0"
	b.config.Broker.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	t.Cleanup(b.Stop)
	b.Restart()
	b.TCPAddress, b.HTTPAddress = b.node.TCPAddress(), b.node.HTTPAddress()
	b.config.TCPAddress, b.config.HTTPAddress = b.TCPAddress, b.HTTPAddress
	return b
}

// Stop stops the broker cleanly, as SIGTERM would, until Restart.
func (b *Broker) Stop() {
	b.t.Helper()
	if b.node == nil {
		return
	}
	if err := b.node.Close(); err != nil {
		b.t.Errorf("nsqtest: stopping the broker: %v", err)
	}
	b.node = nil
}

// Restart stops the broker if it is running, and starts it on the same data and ports.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Stop()
	var err error
	// Not the test's context, which has ended by the time of its cleanups.
	if b.node, err = node.Start(context.Background(), b.config); err != nil {
		b.t.Fatalf("nsqtest: starting the broker: %v", err)
	}
}

// CreateTopic creates a topic. The channels of an ordered one deliver each
// key's messages in order.
func (b *Broker) CreateTopic(name string, partitions int, ordered bool) {
	b.t.Helper()
	cmd := broker.NewTopic(name)
	cmd.Partitions, cmd.Ordered = partitions, ordered
	if err := b.running().CreateTopic(context.Background(), cmd); err != nil {
		b.t.Fatalf("nsqtest: creating a topic: %v", err)
	}
}

// CreateChannel creates a channel of a topic that exists. The channel gets
// every message published from then on.
func (b *Broker) CreateChannel(topic, channel string) {
	b.t.Helper()
	if err := b.running().CreateChannel(context.Background(), topic, channel); err != nil {
		b.t.Fatalf("nsqtest: creating a channel: %v", err)
	}
}

// Admin returns a client of the broker's HTTP API, with which a test can set
// policies, release delayed messages early, and read dead letters and traces.
func (b *Broker) Admin() *nsq.Admin {
	b.t.Helper()
	admin, err := nsq.NewAdmin(b.HTTPAddress)
	if err != nil {
		b.t.Fatalf("nsqtest: %v", err)
	}
	return admin
}

func (b *Broker) running() *broker.Broker {
	b.t.Helper()
	if b.node == nil {
		b.t.Fatal("nsqtest: the broker is stopped")
	}
	return b.node.Broker()
}
