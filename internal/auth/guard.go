package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Guard lets clients in at all the doors of one process. It is safe for concurrent use.
type Guard struct {
	config  Config
	catalog *catalog.State

	key           [32]byte
	ledger        *ledger
	bySource      *turns[source]
	byProof       *turns[digest]
	checkPassword func(context.Context, catalog.PasswordHash, Secret) error
	servers       *servers

	failureLines, strangerLines throttle

	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	mu          sync.Mutex
	connections map[message.Vhost]map[*connection]struct{}
}

// New returns a Guard for a checked Config and the users of state. It must be closed.
func New(config Config, state *catalog.State) *Guard {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	g := &Guard{
		config:        config,
		catalog:       state,
		ledger:        newLedger(),
		bySource:      newTurns[source](sourceChecks),
		byProof:       newTurns[digest](1),
		checkPassword: checkPassword,
		servers:       newServers(config),
		connections:   map[message.Vhost]map[*connection]struct{}{},
	}
	rand.Read(g.key[:])
	g.running, g.stop = context.WithCancel(context.Background())
	g.tasks.Go(g.watch)
	return g
}

// Close comes after the doors have closed. No onChange runs once it has returned.
func (g *Guard) Close() {
	g.mu.Lock() // so that Connect starts no task during Wait
	g.stop()
	g.mu.Unlock()
	g.tasks.Wait()
	g.servers.client.CloseIdleConnections()
}

// TakesSecrets reports whether there is a user or an auth server, without which no secret lets a remote client in.
func (g *Guard) TakesSecrets() bool { return g.config.takesSecrets(g.catalog.Access()) }

// MayDiscover returns an error unless a client with no credentials may be told where a topic's nodes are.
func (g *Guard) MayDiscover(o Origin) error { return g.config.mayDiscover(g.catalog.Access(), o) }
