package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"example.com/strand/internal/message"
)

// Access is the users and vhosts as they stood at one moment. Neither it nor what it
// leads to ever changes, so the same pointer means the same content.
type Access struct {
	accounts    map[string]*account
	vhosts      map[message.Vhost]Vhost
	permissions int // of all users
}

// account is a user with its permissions compiled.
type account struct {
	User
	rights map[message.Vhost]Rights
}

func newAccess() *Access {
	return &Access{accounts: map[string]*account{}, vhosts: map[message.Vhost]Vhost{message.DefaultVhost: {Name: message.DefaultVhost}}}
}

// Access returns the users and vhosts. It takes no lock.
func (s *State) Access() *Access { return s.published.Load() }

// User returns the user called name, or nil. Readers share it and must not write to it.
func (a *Access) User(name string) *User {
	if acc := a.accounts[name]; acc != nil {
		return &acc.User
	}
	return nil
}

// Users returns every user, by name.
func (a *Access) Users() []*User {
	users := make([]*User, 0, len(a.accounts))
	for _, name := range slices.Sorted(maps.Keys(a.accounts)) {
		users = append(users, a.User(name))
	}
	return users
}

// HasUsers reports whether there is any user.
func (a *Access) HasUsers() bool { return len(a.accounts) > 0 }

// Rights returns a user's permission in a vhost, if it has one.
func (a *Access) Rights(user string, vhost message.Vhost) (Rights, bool) {
	acc := a.accounts[user]
	if acc == nil {
		return Rights{}, false
	}
	r, ok := acc.rights[vhost]
	return r, ok
}

// Vhost returns the vhost called name, or ErrVhostNotFound.
func (a *Access) Vhost(name message.Vhost) (Vhost, error) {
	v, ok := a.vhosts[name]
	if !ok {
		return v, fmt.Errorf("%w: %.80q", ErrVhostNotFound, name)
	}
	return v, nil
}

// Vhosts returns every vhost, by name.
func (a *Access) Vhosts() []Vhost {
	return slices.SortedFunc(maps.Values(a.vhosts), func(a, b Vhost) int { return cmp.Compare(a.Name, b.Name) })
}

// account returns a copy of an account, for put. It still shares its maps with readers.
func (a *Access) account(name string) (account, error) {
	acc := a.accounts[name]
	if acc == nil {
		return account{}, fmt.Errorf("%w: %.80q", ErrUserNotFound, name)
	}
	return *acc, nil
}

// put and remove are for an Access that no reader has seen.
func (a *Access) put(acc account) {
	a.remove(acc.Name)
	a.accounts[acc.Name] = &acc
	a.permissions += len(acc.Permissions)
}

func (a *Access) remove(name string) {
	if old := a.accounts[name]; old != nil {
		a.permissions -= len(old.Permissions)
		delete(a.accounts, name)
	}
}

// draftAccess replaces the users and vhosts with a copy that a command may change.
func (s *tables) draftAccess() *Access {
	s.access = &Access{maps.Clone(s.access.accounts), maps.Clone(s.access.vhosts), s.access.permissions}
	return s.access
}

// storedUser is a User in a snapshot, which alone has its hash.
type storedUser struct {
	User
	StoredHash PasswordHash `json:"hash"`
}

func (a *Access) stored() (users []storedUser, vhosts []Vhost) {
	for _, u := range a.Users() {
		users = append(users, storedUser{*u, u.Hash})
	}
	for _, v := range a.Vhosts() {
		if v != (Vhost{Name: message.DefaultVhost}) {
			vhosts = append(vhosts, v)
		}
	}
	return users, vhosts
}

func restoreAccess(users []storedUser, vhosts []Vhost) (*Access, error) {
	a := newAccess()
	for _, v := range vhosts {
		a.vhosts[v.Name] = v
	}
	for _, u := range users {
		acc := account{u.User, map[message.Vhost]Rights{}}
		acc.Hash = u.StoredHash
		for vhost, p := range u.Permissions {
			var err error
			if acc.rights[vhost], err = p.compile(); err != nil {
				return nil, fmt.Errorf("user %.80q: %w", u.Name, err)
			}
		}
		a.put(acc)
	}
	return a, nil
}
