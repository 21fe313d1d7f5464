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
	"syscall"
)

// Host is where every server listens.
const Host = "127.0.0.1"

// claims holds a UDP socket on each port that Reserve has handed out. They keep
// other processes that call it off the port, without being in its server's way.
var claims sync.Map

// Address returns Host with the port.
func Address(port int) string { return net.JoinHostPort(Host, strconv.Itoa(port)) }

// Port undoes Address.
func Port(address string) string { return strings.TrimPrefix(address, Host+":") }

// Reserve fills each address with a free port that it has given to no running process. The
// ports lie below those that the system hands out, so that no other socket takes
// one while its server is down.
func Reserve(addresses ...*string) error {
	for _, address := range addresses {
		for try := 0; ; try++ {
			*address = Address(10000 + rand.IntN(20000))
			if claim(*address) && CheckFree(*address) == nil {
				break
			}
			if try == 100 {
				return fmt.Errorf("found no free port on %s", Host)
			}
		}
	}
	return nil
}

func claim(address string) bool {
	socket, err := net.ListenPacket("udp", address)
	if err == nil {
		claims.Store(address, socket)
	}
	return err == nil
}

// CheckFree says why a server could not listen on address.
func CheckFree(address string) error {
	// A child that was forked meanwhile would hold the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
