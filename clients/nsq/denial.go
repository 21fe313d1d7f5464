package nsq

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"example.com/strand/internal/wire"
)

// The reasons for which a server denies a producer, a consumer or an Admin. Find
// them with errors.Is. The error has the server's words.
var (
	// ErrNoCredentials means that the server wants a login, and the Config has none.
	ErrNoCredentials = errors.New("no credentials")
	// ErrBadLogin means that the user or password is wrong, or no longer holds.
	ErrBadLogin = errors.New("wrong user or password")
	// ErrForbidden means that the user lacks the permission, or has lost it.
	ErrForbidden = errors.New("no permission")
	// ErrTooManyConnections means that the node or the vhost is at its limit.
	ErrTooManyConnections = errors.New("too many connections")
	// ErrTLS means that one side wants TLS and the other has none, or that one
	// does not accept the other's certificate.
	ErrTLS = errors.New("TLS failed")
	// ErrLoginUnavailable means that the login cannot be checked for now: too many
	// have failed, or the auth server is out. A publish waits for it to pass.
	ErrLoginUnavailable = errors.New("cannot log in for now")
)

var denialsByCode = map[wire.Code]error{
	wire.AuthFirst:          ErrNoCredentials,
	wire.AuthFailed:         ErrBadLogin,
	wire.Unauthorized:       ErrForbidden,
	wire.TooManyConnections: ErrTooManyConnections,
	wire.AuthError:          ErrLoginUnavailable,
}

// Is matches the reason for a denial, such as ErrBadLogin.
func (e ErrProtocol) Is(target error) bool { return errors.Is(denialsByCode[codeOf(e)], target) }

// denied reports whether err is a denial that the caller should hear of at once.
func denied(err error) bool {
	return isAny(err, ErrNoCredentials, ErrBadLogin, ErrForbidden, ErrTooManyConnections, ErrTLS)
}

// errLoggedOut ends a connection on which the node has answered every command
// that it carried out. It is no denial: the next login tells whether there is one.
var errLoggedOut = errors.New("logged out")

// endsLogin reports whether an error frame is a node's last word on a connection.
func endsLogin(err error) bool {
	return isAny(err, ErrNoCredentials, ErrBadLogin, ErrTooManyConnections, ErrLoginUnavailable)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

const (
	shortestLull = 250 * time.Millisecond
	longestLull  = 5 * time.Second
	// A server allows an address one failed login a second, among all its clients.
	longestLullOfBadLogin = 30 * time.Second
)

// refusals keeps a client from pestering the servers that deny it.
type refusals struct {
	mu    sync.Mutex
	lulls map[string]lull // by address
}

// lull is a time for which a server's denial stands in for the server.
type lull struct {
	denial error
	until  time.Time
	count  int // of denials in a row
}

// try runs attempt, unless the address is in a lull.
func (r *refusals) try(address string, attempt func() error) error {
	last := r.latest(address)
	if time.Now().Before(last.until) {
		return last.denial
	}
	err := attempt()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !denied(err) && !errors.Is(err, ErrLoginUnavailable) {
		delete(r.lulls, address)
		return err
	}
	longest := longestLull
	if errors.Is(err, ErrBadLogin) {
		longest = longestLullOfBadLogin
	}
	if r.lulls == nil {
		r.lulls = map[string]lull{}
	}
	d := doubled(shortestLull, last.count, longest)
	r.lulls[address] = lull{err, time.Now().Add(d - rand.N(d/4)), last.count + 1}
	return err
}

func (r *refusals) latest(address string) lull {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lulls[address]
}
