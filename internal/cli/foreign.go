package cli

import (
	"flag"
	"log/slog"
	"slices"
	"strings"
)

// foreign is a flag of NSQ's that does nothing here. Its value is never kept, as it may be a password.
type foreign struct {
	isSwitch bool
	loss     string // what a user who set it goes without
	asks     bool
}

func (v *foreign) Set(text string) error {
	v.asks = v.asks || !slices.Contains([]string{"", "0", "false"}, strings.ToLower(text))
	return nil
}

func (*foreign) String() string { return "" }

func (v *foreign) IsBoolFlag() bool { return v.isSwitch }

// defineForeign reads names as Inert does.
func (f *Flags) defineForeign(names string, kind foreign) {
	for name := range strings.FieldsSeq(names) {
		v := kind
		name, v.isSwitch = strings.CutSuffix(name, "?")
		f.Var(&v, name, "")
	}
}

// Inert defines flags that have no meaning here. Those that were set are named in one line at start.
// names are separated by spaces. A switch ends in "?".
func (f *Flags) Inert(names string) { f.defineForeign(names, foreign{}) }

// Lacking is Inert for flags that a user may rely on. One that is not empty, zero or false gets a warning of its own.
func (f *Flags) Lacking(names, loss string) { f.defineForeign(names, foreign{loss: loss}) }

func (f *Flags) visitForeign(visit func(key string, v *foreign)) {
	f.Visit(func(set *flag.Flag) {
		if v, ok := set.Value.(*foreign); ok {
			visit(configKey(set), v)
		}
	})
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
