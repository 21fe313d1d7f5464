// Package loopback finds ports for servers on this machine, and calls them.
// It is for tests and tools.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
)

// Host is where every server listens.
const Host = "127.0.0.1"

// given holds the addresses that Reserve has handed out.
var given sync.Map

// Address returns Host with the port.
func Address(port int) string { return net.JoinHostPort(Host, strconv.Itoa(port)) }

// Port undoes Address.
func Port(address string) string { return strings.TrimPrefix(address, Host+":") }

// Reserve fills each address with a free port that it has not given before. The
// ports lie below those that the system hands out, so that no other socket takes
// one while its server is down.
func Reserve(addresses ...*string) error {
	for _, address := range addresses {
		for try := 0; ; try++ {
			*address = Address(10000 + rand.IntN(20000))
			if _, taken := given.LoadOrStore(*address, true); !taken && CheckFree(*address) == nil {
				break
			}
			if try == 100 {
				return fmt.Errorf("found no free port on %s", Host)
			}
		}
	}
	return nil
}

// CheckFree says why a server could not listen on address.
func CheckFree(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
