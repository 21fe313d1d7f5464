package quota

import (
	"io"
	"slices"
)

// Append appends to dst the next n bytes of r, or those that come before an
// error. It spends memory as they arrive, in a few steps so that little is copied.
func Append(dst []byte, r io.Reader, n int) ([]byte, error) {
	const firstBytes, factor = 256 << 10, 8
	for got := 0; got < n; {
		upTo := n
		for upTo > firstBytes && upTo/factor > got {
			upTo /= factor
		}
		dst = slices.Grow(dst, upTo-got)
		read, err := io.ReadFull(r, dst[len(dst):len(dst)+upTo-got])
		if dst, got = dst[:len(dst)+read], upTo; err != nil {
			return dst, err
		}
	}
	return dst, nil
}
