package trace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	linesSuffix = ".jsonl"
	indexSuffix = ".idx"

	// linesHead begins the first line of every log file.
	linesHead = `{"format":"strand-trace","version":1,`

	// maxFiles keeps searches quick on a node that restarts often, as each start begins a file.
	maxFiles = 1024
)

// fileNumber names a log file and its index. Later files have greater numbers.
type fileNumber uint64

func (n fileNumber) name(suffix string) string { return fmt.Sprintf("%010d%s", n, suffix) }

func (n fileNumber) path(dir, suffix string) string { return filepath.Join(dir, n.name(suffix)) }

// listFiles returns the numbers in use in dir, oldest first. Other files are left alone.
func listFiles(dir string) ([]fileNumber, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unlessMissing(err)
	}
	var numbers []fileNumber
	for _, entry := range entries {
		digits, _, _ := strings.Cut(entry.Name(), ".")
		parsed, err := strconv.ParseUint(digits, 10, 63)
		if n := fileNumber(parsed); err == nil && (entry.Name() == n.name(linesSuffix) || entry.Name() == n.name(indexSuffix)) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

// prune deletes the oldest files until the rest take at most keepBytes, and returns the next number.
func prune(dir string, keepBytes int64) (fileNumber, error) {
	numbers, err := listFiles(dir)
	if err != nil || len(numbers) == 0 {
		return 1, err
	}
	for i, n := range slices.Backward(numbers) {
		for _, suffix := range [...]string{linesSuffix, indexSuffix} {
			if info, err := os.Stat(n.path(dir, suffix)); err == nil {
				keepBytes -= info.Size()
			}
		}
		if keepBytes < 0 || len(numbers)-i >= maxFiles {
			if err := removeFile(dir, n); err != nil {
				return 0, err
			}
		}
	}
	return numbers[len(numbers)-1] + 1, nil
}

func removeFile(dir string, n fileNumber) error {
	return errors.Join(unlessMissing(os.Remove(n.path(dir, linesSuffix))), unlessMissing(os.Remove(n.path(dir, indexSuffix))))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
