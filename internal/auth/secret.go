package auth

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strings"

	"example.com/strand/internal/message"
)

// MaxSecretBytes leaves room for the signed tokens that auth servers take.
const MaxSecretBytes = 16 << 10

// Secret is what a client logs in with: [vhost/]user:password, or whatever an
// auth server knows. Empty is no credentials. It does not print.
type Secret string

const hidden = "[hidden]"

// Format hides the secret from package fmt.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hidden) }

// LogValue hides the secret from logs.
func (Secret) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalText hides the secret from encoders.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// hideEcho returns an auth server's text for logs and stats, unless it repeats the secret.
func (s Secret) hideEcho(text string) string {
	for _, echo := range []string{string(s), url.QueryEscape(string(s)), url.PathEscape(string(s))} {
		if strings.Contains(text, echo) {
			return hidden
		}
	}
	return text
}

// claim is who a secret says that the client is.
type claim struct {
	vhost    message.Vhost
	user     string
	password Secret
}

// parse splits the secret at the first ':', and what precedes that at the
// last '/'. With no ':' it is all password, and names no user.
func (s Secret) parse() claim {
	login, password, ok := strings.Cut(string(s), ":")
	if !ok {
		return claim{vhost: message.DefaultVhost, password: s}
	}
	slash := strings.LastIndexByte(login, '/')
	return claim{cmp.Or(message.Vhost(login[:max(slash, 0)]), message.DefaultVhost), login[slash+1:], Secret(password)}
}
