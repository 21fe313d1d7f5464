package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func i32(n int) string { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }

func multiBody(payloads ...[]byte) []byte {
	body := []byte(i32(len(payloads)))
	for _, p := range payloads {
		body = append(append(body, i32(len(p))...), p...)
	}
	return body
}

// trickle has the smallest buffer, so that payloads fall on both sides of its size.
func trickle(text string) *bufio.Reader {
	return bufio.NewReaderSize(iotest.OneByteReader(strings.NewReader(text)), 16)
}

func TestReadSizeIsSigned(t *testing.T) {
	for _, want := range []int{0, 1, -1, math.MaxInt32, math.MinInt32} {
		if got, err := ReadSize(trickle(i32(want))); got != want || err != nil {
			t.Errorf("got %d, %v; want %d", got, err, want)
		}
	}
}

func TestMultiBodyRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 1, 40), 1, 10).Draw(t, "payloads")
		body := multiBody(want...)
		r := trickle(string(body) + "next")
		var got [][]byte
		err := ReadMultiBody(r, len(body), 40, func(p []byte) { got = append(got, bytes.Clone(p)) })
		if rest, _ := io.ReadAll(r); err != nil || !slices.EqualFunc(got, want, bytes.Equal) || string(rest) != "next" {
			t.Fatalf("got %q, %v, leaving %q", got, err, rest)
		}

		cut := rapid.IntRange(0, len(body)-1).Draw(t, "cut")
		err = ReadMultiBody(trickle(string(body[:cut])), len(body), 40, func(p []byte) {
			if !bytes.Equal(p, want[0]) {
				t.Fatalf("was lent %q, want %q", p, want[0])
			}
			want = want[1:]
		})
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut to %d bytes: %v", cut, err)
		}
	})
}

// Each body ends at the size that is refused, so reading on would give another error.
func TestMultiBodyRefusals(t *testing.T) {
	const maxBody, maxPayload = 24, 10
	for name, tc := range map[string]struct {
		body string
		want error
	}{
		"no messages":       {i32(0), ErrMalformed},
		"negative count":    {i32(-1), ErrMalformed},
		"count cannot fit":  {i32(5), ErrMalformed},
		"empty payload":     {i32(1) + i32(0), ErrPayloadSize},
		"negative payload":  {i32(1) + i32(-1), ErrPayloadSize},
		"oversized payload": {i32(1) + i32(11), ErrPayloadSize},
		"one byte too many": {i32(2) + i32(10) + "0123456789" + i32(3), ErrMalformed},
	} {
		if err := ReadMultiBody(trickle(tc.body), maxBody, maxPayload, func([]byte) {}); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func FuzzReadMultiBody(f *testing.F) {
	f.Add(multiBody([]byte("a"), []byte("bc")))
	f.Add([]byte(i32(1) + i32(math.MaxInt32) + "x"))
	f.Fuzz(func(t *testing.T, body []byte) {
		var payloads [][]byte
		err := ReadMultiBody(trickle(string(body)), len(body), len(body), func(p []byte) { payloads = append(payloads, bytes.Clone(p)) })
		if err == nil && !bytes.HasPrefix(body, multiBody(payloads...)) {
			t.Fatalf("%q gave %q", body, payloads)
		}
	})
}
