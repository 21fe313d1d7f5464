package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"example.com/strand/internal/child"
	"example.com/strand/internal/loopback"
)

// RabbitMQ is this many nodes, and needs Erlang's erl and epmd on PATH. Left alone,
// it would open its distribution port on every interface and leave an epmd daemon behind.
func RabbitMQ(size int) Recipe {
	return func(ctx context.Context, b *Broker) error {
		var epmd string
		if err := loopback.Reserve(&epmd); err != nil {
			return err
		}
		names := child.Command{Program: "epmd", Args: []string{"-address", loopback.Host, "-port", loopback.Port(epmd)}}
		if err := b.run(ctx, &b.helpers, names, accepts(epmd)); err != nil {
			return err
		}
		// One at a time: each joins those before it, and only then opens its port.
		for range size {
			if err := addRabbit(ctx, b, epmd); err != nil {
				return err
			}
		}
		return nil
	}
}

func addRabbit(ctx context.Context, b *Broker, epmd string) error {
	n := Node{Name: fmt.Sprintf("bench%d@localhost", len(b.Nodes)+1)}
	var distribution string
	if err := loopback.Reserve(&n.Address, &distribution); err != nil {
		return err
	}
	b.Nodes = append(b.Nodes, n)
	settings := fmt.Appendf(nil, "listeners.tcp.1 = %s\ndistribution.listener.interface = %s\n", n.Address, loopback.Host)
	if len(b.Nodes) > 1 {
		settings = append(settings, "cluster_formation.peer_discovery_backend = classic_config\n"...)
		for i, member := range b.Nodes {
			settings = fmt.Appendf(settings, "cluster_formation.classic_config.nodes.%d = %s\n", i+1, member.Name)
		}
	}
	config := filepath.Join(b.dir, n.Name+".conf")
	if err := os.WriteFile(config, settings, 0o600); err != nil {
		return err
	}
	port := loopback.Port(distribution)
	return b.run(ctx, &b.servers, child.Command{
		Name: n.Name, Program: b.program,
		// A node that is named from the start skips a port check that listens on every interface.
		Args: []string{"-noinput", "-sname", n.Name, "-kernel", "inet_dist_listen_min", port, "inet_dist_listen_max", port},
		Env: []string{
			"HOME=" + b.dir, // for the Erlang cookie, which the nodes share
			"ERL_EPMD_ADDRESS=" + loopback.Host,
			"ERL_EPMD_PORT=" + loopback.Port(epmd),
			"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
			"RABBITMQ_NODENAME=" + n.Name,
			"RABBITMQ_DIST_PORT=" + port,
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
		},
	}, accepts(n.Address))
}
