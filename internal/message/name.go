package message

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	maxNameBytes    = 64
	ephemeralSuffix = "#ephemeral"
)

var namePattern = regexp.MustCompile(`^[.a-zA-Z0-9_-]+(` + ephemeralSuffix + `)?$`)

// CheckName returns an error unless NSQ allows name for a topic or channel.
func CheckName(name string) error {
	if len(name) > maxNameBytes || !namePattern.MatchString(name) {
		return fmt.Errorf("name %.80q is not 1 to %d letters, digits, '.', '_' or '-', with an optional %s",
			name, maxNameBytes, ephemeralSuffix)
	}
	return nil
}

// Ephemeral reports whether the topic or channel called name goes with its last user.
func Ephemeral(name string) bool { return strings.HasSuffix(name, ephemeralSuffix) }
