package cli

import (
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
)

// foreign is a flag of NSQ's that does nothing here. Its value is never kept, as it may be a password.
type foreign struct {
	isSwitch bool
	security bool   // it is refused if it asks for anything
	loss     string // what a user who set it goes without
	idle     string // a value, beside empty, zero and false, that asks for nothing
	asks     bool
}

func (v *foreign) Set(text string) error {
	v.asks = v.asks || !slices.Contains([]string{"", "0", "false", v.idle}, strings.ToLower(text))
	return nil
}

func (*foreign) String() string { return "" }

func (v *foreign) IsBoolFlag() bool { return v.isSwitch }

// defineForeign reads names as Inert does.
func (f *Flags) defineForeign(names string, kind foreign) {
	for name := range strings.FieldsSeq(names) {
		v := kind
		name, v.idle, _ = strings.Cut(name, "=")
		name, v.isSwitch = strings.CutSuffix(name, "?")
		f.Var(&v, name, "")
	}
}

// Inert defines flags that have no meaning here. Those that were set are named in one line at start.
// names are separated by spaces. A switch ends in "?", and "name=value" gives a value that asks for nothing.
func (f *Flags) Inert(names string) { f.defineForeign(names, foreign{}) }

// Lacking is Inert for flags that a user may rely on. One that asks for anything gets a warning of its own.
func (f *Flags) Lacking(names, loss string) { f.defineForeign(names, foreign{loss: loss}) }

// Security is Inert for flags of TLS and authentication. One that asks for anything is an error.
func (f *Flags) Security(names string) { f.defineForeign(names, foreign{security: true}) }

func (f *Flags) visitForeign(visit func(key string, v *foreign)) {
	f.Visit(func(set *flag.Flag) {
		if v, ok := set.Value.(*foreign); ok {
			visit(configKey(set), v)
		}
	})
}

func (f *Flags) checkSecurity() error {
	var keys []string
	f.visitForeign(func(key string, v *foreign) {
		if v.security && v.asks {
			keys = append(keys, key)
		}
	})
	if keys == nil {
		return nil
	}
	return fmt.Errorf("%s: there is no TLS or authentication yet, and %s does not start without protection that was asked for; "+
		"remove these settings to run on a network that you trust", strings.Join(keys, ", "), f.Name())
}

type caveat struct{ key, effect string }

// Warn has the start say that a setting does not do what it says. effect is what happens instead.
func (f *Flags) Warn(name, effect string) {
	f.caveats = append(f.caveats, caveat{configKey(f.Lookup(name)), effect})
}

// report logs what becomes of the settings that do not simply work.
func (f *Flags) report(logger *slog.Logger) {
	var inert []string
	caveats := slices.Clone(f.caveats)
	f.visitForeign(func(key string, v *foreign) {
		if v.asks && v.loss != "" {
			caveats = append(caveats, caveat{key, v.loss})
		} else {
			inert = append(inert, key)
		}
	})
	if inert != nil {
		logger.Info("ignoring settings that have no meaning here", "keys", strings.Join(inert, " "))
	}
	for _, c := range caveats {
		logger.Warn("a setting does not do what it does in NSQ", "key", c.key, "instead", c.effect)
	}
}
