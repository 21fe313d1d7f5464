package nsqserver

import (
	"maps"
	"slices"
)

// Verbs lists every command that the door serves.
func Verbs() []string { return slices.Collect(maps.Keys(verbs)) }
