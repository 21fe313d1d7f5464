package nsq

import (
	"context"
	"net/http"
	"strconv"
)

// Role is what a user may do beyond its permissions.
type Role string

// The roles.
const (
	RoleNone          Role = "none"
	RoleMonitor       Role = "monitor" // reads the stats and lists of every vhost, and changes nothing
	RoleAdministrator Role = "administrator"
)

// Permission is a user's rights in one vhost. Each is a regular expression for
// names of topics, and is not anchored. An empty one matches none.
type Permission struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// User is someone who can log in.
type User struct {
	Name        string                `json:"name"`
	Role        Role                  `json:"role"`
	Permissions map[string]Permission `json:"permissions"` // by vhost
}

// WhoAmI returns the user that the server takes the Admin for.
func (a *Admin) WhoAmI(ctx context.Context) (User, error) {
	answer, err := fetch[struct {
		User
		Login string `json:"user"`
	}](ctx, a, http.MethodGet, "/whoami", nil)
	answer.Name = answer.Login
	return answer.User, err
}

// Users lists the users.
func (a *Admin) Users(ctx context.Context) ([]User, error) {
	answer, err := fetch[struct{ Users []User }](ctx, a, http.MethodGet, "/users", nil)
	return answer.Users, err
}

// CreateUser makes a user with no permissions.
func (a *Admin) CreateUser(ctx context.Context, user, password string, role Role) error {
	q := ofUser(user)
	setUnlessZero(q, "role", role)
	_, err := a.send(ctx, http.MethodPost, "/user/create", q, password)
	return err
}

// SetPassword changes a user's password, and ends the connections that used the old one.
func (a *Admin) SetPassword(ctx context.Context, user, password string) error {
	_, err := a.send(ctx, http.MethodPost, "/user/update", ofUser(user), password)
	return err
}

// SetRole changes a user's role.
func (a *Admin) SetRole(ctx context.Context, user string, role Role) error {
	return a.post(ctx, "/user/update", ofUser(user).with("role", string(role)))
}

// DeleteUser removes a user, and ends its connections.
func (a *Admin) DeleteUser(ctx context.Context, user string) error {
	return a.post(ctx, "/user/delete", ofUser(user))
}

// SetPermission replaces a user's rights in a vhost, on its open connections too.
func (a *Admin) SetPermission(ctx context.Context, user, vhost string, p Permission) error {
	q := ofUser(user).with("vhost", vhost).with("configure", p.Configure).with("write", p.Write).with("read", p.Read)
	return a.post(ctx, "/user/permissions/set", q)
}

// ClearPermission closes a vhost to a user.
func (a *Admin) ClearPermission(ctx context.Context, user, vhost string) error {
	return a.post(ctx, "/user/permissions/clear", ofUser(user).with("vhost", vhost))
}

func ofUser(user string) query { return query{"user": {user}} }

// VhostLimits bounds a vhost. Zero is no limit.
type VhostLimits struct {
	MaxTopics      int `json:"max_topics"`
	MaxConnections int `json:"max_connections"` // on each node
}

func (l VhostLimits) query(vhost string) query {
	return query{"vhost": {vhost}, "max_topics": {strconv.Itoa(l.MaxTopics)}, "max_connections": {strconv.Itoa(l.MaxConnections)}}
}

// Vhost is a namespace of topics.
type Vhost struct {
	Name string `json:"name"`
	VhostLimits
	Topics int `json:"topics"`
}

// Vhosts lists the vhosts.
func (a *Admin) Vhosts(ctx context.Context) ([]Vhost, error) {
	answer, err := fetch[struct{ Vhosts []Vhost }](ctx, a, http.MethodGet, "/vhosts", nil)
	return answer.Vhosts, err
}

// CreateVhost makes a vhost. One that exists is an error only if its limits differ.
func (a *Admin) CreateVhost(ctx context.Context, vhost string, l VhostLimits) error {
	return a.post(ctx, "/vhost/create", l.query(vhost))
}

// SetVhostLimits replaces both limits of a vhost.
func (a *Admin) SetVhostLimits(ctx context.Context, vhost string, l VhostLimits) error {
	return a.post(ctx, "/vhost/update", l.query(vhost))
}

// DeleteVhost removes a vhost that has no topics.
func (a *Admin) DeleteVhost(ctx context.Context, vhost string) error {
	return a.post(ctx, "/vhost/delete", query{"vhost": {vhost}})
}
