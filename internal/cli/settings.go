package cli

import (
	"flag"
	"fmt"
)

// Setting returns the value in force for a key of the config file, unless it is secret.
func (f *Flags) Setting(key string) (any, error) {
	keys := f.configKeys()
	named := keys[key]
	if named == nil {
		return nil, unknownKey(key, keys)
	}
	if to := meaning(named); to != named {
		return nil, fmt.Errorf("%s is called %s here", key, configKey(to))
	}
	getter, works := named.Value.(flag.Getter)
	switch {
	case !works:
		return nil, fmt.Errorf("%s has no effect here", key)
	case f.secret[named.Name]:
		return nil, fmt.Errorf("%s may hold a secret, and is not shown", key)
	}
	return getter.Get(), nil
}

// SetLogLevel changes the level of the running program.
func (f *Flags) SetLogLevel(text string) error { return f.level.Set(text) }
