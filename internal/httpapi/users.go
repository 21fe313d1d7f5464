package httpapi

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"example.com/strand/internal/auth"
	"example.com/strand/internal/catalog"
	"example.com/strand/internal/message"
)

func (a *lookupAPI) routeUsers(m *router) {
	m.get("/whoami", toAnyLogin, a.whoami)
	m.get("/users", toMonitor, a.users)
	m.post("/user/create", toAdminister, a.announce(createUser, "user", "role"))
	m.post("/user/update", toAdminister, a.announce(updateUser, "user", "role"))
	m.post("/user/delete", toAdminister, a.announce(deleteUser, "user"))
	m.post("/user/permissions/set", toAdminister, a.announce(setPermission, "user", "vhost", "configure", "write", "read"))
	m.post("/user/permissions/clear", toAdminister, a.announce(clearPermission, "user", "vhost"))

	m.get("/vhosts", toMonitor, a.vhosts)
	m.post("/vhost/create", toAdminister, a.announce(createVhost, "vhost", "max_topics", "max_connections"))
	m.post("/vhost/update", toAdminister, a.announce(updateVhost, "vhost", "max_topics", "max_connections"))
	m.post("/vhost/delete", toAdminister, a.announce(deleteVhost, "vhost"))
}

// announce makes a change to users or vhosts. It refuses other parameters than those it
// takes, since a misspelt one would leave somebody with rights that were not meant.
func (a *lookupAPI) announce(command func(*request) catalog.Command, takes ...string) endpoint {
	return action(func(r *request) error {
		for name := range r.query {
			if !slices.Contains(takes, name) { // and is not quoted, as it may be a password
				return &failure{http.StatusBadRequest, "INVALID_REQUEST",
					"the query of this call takes only " + strings.Join(takes, ", ") + "; a password is always the body"}
			}
		}
		cmd := command(r)
		if r.err != nil {
			return r.err
		}
		return a.cluster.Announce(r.Context(), cmd)
	})
}

// withPlus reads text in which a space can only be an unescaped +.
func (r *request) withPlus(name string) string {
	return strings.ReplaceAll(r.query.Get(name), " ", "+")
}

func (r *request) user() string { return r.withPlus("user") }

func (r *request) checkedUser() string {
	r.required("user")
	if err := catalog.CheckUser(r.user()); err != nil {
		r.fail(&failure{http.StatusBadRequest, "INVALID_ARG_USER", err.Error()})
	}
	return r.user()
}

func (r *request) role() catalog.Role {
	role := catalog.Role(r.query.Get("role"))
	if r.has("role") && !slices.Contains([]catalog.Role{catalog.RoleNone, catalog.RoleMonitor, catalog.RoleAdministrator}, role) {
		r.refuse("role", "none, monitor or administrator")
	}
	return role
}

// password hashes the body, less what echo or an editor put around it. With no body it returns "".
func (r *request) password() catalog.PasswordHash {
	const around = len("\uFEFF\r\n")
	if r.err != nil {
		return ""
	}
	body, err := r.body(bodyLimit{auth.MaxPasswordBytes + around, "BODY_TOO_BIG", "a password"})
	if r.fail(err); len(body) == 0 {
		return ""
	}
	hash, err := auth.HashPassword(r.Context(), auth.Secret(strings.TrimRight(strings.TrimPrefix(string(body), "\uFEFF"), "\r\n")))
	r.fail(err)
	return hash
}

func createUser(r *request) catalog.Command {
	cmd := catalog.CreateUser{Name: r.checkedUser(), Role: r.role(), Hash: r.password()}
	if cmd.Hash == "" {
		r.fail(&failure{http.StatusBadRequest, "BAD_BODY", "the body must be the user's password"})
	}
	return cmd
}

func updateUser(r *request) catalog.Command {
	cmd := catalog.UpdateUser{Name: r.checkedUser(), Role: r.role(), Hash: r.password()}
	if cmd.Hash == "" && cmd.Role == "" {
		r.fail(&failure{http.StatusBadRequest, "MISSING_ARG_ROLE", "this call needs the parameter role, or a new password as the body"})
	}
	return cmd
}

func deleteUser(r *request) catalog.Command { return catalog.DeleteUser{Name: r.checkedUser()} }

func setPermission(r *request) catalog.Command {
	return catalog.SetPermission{User: r.checkedUser(), Vhost: r.vhost, Permission: catalog.Permission{
		Configure: r.withPlus("configure"), Write: r.withPlus("write"), Read: r.withPlus("read"),
	}}
}

func clearPermission(r *request) catalog.Command {
	return catalog.ClearPermission{User: r.checkedUser(), Vhost: r.vhost}
}

// namedVhost is for the calls that must not fall back on the login's.
func (r *request) namedVhost() message.Vhost { return message.Vhost(r.required("vhost")) }

func (r *request) limit(name string) int { return r.integer(name, 0, 0, math.MaxInt32) }

func createVhost(r *request) catalog.Command {
	return catalog.CreateVhost{Name: r.namedVhost(), MaxTopics: r.limit("max_topics"), MaxConnections: r.limit("max_connections")}
}

func updateVhost(r *request) catalog.Command {
	cmd := catalog.UpdateVhost{Name: r.namedVhost()}
	if r.has("max_topics") {
		cmd.MaxTopics = new(r.limit("max_topics"))
	}
	if r.has("max_connections") {
		cmd.MaxConnections = new(r.limit("max_connections"))
	} else if cmd.MaxTopics == nil {
		r.needsOneOf("max_topics", "max_connections")
	}
	return cmd
}

func deleteVhost(r *request) catalog.Command { return catalog.DeleteVhost{Name: r.namedVhost()} }

type permissions map[message.Vhost]catalog.Permission

// permissionsOf takes nil for a caller who is no user, and returns a copy.
func permissionsOf(u *catalog.User) permissions {
	all := permissions{}
	if u != nil {
		maps.Copy(all, u.Permissions)
	}
	return all
}

func (a *lookupAPI) whoami(r *request) (reply, error) {
	own := permissionsOf(a.cluster.Catalog().Access().User(r.session.Name()))
	// An auth server may have given the caller the name of a user.
	maps.DeleteFunc(own, func(v message.Vhost, _ catalog.Permission) bool {
		return r.session.May(auth.Need{Act: auth.Inspect, Vhost: v}) != nil
	})
	return objectOf(struct {
		User        string        `json:"user"`
		Role        catalog.Role  `json:"role"`
		Vhost       message.Vhost `json:"vhost"`
		Permissions permissions   `json:"permissions"`
	}{r.session.Name(), r.session.Role(), r.vhost, own})
}

func (a *lookupAPI) users(*request) (reply, error) {
	type row struct {
		Name        string       `json:"name"`
		Role        catalog.Role `json:"role"`
		Permissions permissions  `json:"permissions"`
	}
	rows := []row{}
	for _, u := range a.cluster.Catalog().Access().Users() {
		rows = append(rows, row{u.Name, u.Role, permissionsOf(u)})
	}
	return objectOf(map[string][]row{"users": rows})
}

func (a *lookupAPI) vhosts(*request) (reply, error) {
	type row struct {
		Name           message.Vhost `json:"name"`
		MaxTopics      int           `json:"max_topics"`
		MaxConnections int           `json:"max_connections"`
		Topics         int           `json:"topics"`
	}
	var rows []row
	for _, v := range a.cluster.Catalog().Access().Vhosts() {
		rows = append(rows, row{v.Name, v.MaxTopics, v.MaxConnections, a.cluster.Catalog().TopicsIn(v.Name)})
	}
	return objectOf(map[string][]row{"vhosts": rows})
}
