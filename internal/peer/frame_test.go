package peer

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

func decodeFrame(data []byte) (Kind, []byte, error) {
	return readFrame(bufio.NewReader(bytes.NewReader(data)))
}

func TestFramesSurviveAnyMixOfParts(t *testing.T) {
	noise := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	part := rapid.Custom(func(t *rapid.T) []byte {
		size := rapid.SampledFrom([]int{0, 1, 100, borrowBytes - 1, borrowBytes, 2 * readBufferBytes}).Draw(t, "size")
		return noise[rapid.IntRange(0, 999).Draw(t, "at"):][:size]
	})
	writes := rapid.SliceOfN(rapid.SliceOfN(rapid.SliceOfN(part, 0, 4), 1, 6), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		var (
			e    encoder
			q    queue
			out  bytes.Buffer
			want [][]byte
		)
		for _, frames := range writes.Draw(t, "writes") {
			for _, parts := range frames {
				payload := bytes.Join(parts, nil)
				q.add(FirstKind+Kind(len(want)), len(payload), parts...)
				want = append(want, payload)
			}
			must(t, e.write(&out, &q))
			q.reset()
		}
		in := bufio.NewReaderSize(&out, readBufferBytes)
		for i := range want {
			kind, payload, err := readFrame(in)
			if err != nil || kind != FirstKind+Kind(i) || !bytes.Equal(payload, want[i]) {
				t.Fatalf("frame %d: kind %d, %d bytes, %v", i, kind, len(payload), err)
			}
		}
		if _, _, err := readFrame(in); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last frame: %v", err)
		}
	})
}

func TestEveryFlippedBitAndCutIsNoticed(t *testing.T) {
	frame := encodeFrame(FirstKind, []byte("a payment"))
	for bit := range 8 * len(frame) {
		bad := bytes.Clone(frame)
		bad[bit/8] ^= 1 << (bit % 8)
		if _, _, err := decodeFrame(bad); !errors.Is(err, errGarbled) {
			t.Errorf("bit %d: %v", bit, err)
		}
		if _, _, err := decodeFrame(frame[:bit/8]); !errors.Is(err, errGone) {
			t.Errorf("cut at %d: %v", bit/8, err)
		}
	}
}

func TestOversizeFrameIsRefusedFromItsHeader(t *testing.T) {
	for kind, limit := range map[Kind]int{FirstKind: MaxFrameBytes, kindFarewell: maxTextBytes} {
		_, _, err := decodeFrame(appendHeader(nil, kind, limit+1, 0))
		wantError(t, err, "over the limit")
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(encodeFrame(kindHeartbeat, nil))
	f.Add(append(encodeFrame(FirstKind, []byte("payload")), "rest"...))
	f.Add(make([]byte, headerBytes))
	f.Fuzz(func(t *testing.T, data []byte) {
		kind, payload, err := decodeFrame(data)
		if err == nil && !bytes.HasPrefix(data, encodeFrame(kind, payload)) {
			t.Fatalf("accepted kind %d, %q, which is encoded otherwise", kind, payload)
		}
		if err != nil && errors.Is(err, errGarbled) == errors.Is(err, errGone) {
			t.Fatalf("error of no one class: %v", err)
		}
	})
}
