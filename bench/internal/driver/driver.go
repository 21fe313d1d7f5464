// Package driver fits each client library to the load generator, using it as
// well as it can be used while every message is confirmed and acknowledged.
package driver

import (
	"context"

	"example.com/strand/bench/internal/launch"
	"example.com/strand/bench/internal/load"
)

// Queue names the topic, channel, stream, subject or queue, as the broker calls it.
const Queue = "bench"

// Driver creates the queue on a fresh broker and returns a client for it.
type Driver func(context.Context, *launch.Broker) (load.Client, error)
