package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"

	"example.com/strand/internal/message"
)

// Permission is three unanchored regular expressions on the local names of a
// vhost's topics. An empty one matches nothing.
type Permission struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// Rights is a Permission, compiled.
type Rights struct{ Configure, Write, Read Pattern }

// Pattern is a regular expression of bounded size. The zero value matches nothing.
type Pattern struct{ re *regexp.Regexp }

// Matches reports whether the pattern matches any part of name.
func (p Pattern) Matches(name string) bool { return p.re != nil && p.re.MatchString(name) }

// CompilePattern compiles a regular expression, unless it is too long or repeats too much.
func CompilePattern(text string) (Pattern, error) {
	if len(text) > MaxPatternBytes {
		return Pattern{}, fmt.Errorf("pattern has %d bytes, and the limit is %d", len(text), MaxPatternBytes)
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return Pattern{}, err
	}
	if spelledOut(tree) > maxPatternParts {
		return Pattern{}, fmt.Errorf("pattern has over %d parts once its {n} repeats are spelled out; use * or +", maxPatternParts)
	}
	re, err := regexp.Compile(text)
	return Pattern{re}, err
}

// spelledOut is about the size of the program that re compiles to.
func spelledOut(re *syntax.Regexp) int {
	n := 1
	if re.Op == syntax.OpLiteral {
		n = len(re.Rune)
	}
	for _, sub := range re.Sub {
		n += spelledOut(sub) * max(1, re.Min, re.Max)
	}
	return n
}

func (p Permission) compile() (r Rights, err error) {
	compile := func(name, text string) (pattern Pattern) {
		if text != "" && err == nil {
			if pattern, err = CompilePattern(text); err != nil {
				err = fmt.Errorf("%w: %s: %w", ErrInvalid, name, err)
			}
		}
		return pattern
	}
	r = Rights{compile("configure", p.Configure), compile("write", p.Write), compile("read", p.Read)}
	return r, err
}

// SetPermission replaces a user's permission in a vhost.
type SetPermission struct {
	User       string        `json:"user"`
	Vhost      message.Vhost `json:"vhost"`
	Permission Permission    `json:"permission"`
}

func (SetPermission) op() string { return "set_permission" }

func (c SetPermission) apply(s *tables) error {
	acc, err := s.access.accountIn(c.User, c.Vhost)
	if err != nil {
		return err
	}
	if _, has := acc.Permissions[c.Vhost]; !has && s.access.permissions >= s.limits.permissions {
		return errLimit("a cluster", s.limits.permissions, "permissions")
	}
	rights, err := c.Permission.compile()
	if err != nil {
		return err
	}
	acc = acc.outside(c.Vhost)
	acc.Permissions[c.Vhost], acc.rights[c.Vhost] = c.Permission, rights
	s.draftAccess().put(acc)
	return nil
}

// ClearPermission removes a user's permission in a vhost, if it has one.
type ClearPermission struct {
	User  string        `json:"user"`
	Vhost message.Vhost `json:"vhost"`
}

func (ClearPermission) op() string { return "clear_permission" }

func (c ClearPermission) apply(s *tables) error {
	acc, err := s.access.accountIn(c.User, c.Vhost)
	if err == nil {
		s.draftAccess().put(acc.outside(c.Vhost))
	}
	return err
}

// accountIn is account, if the vhost exists too.
func (a *Access) accountIn(user string, vhost message.Vhost) (account, error) {
	acc, noUser := a.account(user)
	_, noVhost := a.Vhost(vhost)
	return acc, cmp.Or(noUser, noVhost)
}

// outside returns the account with maps of its own, which lack vhost.
func (acc account) outside(vhost message.Vhost) account {
	acc.Permissions, acc.rights = allBut(acc.Permissions, vhost), allBut(acc.rights, vhost)
	return acc
}

func allBut[V Permission | Rights](m map[message.Vhost]V, vhost message.Vhost) map[message.Vhost]V {
	rest := make(map[message.Vhost]V, len(m))
	maps.Copy(rest, m)
	delete(rest, vhost)
	return rest
}
