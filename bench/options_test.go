package main

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadOptions(t *testing.T) {
	for args, want := range map[string]string{
		"--rows stream,steam":           `"steam" is not one of stream,`,
		"--systems kafka":               `"kafka" is not one of strand,`,
		"--rows backlog --systems nsqd": "none of --systems",
		"--rounds 0":                    "--rounds",
		"--trials 0":                    "--trials",
		"--duration 0s":                 "--duration",
		"--nats-server ./absent":        "--nats-server",
		"stream":                        "unexpected argument",
	} {
		flags := flag.NewFlagSet("bench", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		if _, err := parseOptions(flags, strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", args, err, want)
		}
	}
}

func TestStrandIsNotTakenForItsNamesake(t *testing.T) {
	self, err := os.Executable() // built from Strand's module, as its nsqd is
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := filepath.Join(t.TempDir(), "nsqd"), filepath.Join(t.TempDir(), "nsqd")
	if err := os.Symlink(self, ours); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(theirs, []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		program     program
		other, want string
	}{{nsqdProgram, ours, theirs}, {strandProgram, theirs, ours}} {
		dirs := []string{filepath.Dir(c.other), filepath.Dir(c.want)}
		if got, err := c.program.locate("", dirs); got != c.want || err != nil {
			t.Errorf("%s: found %q, %v; want %q", c.program.about, got, err, c.want)
		}
		if got, err := c.program.locate("", dirs[:1]); got != "" || err != nil {
			t.Errorf("%s: found %q, %v; want nothing", c.program.about, got, err)
		}
		if _, err := c.program.locate(c.other, nil); err == nil {
			t.Errorf("--%s accepted the other nsqd", c.program.flag)
		}
	}
}
