package main

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// program is a broker's executable.
type program struct{ flag, file, about string }

var (
	strandProgram = program{"strand", "nsqd", "Strand's nsqd, which needs nsqlookupd beside it for a cluster"}
	nsqdProgram   = program{"nsqd", "nsqd", "nsqio's nsqd"}
	natsProgram   = program{"nats-server", "nats-server", "the NATS server"}
	rabbitProgram = program{"rabbitmq-server", "rabbitmq-server", "RabbitMQ, which needs erl and epmd on PATH"}

	programs = []program{strandProgram, nsqdProgram, natsProgram, rabbitProgram}
)

// locate returns the absolute path of the program that the user gave, or else
// of the first in dirs, or "" if there is none.
func (p program) locate(given string, dirs []string) (string, error) {
	if given != "" {
		path, err := exec.LookPath(given)
		if err != nil {
			return "", fmt.Errorf("--%s: %w", p.flag, err)
		}
		if !p.matches(path) {
			return "", fmt.Errorf("--%s: %s is not %s", p.flag, path, p.about)
		}
		return filepath.Abs(path)
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, p.file)); err == nil && filepath.IsAbs(path) && p.matches(path) {
			return path, nil
		}
	}
	return "", nil
}

// matches tells Strand from its namesake without running either.
func (p program) matches(path string) bool {
	info, err := buildinfo.ReadFile(path)
	isStrand := err == nil && info.Main.Path == "example.com/strand"
	return isStrand == (p == strandProgram)
}

// searchDirs starts with this program's own folder, where the build also puts Strand.
func searchDirs() ([]string, error) {
	self, err := os.Executable()
	return append([]string{filepath.Dir(self)}, filepath.SplitList(os.Getenv("PATH"))...), err
}
