package cli

import (
	"flag"
	"fmt"
)

// alias is another name for a flag.
type alias struct {
	of      *flag.Flag
	convert func(string) (string, error)
}

// Alias defines another name for a flag. convert, unless nil, puts a value in that flag's form.
func (f *Flags) Alias(name, of string, convert func(string) (string, error)) {
	f.Var(alias{f.Lookup(of), convert}, name, "")
}

func (a alias) Set(text string) (err error) {
	if a.convert != nil {
		if text, err = a.convert(text); err != nil {
			return err
		}
	}
	return a.of.Value.Set(text)
}

func (alias) String() string { return "" }

// meaning returns the flag that named sets.
func meaning(named *flag.Flag) *flag.Flag {
	if a, ok := named.Value.(alias); ok {
		return a.of
	}
	return named
}

// checkAliases refuses two names for one setting, of which one would be lost.
func (f *Flags) checkAliases() (err error) {
	names := map[*flag.Flag]string{}
	f.Visit(func(set *flag.Flag) {
		if other, ok := names[meaning(set)]; ok {
			err = fmt.Errorf("--%s and --%s are the same setting: give one of them", other, set.Name)
		}
		names[meaning(set)] = set.Name
	})
	return err
}
