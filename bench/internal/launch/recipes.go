package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// Strand runs on its defaults.
func Strand(ctx context.Context, b *Broker) error { return startNSQ(ctx, b) }

// NSQD is nsqio's nsqd, which keeps this many messages in memory and the rest on disk.
func NSQD(memQueueSize int) Recipe {
	return func(ctx context.Context, b *Broker) error {
		return startNSQ(ctx, b, "--mem-queue-size", strconv.Itoa(memQueueSize),
			"--https-address", "", "--broadcast-address", loopback, "--log-level", "warn")
	}
}

func startNSQ(ctx context.Context, b *Broker, flags ...string) error {
	if err := reserve(&b.Address, &b.HTTP); err != nil {
		return err
	}
	flags = append(flags, "--data-path", b.dir, "--tcp-address", b.Address, "--http-address", b.HTTP)
	return b.run(ctx, answers(b.HTTP, "/ping"), nil, b.program, flags...)
}

// JetStream is nats-server with extra settings in its jetstream block.
func JetStream(settings string) Recipe {
	return func(ctx context.Context, b *Broker) error {
		if err := reserve(&b.Address, &b.HTTP); err != nil {
			return err
		}
		config := fmt.Sprintf("listen: %q\nhttp: %q\njetstream {\nstore_dir: \".\"\n%s\n}\n", b.Address, b.HTTP, settings)
		if err := os.WriteFile(filepath.Join(b.dir, "nats.conf"), []byte(config), 0o600); err != nil {
			return err
		}
		return b.run(ctx, answers(b.HTTP, "/healthz"), nil, b.program, "--config", "nats.conf")
	}
}

// RabbitMQ needs Erlang's erl and epmd on PATH. Left alone, it would open its
// distribution port on every interface and leave an epmd daemon behind.
func RabbitMQ(ctx context.Context, b *Broker) error {
	var epmd, distribution string
	if err := reserve(&b.Address, &epmd, &distribution); err != nil {
		return err
	}
	if err := b.run(ctx, accepts(epmd), nil, "epmd", "-address", loopback, "-port", port(epmd)); err != nil {
		return err
	}
	config := filepath.Join(b.dir, "rabbitmq.conf")
	settings := fmt.Sprintf("listeners.tcp.1 = %s\ndistribution.listener.interface = %s\n", b.Address, loopback)
	if err := os.WriteFile(config, []byte(settings), 0o600); err != nil {
		return err
	}
	const node = "bench@localhost"
	env := []string{
		"HOME=" + b.dir, // for the Erlang cookie
		"ERL_EPMD_ADDRESS=" + loopback,
		"ERL_EPMD_PORT=" + port(epmd),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME=" + node,
		"RABBITMQ_DIST_PORT=" + port(distribution),
		"RABBITMQ_CONFIG_FILE=" + config,
		// These three do not exist, which keeps out the machine's own settings and plugins.
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(b.dir, "rabbitmq-env.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(b.dir, "advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(b.dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(b.dir, "data"),
		"RABBITMQ_LOG_BASE=" + filepath.Join(b.dir, "log"),
		"RABBITMQ_LOGS=-",
		// Makes the script exec the Erlang VM, so that the child's id is the broker's.
		"RABBITMQ_ALLOW_INPUT=true",
	}
	// A node that is named from the start skips a port check that listens on every interface.
	return b.run(ctx, accepts(b.Address), env, b.program, "-noinput", "-sname", node,
		"-kernel", "inet_dist_listen_min", port(distribution), "inet_dist_listen_max", port(distribution))
}
