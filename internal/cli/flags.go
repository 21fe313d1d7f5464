package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"example.com/strand/internal/daemon"
)

// Flags is a program's command line. Each flag's default is what its variable
// holds when it is defined.
type Flags struct {
	*flag.FlagSet

	level      level
	version    bool
	configFile string
	secret     map[string]bool
	security   *daemon.Security // nil unless Security was called
	caveats    []caveat
}

// NewFlags returns a program's flags, with --log-level and --version.
func NewFlags(program string) *Flags {
	f := &Flags{FlagSet: flag.NewFlagSet(program, flag.ContinueOnError), secret: map[string]bool{}}
	f.SetOutput(io.Discard) // or a page of usage would bury the error
	f.Var(&f.level, "log-level", "debug, info, warn or error")
	f.Toggle(&f.version, "version", "print the version and exit")
	return f
}

// Text defines a flag that takes a string.
func (f *Flags) Text(p *string, name, usage string) { f.StringVar(p, name, *p, usage) }

// Secret is Text for a value that may hold a credential, and so is never served.
func (f *Flags) Secret(p *string, name, usage string) {
	f.Text(p, name, usage)
	f.secret[name] = true
}

// List defines a flag that may be repeated.
func (f *Flags) List(p *[]string, name, usage string) { f.Var((*list)(p), name, usage) }

// Toggle defines a switch.
func (f *Flags) Toggle(p *bool, name, usage string) {
	f.Var(toggle{value[bool]{p, parseToggle, strconv.FormatBool}}, name, usage)
}

// Count defines a flag that takes a whole number.
func (f *Flags) Count(p *int, name, usage string) {
	f.Var(value[int]{p, parseCount, strconv.Itoa}, name, usage)
}

// Period defines a flag that takes a duration, always with its unit.
func (f *Flags) Period(p *time.Duration, name, usage string) { f.Var(period(p), name, usage) }

// NSQPeriod is Period for a flag that NSQ has, where a bare number in a file is milliseconds.
func (f *Flags) NSQPeriod(p *time.Duration, name, usage string) {
	f.Var(nsqPeriod{period(p)}, name, usage)
}

func period(p *time.Duration) value[time.Duration] {
	return value[time.Duration]{p, parsePeriod, time.Duration.String}
}

// Parse reads the command line, and then the file that it names, if any.
func (f *Flags) Parse(args []string) error {
	if err := f.FlagSet.Parse(args); err != nil {
		// The flag package has no type for this error.
		if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
			var known []string
			f.VisitAll(func(to *flag.Flag) { known = append(known, "--"+to.Name) })
			return misspelt("--"+name, "a flag", known)
		}
		return err
	}
	if f.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: %s takes only flags, and a switch is turned off as --name=false", f.Arg(0), f.Name())
	}
	typed := map[*flag.Flag]bool{}
	f.Visit(func(set *flag.Flag) { typed[meaning(set)] = true })
	if f.configFile != "" {
		if err := f.readConfig(typed); err != nil {
			return fmt.Errorf("--config %s: %w", f.configFile, err)
		}
	}
	return errors.Join(f.checkAliases(), f.checkHTTPS(), f.resolveInterface(typed))
}

// Given reports whether a flag was set.
func (f *Flags) Given(name string) (given bool) {
	f.Visit(func(set *flag.Flag) { given = given || set.Name == name })
	return given
}

// Own yields the flags that work, each under its first name.
func (f *Flags) Own() iter.Seq[*flag.Flag] {
	return func(yield func(*flag.Flag) bool) {
		more := true
		f.VisitAll(func(to *flag.Flag) {
			switch to.Value.(type) {
			case alias, *foreign:
			default:
				more = more && yield(to)
			}
		})
	}
}

func (f *Flags) usage() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Usage: %s [flags]\n\nFlag\tDefault\tMeaning\n", f.Name())
	for f := range f.Own() {
		fmt.Fprintf(w, "--%s\t%s\t%s\n", f.Name, f.DefValue, f.Usage)
	}
	_ = w.Flush() // a strings.Builder never fails
	return b.String() + "\nNSQ's other flags are accepted too; docs/configuration.md says what becomes of each.\n"
}
