//go:build !linux

package launch

func usage(int) (Usage, error) { return Usage{}, nil }

// InMemory reports whether dir is known to be on a file system where fsync costs nothing.
func InMemory(string) bool { return false }
