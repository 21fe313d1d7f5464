// Bench measures Strand and its peers in one run, and judges Strand's targets as
// ratios between them.
//
// Each round starts a broker on loopback with empty data, warms it up, publishes
// for --duration and drains the backlog. Its rate is the messages published over
// the time until the broker has the last acknowledgement. The systems take
// turns, and the median of each one's rounds counts.
//
// A row with three copies runs each system as a cluster of three nodes, and sums
// CPU and memory over its processes. A failover row instead harms a cluster of
// Strand, and measures the longest gap between a steady publisher's confirms.
// Other rows measure TLS, delays, tracing, seeks, filters and policies on one node.
//
// Progress goes to standard error and the tables to standard output. The exit
// status is 1 if a round failed, as by losing or reordering a message or by an
// election without a fault; a missed or skipped target leaves it 0.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

func main() {
	log.SetFlags(0)
	o, err := parseOptions(flag.CommandLine, os.Args[1:])
	if err == nil {
		err = run(o)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if o.profileDir != "" {
		if err := os.MkdirAll(o.profileDir, 0o755); err != nil {
			return fmt.Errorf("--profile-broker: %w", err)
		}
	}
	if o.cpuProfile != "" {
		file, createErr := os.Create(o.cpuProfile)
		if createErr != nil {
			return fmt.Errorf("--cpuprofile: %w", createErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return compare(ctx, o, os.Stdout, log.Default())
}

// compare runs the rows and reports them, also when it is interrupted or a round fails.
func compare(ctx context.Context, o options, out io.Writer, progress *log.Logger) error {
	results := map[string]outcomes{}
	var errs []error
	for _, r := range o.rows {
		var err error
		results[r.name], err = runRow(ctx, o, r, progress)
		errs = append(errs, err)
	}
	return errors.Join(append(errs, context.Cause(ctx), report(out, o.rows, results))...)
}

// runRow returns no outcomes if it is interrupted, since they would lack rounds.
func runRow(ctx context.Context, o options, r row, progress *log.Logger) (outcomes, error) {
	results := outcomes{}
	var failures error
	rounds := r.scenario.rounds(o)
	for round := 1; round <= rounds; round++ {
		for _, s := range r.systems {
			result := results[s.name]
			if ctx.Err() != nil {
				return nil, failures
			}
			if !o.selects(s) || result.missing || result.failed {
				continue
			}
			label := fmt.Sprintf("%s, %s, round %d of %d", r.name, s.name, round, rounds)
			if o.paths[s.program] == "" {
				progress.Printf("%s: skipped: give --%s the path of %s", label, s.program.flag, s.program.about)
				results[s.name] = outcome{missing: true}
				continue
			}
			m, err := runRound(ctx, o, r, s, round)
			switch {
			case ctx.Err() != nil:
				return nil, failures
			case err != nil:
				progress.Printf("%s: FAILED: %v", label, err)
				failures = errors.Join(failures, fmt.Errorf("%s failed", label))
				result.failed = true
			default:
				progress.Printf("%s: %v", label, m)
				result.rounds = append(result.rounds, m.figures)
			}
			results[s.name] = result
		}
	}
	return results, failures
}
