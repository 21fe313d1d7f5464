package cli

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// misspelt refuses a name, and suggests the nearest of known if one is near. kind completes "name is not".
func misspelt(name, kind string, known []string) error {
	name = fmt.Sprintf("%.80s", name)
	plain := func(s string) string { return strings.ReplaceAll(strings.ToLower(strings.TrimLeft(s, "-")), "-", "_") }
	nearest, least := "", max(2, len(plain(name))/3)+1
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(plain(name), plain(candidate))
		// Any short name is a few edits from any other.
		if distance < least && distance < len(plain(candidate)) {
			nearest, least = candidate, distance
		}
	}
	if nearest == "" {
		return fmt.Errorf("%q is not %s", name, kind)
	}
	return fmt.Errorf("%q is not %s; did you mean %s?", name, kind, nearest)
}
