package auth

import (
	"fmt"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

// Act is a kind of operation. The zero value is none, and nobody may do it.
type Act uint8

// The acts. All but Monitor and Administer are done in a vhost.
const (
	Discover   Act = iota + 1 // use the vhost, and find the nodes of its topics
	Publish                   // needs write
	Consume                   // needs read, and makes the channel
	Create                    // make a topic on demand; needs configure
	Inspect                   // see a topic's settings and counts; needs any of the three
	Read                      // look at messages and traces; needs read
	Handle                    // seek, empty and steer; needs read
	Configure                 // make, change and delete topics and channels; needs configure
	Monitor                   // see the whole cluster
	Administer                // change nodes, users and vhosts
)

var actNames = [...]string{
	Discover: "discover", Publish: "publish to", Consume: "consume", Create: "create", Inspect: "inspect", Read: "read",
	Handle: "handle the messages of", Configure: "configure", Monitor: "monitor the cluster", Administer: "administer the cluster",
}

func (a Act) known() bool { return a >= Discover && a <= Administer }

func (a Act) inVhost() bool { return a != Monitor && a != Administer }

// String returns the act as a verb.
func (a Act) String() string {
	if !a.known() {
		return "do that"
	}
	return actNames[a]
}

// Need is an operation that a client asks for.
type Need struct {
	Act   Act
	Vhost message.Vhost // empty is the session's
	// Topic is a local name. With none, Discover and Inspect ask about the vhost
	// itself, and other acts in a vhost are for administrators.
	Topic   string
	Channel string // only an auth server's rules look at it
}

func (n Need) describe() string {
	switch {
	case !n.Act.known() || !n.Act.inVhost():
		return n.Act.String()
	case n.Topic == "":
		return fmt.Sprintf("%s topics in vhost %.80q", n.Act, n.Vhost)
	}
	return fmt.Sprintf("%s topic %.80q in vhost %.80q", n.Act, n.Topic, n.Vhost)
}

// kind is the way in that a client took.
type kind uint8

const (
	guest kind = iota + 1
	anonymous
	user
	external
)

// identity is who a client has shown itself to be.
type identity struct {
	kind  kind
	name  string
	hash  catalog.PasswordHash // that a user's password matched
	grant *grant               // from an auth server
	lost  error                // why the auth server did not renew the grant
}

// lapsed returns an error if the login no longer holds.
func (id *identity) lapsed(a *catalog.Access) error {
	if id.kind != user {
		return id.lost
	}
	switch u := a.User(id.name); {
	case u == nil:
		return fmt.Errorf("%w: user %q has been deleted", ErrBadLogin, id.name)
	case u.Hash != id.hash:
		return fmt.Errorf("%w: the password of user %q has changed", ErrBadLogin, id.name)
	}
	return nil
}

func (id *identity) role(a *catalog.Access) catalog.Role {
	switch {
	case id.kind == guest:
		return catalog.RoleAdministrator
	case id.kind == user && id.lapsed(a) == nil:
		return a.User(id.name).Role
	}
	return catalog.RoleNone
}

// may decides a need whose vhost is filled in. Only those who may use every vhost learn that one does not exist.
func (id *identity) may(a *catalog.Access, n Need) error {
	if err := id.lapsed(a); err != nil {
		return err
	}
	if why := id.objection(a, n); why != "" {
		return fmt.Errorf("%w: %.80q may not %s: %s; %s", ErrForbidden, id.name, n.describe(), why, seeDocs)
	}
	if !n.Act.inVhost() {
		return nil
	}
	_, err := a.Vhost(n.Vhost)
	return err
}

// objection says why a need is refused, or is empty.
func (id *identity) objection(a *catalog.Access, n Need) string {
	role := id.role(a)
	switch {
	case !n.Act.known():
		return "no rule allows it"
	case role == catalog.RoleAdministrator:
		return ""
	case id.kind == anonymous:
		return unless(asStockClient(n), "clients admitted by --anonymous-from may only publish and consume, in vhost \"/\", so log in as a user")
	case id.kind == external:
		return unless(asStockClient(n) && id.grant.allows(n), "the auth server has not granted it")
	case n.Act == Administer:
		return "that needs the administrator role"
	case role == catalog.RoleMonitor && n.Act != Read:
		return unless(n.Act == Monitor || n.Act == Discover || n.Act == Inspect, "the monitor role changes nothing")
	case n.Act == Monitor:
		return "that needs the monitor or administrator role"
	}
	rights, ok := a.Rights(id.name, n.Vhost)
	switch {
	case !ok && n.Vhost == message.DefaultVhost: // most often, as the client named none
		return "the user has no permission in that vhost (to use another, log in as vhost/user)"
	case !ok:
		return "the user has no permission in that vhost"
	}
	return objectionBy(rights, n)
}

// asStockClient reports whether n is among what NSQ's TCP protocol lets a client do.
func asStockClient(n Need) bool {
	return n.Vhost == message.DefaultVhost && (n.Act == Discover || n.Act == Publish || n.Act == Consume || n.Act == Create)
}

func objectionBy(r catalog.Rights, n Need) string {
	switch {
	case n.Act == Discover, n.Act == Inspect && n.Topic == "":
		return ""
	case n.Topic == "":
		return "with no topic named, that needs the administrator role"
	case n.Act == Inspect:
		return unless(r.Read.Matches(n.Topic) || r.Write.Matches(n.Topic) || r.Configure.Matches(n.Topic), "none of the user's patterns matches")
	case n.Act == Publish:
		return unless(r.Write.Matches(n.Topic), "the user's write pattern does not match")
	case n.Act == Create, n.Act == Configure:
		return unless(r.Configure.Matches(n.Topic), "the user's configure pattern does not match")
	}
	return unless(r.Read.Matches(n.Topic), "the user's read pattern does not match")
}

func unless(allowed bool, objection string) string {
	if allowed {
		return ""
	}
	return objection
}
