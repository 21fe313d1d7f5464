package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const okFrame = "\x00\x00\x00\x06\x00\x00\x00\x00OK"

func TestFrameFormat(t *testing.T) {
	if got := AppendFrame(nil, FrameResponse, []byte(OK)); string(got) != okFrame {
		t.Fatalf("%q", got)
	}
}

func TestFramesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frames := rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "frames")
		var stream []byte
		for i, data := range frames {
			stream = AppendFrame(stream, FrameType(i%4), data)
		}
		r := bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(stream)), 16)
		for i, want := range frames {
			if typ, data, err := ReadFrame(r, len(want)); err != nil || typ != FrameType(i%4) || !bytes.Equal(data, want) {
				t.Fatalf("frame %d: %d, %q, %v", i, typ, data, err)
			}
		}
		if _, _, err := ReadFrame(r, 0); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}

func TestReadFrameRefusals(t *testing.T) {
	for name, text := range map[string]string{
		"over the limit":      okFrame,
		"too small for type":  "\x00\x00\x00\x03\x00\x00\x00\x00",
		"largest size":        "\xff\xff\xff\xff\x00\x00\x00\x00",
		"some other protocol": "HTTP/1.1 400 Bad Request\r\n",
	} {
		if _, data, err := ReadFrame(bufio.NewReader(strings.NewReader(text)), 1); data != nil || !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %d bytes, %v", name, len(data), err)
		}
	}
	for cut := range len(okFrame) {
		if _, _, err := ReadFrame(bufio.NewReader(strings.NewReader(okFrame[:cut])), 2); err == nil {
			t.Errorf("read a frame cut to %d bytes", cut)
		}
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add([]byte(okFrame + okFrame[:9]))
	f.Fuzz(func(t *testing.T, stream []byte) {
		const limit = 64
		var read []byte
		for r := bufio.NewReader(bytes.NewReader(stream)); ; {
			typ, data, err := ReadFrame(r, limit)
			if len(data) > limit || !bytes.HasPrefix(stream, read) {
				t.Fatalf("read %q, then %d bytes", read, len(data))
			}
			if err != nil {
				return
			}
			read = AppendFrame(read, typ, data)
		}
	})
}

func TestErrors(t *testing.T) {
	if got := Errorf(BadTopic, "name %q", "a b").Error(); got != `E_BAD_TOPIC name "a b"` {
		t.Error(got)
	}
	for text, want := range map[string]Error{
		`E_BAD_TOPIC name "a b"`: {BadTopic, `name "a b"`},
		"E_INVALID":              {Invalid, ""},
		"":                       {},
	} {
		if got := ParseError([]byte(text)); *got != want {
			t.Errorf("%q: %#v", text, got)
		}
	}
}

func TestIdentifySeesNullFields(t *testing.T) {
	var id Identify
	if err := json.Unmarshal([]byte(`{"desired_tag":null}`), &id); err != nil || id.DesiredTag == nil || id.ExtFilter != nil {
		t.Fatalf("%+v, %v", id, err)
	}
}
