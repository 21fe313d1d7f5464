package nsq

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"example.com/strand/internal/message"
)

const hidden = "[hidden]"

// checkLogin names no value, as any of them may be a secret in the wrong field.
func (c *Config) checkLogin() error {
	switch {
	case c.AuthSecret != "" && c.Username+c.Password+c.Vhost != "":
		return errors.New("invalid AuthSecret: it is the whole login, [vhost/]user:password, and cannot be combined with Username, Password or Vhost")
	case (c.Username == "") != (c.Password == ""):
		return errors.New("invalid Username or Password: set both, or neither")
	case strings.ContainsAny(c.Username, ":/"):
		return errors.New("invalid Username: it cannot hold ':' or '/'")
	case c.Vhost != "" && message.CheckVhost(message.Vhost(c.Vhost)) != nil:
		return errors.New("invalid Vhost: it must be a short, printable name with no ':'")
	case strings.ContainsFunc(c.secret(), unicode.IsControl):
		return errors.New("invalid AuthSecret, Username or Password: it holds a control character, perhaps the line end of a file")
	}
	return nil
}

// secret is what the client logs in with. It is empty for none.
func (c *Config) secret() string {
	elsewhere := c.Vhost != "" && message.Vhost(c.Vhost) != message.DefaultVhost
	switch {
	case elsewhere && c.Username == "":
		return c.Vhost + "/guest:guest" // only a secret can name a vhost
	case elsewhere:
		return c.Vhost + "/" + c.Username + ":" + c.Password
	case c.Username != "":
		return c.Username + ":" + c.Password
	}
	return c.AuthSecret
}

// vhostOf returns the vhost that a secret names, or the default.
func vhostOf(secret string) string {
	login, _, ok := strings.Cut(secret, ":")
	if slash := strings.LastIndexByte(login, '/'); ok && slash > 0 {
		return login[:slash]
	}
	return string(message.DefaultVhost)
}

// printable is a Config without its methods.
type printable Config

// redacted returns a copy that holds no secret. Producers and consumers keep
// such a one, because package fmt calls no methods on their fields.
func (c *Config) redacted() Config {
	r := *c
	for _, secret := range []*string{&r.AuthSecret, &r.Password} {
		if *secret != "" {
			*secret = hidden
		}
	}
	return r
}

func (c *Config) printable() printable {
	r := c.redacted()
	r.LookupdSeeds = nil
	for _, address := range c.LookupdSeeds {
		r.LookupdSeeds = append(r.LookupdSeeds, withoutLogin(address))
	}
	return printable(r)
}

// Format prints the Config without its secrets.
func (c Config) Format(f fmt.State, verb rune) {
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), c.printable())
}

// MarshalJSON encodes the Config without its secrets or its TlsConfig.
func (c Config) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		printable
		Omitted struct{} `json:"TlsConfig,omitzero"`
	}{printable: c.printable()})
}

// withoutLogin hides the user and password of a URL, even one that does not parse.
func withoutLogin(address string) string {
	if i := strings.LastIndexByte(address, '@'); i >= 0 {
		return hidden + address[i:]
	}
	return address
}
