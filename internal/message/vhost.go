package message

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Vhost is a namespace for topics.
type Vhost string

// DefaultVhost always exists.
const DefaultVhost Vhost = "/"

const maxVhostBytes = 255

// CheckVhost returns an error unless v can name a vhost. A colon would end it in a login.
func CheckVhost(v Vhost) error {
	bad := func(r rune) bool { return r == ':' || !unicode.IsPrint(r) }
	if v == "" || len(v) > maxVhostBytes || !utf8.ValidString(string(v)) || strings.ContainsFunc(string(v), bad) {
		return fmt.Errorf("name %.80q is not 1 to %d bytes of printable text with no ':'", v, maxVhostBytes)
	}
	return nil
}

// Topic returns the full name, by which all below the doors know it, of v's topic with
// a checked name. That is the name itself in the default vhost.
func (v Vhost) Topic(local string) string {
	if v == DefaultVhost {
		return local
	}
	return url.PathEscape(string(v)) + "/" + local
}

// SplitTopic undoes Vhost.Topic.
func SplitTopic(full string) (v Vhost, local string) {
	escaped, local, ok := strings.Cut(full, "/")
	if name, err := url.PathUnescape(escaped); ok && err == nil {
		return Vhost(name), local
	}
	return DefaultVhost, full
}

// LocalName returns a topic's name within its vhost.
func LocalName(full string) string {
	_, local := SplitTopic(full)
	return local
}

// Beside returns the full name of the topic called local in the same vhost as another.
func Beside(full, local string) string {
	v, _ := SplitTopic(full)
	return v.Topic(local)
}

// CheckTopic returns an error unless full is a topic's full name.
func CheckTopic(full string) error {
	if v, local := SplitTopic(full); CheckVhost(v) == nil && v.Topic(local) == full {
		return CheckName(local)
	}
	return CheckName(full)
}
