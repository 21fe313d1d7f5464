package cli

import "testing"

func FuzzSize(f *testing.F) {
	for _, seed := range []string{"0", "1024", "3GiB", "-1", "KiB", "1KiBMiB", "9007199254740992KiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := parseSize[int64](text)
		if again, errAgain := parseSize[int64](formatSize(n)); n < 0 || again != n || errAgain != nil {
			t.Errorf("%q is %d (%v), which reads back as %d (%v)", text, n, err, again, errAgain)
		}
	})
}
