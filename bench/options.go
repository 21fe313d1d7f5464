package main

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/strand/bench/internal/launch"
)

type options struct {
	rows       []row
	systems    []string
	paths      map[program]string // "" for one that was not found
	rounds     int
	trials     int
	duration   time.Duration
	sizes      sizes
	dataDir    string // absolute
	cpuProfile string
	profileDir string
}

func parseOptions(flags *flag.FlagSet, args []string) (options, error) {
	var rowNames, systemNames []string
	for _, r := range rows {
		rowNames = append(rowNames, r.name)
		for _, s := range r.systems {
			if !slices.Contains(systemNames, s.name) {
				systemNames = append(systemNames, s.name)
			}
		}
	}
	o := options{systems: systemNames, sizes: fullSizes, paths: map[program]string{}}
	given := map[program]*string{}
	for _, p := range programs {
		given[p] = flags.String(p.flag, "", "`path` of "+p.about+" (default: look beside this program, then on PATH)")
	}
	filterFlag(flags, "rows", &rowNames)
	filterFlag(flags, "systems", &o.systems)
	flags.IntVar(&o.rounds, "rounds", 3, "rounds per system and row, of which the median counts; a row that first fills the broker has one")
	flags.IntVar(&o.trials, "trials", 5, "rounds of a failover row, of which the median counts")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "how long a round publishes, after its warm-up")
	flags.StringVar(&o.dataDir, "data-path", ".", "`folder` on the disk to measure; each broker's data goes in it and is removed")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write this program's CPU profile to `file`")
	flags.StringVar(&o.profileDir, "profile-broker", "", "save Strand's CPU profile of each round in `folder`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	for _, r := range rows {
		if slices.Contains(rowNames, r.name) && slices.ContainsFunc(r.systems, o.selects) {
			o.rows = append(o.rows, r)
		}
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.rounds < 1:
		return o, errors.New("--rounds must be at least 1")
	case o.trials < 1:
		return o, errors.New("--trials must be at least 1")
	case o.duration < time.Millisecond:
		return o, errors.New("--duration must be at least 1ms")
	case len(o.rows) == 0:
		return o, errors.New("none of --systems runs any of --rows")
	case launch.InMemory(o.dataDir):
		return o, fmt.Errorf("--data-path %s is in memory, where fsync is free: name a folder on a disk", o.dataDir)
	}
	dirs, err := searchDirs()
	if err != nil {
		return o, err
	}
	for _, p := range programs {
		if o.paths[p], err = p.locate(*given[p], dirs); err != nil {
			return o, err
		}
	}
	o.dataDir, err = filepath.Abs(o.dataDir)
	return o, err
}

func (o options) selects(s system) bool { return slices.Contains(o.systems, s.name) }

// filterFlag defines a flag that narrows names down to those that it lists.
func filterFlag(flags *flag.FlagSet, name string, names *[]string) {
	all := *names
	known := strings.Join(all, ", ")
	flags.Func(name, "run only these, a comma-separated `list` from: "+known, func(list string) error {
		*names = strings.Split(list, ",")
		for _, n := range *names {
			if !slices.Contains(all, n) {
				return fmt.Errorf("%q is not one of %s", n, known)
			}
		}
		return nil
	})
}
