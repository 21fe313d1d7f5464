package cli

import (
	"flag"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Flags is a program's command line. Each flag's default is what its variable
// holds when it is defined.
type Flags struct {
	*flag.FlagSet
	LogLevel slog.Level

	version    bool
	configFile string
}

// NewFlags returns a program's flags, with --log-level and --version.
func NewFlags(program string) *Flags {
	f := &Flags{FlagSet: flag.NewFlagSet(program, flag.ContinueOnError)}
	f.SetOutput(io.Discard) // or a page of usage would bury the error
	f.Var(value[slog.Level]{&f.LogLevel, parseLevel, formatLevel}, "log-level", "debug, info, warn or error")
	f.Toggle(&f.version, "version", "print the version and exit")
	return f
}

// Text defines a flag that takes a string.
func (f *Flags) Text(p *string, name, usage string) { f.StringVar(p, name, *p, usage) }

// List defines a flag that may be repeated.
func (f *Flags) List(p *[]string, name, usage string) { f.Var((*list)(p), name, usage) }

// Toggle defines a switch.
func (f *Flags) Toggle(p *bool, name, usage string) { f.BoolVar(p, name, *p, usage) }

// Count defines a flag that takes a whole number.
func (f *Flags) Count(p *int, name, usage string) {
	f.Var(value[int]{p, parseCount, strconv.Itoa}, name, usage)
}

// Period defines a flag that takes a duration.
func (f *Flags) Period(p *time.Duration, name, usage string) {
	f.Var(value[time.Duration]{p, parsePeriod, time.Duration.String}, name, usage)
}

// Parse reads the command line, and then the file that it names, if any.
func (f *Flags) Parse(args []string) error {
	if err := f.FlagSet.Parse(args); err != nil {
		return err
	}
	if f.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: %s takes only flags, and a switch is turned off as --name=false", f.Arg(0), f.Name())
	}
	if f.configFile != "" {
		if err := f.readConfig(); err != nil {
			return fmt.Errorf("--config %s: %w", f.configFile, err)
		}
	}
	return nil
}

// Given reports whether a flag was set.
func (f *Flags) Given(name string) (given bool) {
	f.Visit(func(set *flag.Flag) { given = given || set.Name == name })
	return given
}

func (f *Flags) usage() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Usage: %s [flags]\n\nFlag\tDefault\tMeaning\n", f.Name())
	f.VisitAll(func(f *flag.Flag) { fmt.Fprintf(w, "--%s\t%s\t%s\n", f.Name, f.DefValue, f.Usage) })
	_ = w.Flush() // a strings.Builder never fails
	return b.String()
}
