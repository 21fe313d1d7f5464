package catalog

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"

	"example.com/strand/internal/message"
)

// The names of clients that have no credentials. No user can have them.
const (
	Guest     = "guest"
	Anonymous = "anonymous"
)

// Role is what a user may do apart from its permissions.
type Role string

// The choices of Role.
const (
	RoleNone          Role = "none"
	RoleMonitor       Role = "monitor"
	RoleAdministrator Role = "administrator"
)

// PasswordHash is a password's salted hash, which begins with the name of its scheme. It does not print.
type PasswordHash string

const hiddenHash = "[hidden]"

// Format hides the hash from package fmt.
func (PasswordHash) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenHash) }

// LogValue hides the hash from logs.
func (PasswordHash) LogValue() slog.Value { return slog.StringValue(hiddenHash) }

// User is someone who can log in.
type User struct {
	Name        string                       `json:"name"`
	Hash        PasswordHash                 `json:"-"`
	Role        Role                         `json:"role"`
	Permissions map[message.Vhost]Permission `json:"permissions,omitempty"`
}

var userName = regexp.MustCompile(`^[a-zA-Z0-9._@+-]+$`)

// CheckUser returns an ErrInvalid unless a user can be called name.
func CheckUser(name string) error {
	switch {
	case len(name) > MaxUserNameBytes || !userName.MatchString(name):
		return fmt.Errorf("%w: a user's name is 1 to %d letters, digits, '.', '_', '-', '+' or '@'", ErrInvalid, MaxUserNameBytes)
	case strings.EqualFold(name, Guest) || strings.EqualFold(name, Anonymous):
		return fmt.Errorf("%w: the name %q is reserved for clients with no credentials", ErrInvalid, name)
	}
	return nil
}

func (u *User) check() error {
	const maxHashBytes = 512
	switch {
	case u.Role != RoleNone && u.Role != RoleMonitor && u.Role != RoleAdministrator:
		return fmt.Errorf("%w: role must be %s, %s or %s, not %.40q", ErrInvalid, RoleNone, RoleMonitor, RoleAdministrator, u.Role)
	case !strings.HasPrefix(string(u.Hash), "$") || len(u.Hash) > maxHashBytes:
		return fmt.Errorf("%w: a user needs a password hash of at most %d bytes that begins with '$' and its scheme", ErrInvalid, maxHashBytes)
	}
	return CheckUser(u.Name)
}

// CreateUser makes a user with no permissions, or fails with ErrUserExists.
type CreateUser struct {
	Name string       `json:"name"`
	Hash PasswordHash `json:"hash"`
	Role Role         `json:"role,omitzero"` // empty is RoleNone
}

func (CreateUser) op() string { return "create_user" }

func (c CreateUser) apply(s *tables) error {
	u := User{Name: c.Name, Hash: c.Hash, Role: cmp.Or(c.Role, RoleNone)}
	if err := u.check(); err != nil {
		return err
	}
	switch old := s.access.User(c.Name); {
	case old != nil && old.Hash == c.Hash: // the same salt, so the same request
		return nil
	case old != nil:
		return fmt.Errorf("%w: %q", ErrUserExists, c.Name)
	case len(s.access.accounts) >= s.limits.users:
		return errLimit("a cluster", s.limits.users, "users")
	}
	s.draftAccess().put(account{User: u})
	return nil
}

// UpdateUser changes a user's password, role or both. What is empty stays as it is.
type UpdateUser struct {
	Name string       `json:"name"`
	Hash PasswordHash `json:"hash,omitzero"`
	Role Role         `json:"role,omitzero"`
}

func (UpdateUser) op() string { return "update_user" }

func (c UpdateUser) apply(s *tables) error {
	acc, err := s.access.account(c.Name)
	if err != nil {
		return err
	}
	acc.Hash, acc.Role = cmp.Or(c.Hash, acc.Hash), cmp.Or(c.Role, acc.Role)
	if err := acc.check(); err != nil {
		return err
	}
	s.draftAccess().put(acc)
	return nil
}

// DeleteUser removes a user and its permissions.
type DeleteUser struct {
	Name string `json:"name"`
}

func (DeleteUser) op() string { return "delete_user" }

func (c DeleteUser) apply(s *tables) error {
	_, err := s.access.account(c.Name)
	if err == nil {
		s.draftAccess().remove(c.Name)
	}
	return err
}
