package certs

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

const maxFileBytes = 4 << 20

type file struct{ flag, path string }

func (f file) String() string { return f.flag + " " + f.path }

// read returns the file's PEM text. Go's parsers skip a block that is cut
// short, which would serve a chain without its last certificate.
func (f file) read() ([]byte, error) {
	in, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	text, err := io.ReadAll(io.LimitReader(in, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over %d MiB", maxFileBytes>>20)
	}
	text = bytes.ReplaceAll(text, []byte("\ufeff"), nil) // joined files have a BOM each
	blocks := 0
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "" {
			return nil, errors.New("the key has a passphrase; remove it with: openssl pkey -in FILE -out NEW")
		}
	}
	switch begun := bytes.Count(text, []byte("-----BEGIN")); {
	case begun == 0:
		return nil, errors.New("it is not in PEM form: it has no -----BEGIN line")
	case begun != blocks:
		return nil, errors.New("a PEM block in it is cut short or damaged")
	}
	return text, nil
}

// renewable is a value that is made from files. They are compared by content,
// as times and inodes miss some of the ways to replace one.
type renewable[T any] struct {
	files []file
	parse func(contents [][]byte) (T, error)

	value    T
	contents [][]byte // that value came from
	trouble  string   // as last reported
}

// refresh replaces the value if the files have changed and are sound. It returns the same error only once.
func (r *renewable[T]) refresh() (changed bool, err error) {
	switch changed, err = r.load(); {
	case err == nil:
		r.trouble = ""
	case err.Error() == r.trouble:
		err = nil
	default:
		r.trouble = err.Error()
	}
	return changed, err
}

func (r *renewable[T]) load() (changed bool, err error) {
	contents, names := make([][]byte, len(r.files)), make([]string, len(r.files))
	for i, f := range r.files {
		names[i] = f.String()
		if contents[i], err = f.read(); err != nil {
			return false, fmt.Errorf("%s: %w", f, err)
		}
	}
	if slices.EqualFunc(contents, r.contents, bytes.Equal) {
		return false, nil
	}
	value, err := r.parse(contents)
	if err != nil {
		return false, fmt.Errorf("%s: %w", strings.Join(names, " with "), err)
	}
	r.value, r.contents = value, contents
	return true, nil
}
