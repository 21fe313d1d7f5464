package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"example.com/strand/internal/message"
)

// u64 is the encoding of a number below 256.
func u64(n byte) string { return string(append(make([]byte, 7), n)) }

const twoRecords = "\x01\x00\x01\x00"

var (
	batchBody = u64(1) + u64(2) + u64(3) + twoRecords
	runData   = u64(1) + u64(2) + u64(3) + "\x00\x00\x00\x02\x00\x05" + twoRecords
	spansBody = u64(1) + "\x00\x00\x00\x02" + u64(7) + "\x00\x00\x00\x01"
	receipt   = "OK" + u64(1) + u64(9) + u64(2) + "\x00\x00\x00\x03"
)

func TestFormats(t *testing.T) {
	records := []byte(twoRecords)
	for want, got := range map[string][]byte{
		"\x00\x00\x00\x1c" + batchBody: append(
			AppendBatchHeader(nil, 1, &message.Batch{Producer: 2, Sequence: 3, Records: records}), records...),
		"\x00\x00\x00\x26\x00\x00\x00\x03" + runData: append(
			AppendRunHeader(nil, &message.Run{ID: 1, Position: 2, Time: 3, Count: 2, Attempts: 5, Records: records}), records...),
		"FIN_BATCH\n\x00\x00\x00\x18" + spansBody: AppendFinBatch(nil, []message.Span{{First: 1, Count: 2}, {First: 7, Count: 1}}),
		receipt: AppendReceipt(nil, message.Receipt{ID: 1, Position: 2, Size: 3}, 9),
	} {
		if string(got) != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

// cutSize removes the size that precedes a command's body.
func cutSize(t *rapid.T, data []byte) []byte {
	if size := binary.BigEndian.Uint32(data); int(size) != len(data)-4 {
		t.Fatalf("size %d for %d bytes", size, len(data)-4)
	}
	return data[4:]
}

var anyRecords = rapid.SliceOfN(rapid.Byte(), 2, 100)

func TestBatchRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		route, want := rapid.Make[RouteID]().Draw(t, "route"), rapid.Make[message.Batch]().Draw(t, "batch")
		want.Count, want.Width, want.Records = 0, route.Partitions(), anyRecords.Draw(t, "records")
		gotRoute, got, err := ParseBatch(cutSize(t, append(AppendBatchHeader(nil, route, &want), want.Records...)))
		if err != nil || gotRoute != route || !cmp.Equal(got, want) {
			t.Fatalf("%d, %+v, %v", gotRoute, got, err)
		}
	})
}

func TestRunRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[message.Run]().Draw(t, "run")
		want.Records = anyRecords.Draw(t, "records")
		want.Count = rapid.IntRange(1, len(want.Records)/2).Draw(t, "count")
		frame := append(AppendRunHeader(nil, &want), want.Records...)
		typ, data, err := ReadFrame(bufio.NewReader(bytes.NewReader(frame)), MaxBodyBytes)
		if err != nil || typ != FrameRun {
			t.Fatalf("frame type %d, %v", typ, err)
		}
		if got, err := ParseRun(data); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%+v, %v", got, err)
		}
	})
}

func TestSpansRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []message.Span
		ids := rapid.SliceOfN(rapid.Uint64Range(1, 6), 1, 50).Draw(t, "ids")
		for _, id := range ids {
			want = message.AppendID(want, message.ID(id))
		}
		body := cutSize(t, bytes.TrimPrefix(AppendFinBatch(nil, want), []byte("FIN_BATCH\n")))
		if got, err := ParseSpans(nil, body, len(ids)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%v, %v", got, err)
		}
		if _, err := ParseSpans(nil, body, len(ids)-1); !errors.Is(err, ErrMalformed) {
			t.Fatalf("one id over the limit: %v", err)
		}
	})
}

func TestReceiptRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, trace := rapid.Make[message.Receipt]().Draw(t, "receipt"), rapid.Make[message.TraceID]().Draw(t, "trace")
		if got, err := ParseReceipt(AppendReceipt(nil, want, trace)); err != nil || got != want {
			t.Fatalf("%+v, %v", got, err)
		}
	})
}

func TestMalformed(t *testing.T) {
	batch := func(s string) error { _, _, err := ParseBatch([]byte(s)); return err }
	run := func(s string) error { _, err := ParseRun([]byte(s)); return err }
	runOf := func(count string) error { return run(runData[:24] + count + runData[28:]) }
	spans := func(s string) error { _, err := ParseSpans(nil, []byte(s), math.MaxInt32); return err }
	answer := func(s string) error { _, err := ParseReceipt([]byte(s)); return err }
	for name, err := range map[string]error{
		"empty batch":           batch(""),
		"batch of no records":   batch(batchBody[:BatchHeaderBytes]),
		"short run":             run(runData[:RunHeaderBytes-1]),
		"run of no records":     runOf("\x00\x00\x00\x00"),
		"run counts too many":   runOf("\x00\x00\x00\x03"),
		"run counts 2^32-1":     runOf("\xff\xff\xff\xff"),
		"part of a span":        spans(spansBody[:SpanBytes+1]),
		"spans that wrap a u32": spans(strings.Repeat(u64(1)+"\x80\x00\x00\x00", 2)),
		"bare OK":               answer(OK),
		"long receipt":          answer(receipt + "x"),
		"receipt without OK":    answer("NO" + receipt[2:]),
	} {
		if !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Whatever a parser accepts must encode to the bytes that it was given.
func FuzzParsers(f *testing.F) {
	for _, seed := range []string{batchBody, runData, spansBody, receipt} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		check := func(what string, encoded []byte, prefix int) {
			if !bytes.Equal(encoded[prefix:], data) {
				t.Fatalf("as %s it encodes to %q", what, encoded)
			}
		}
		if route, b, err := ParseBatch(data); err == nil {
			check("a batch", append(AppendBatchHeader(nil, route, &b), b.Records...), 4)
		}
		if r, err := ParseRun(data); err == nil {
			check("a run", append(AppendRunHeader(nil, &r), r.Records...), 8)
		}
		if spans, err := ParseSpans(nil, data, 1000); err == nil {
			check("spans", AppendFinBatch(nil, spans), len("FIN_BATCH\n")+4)
		}
		if r, err := ParseReceipt(data); err == nil {
			check("a receipt", AppendReceipt(nil, r, message.TraceID(binary.BigEndian.Uint64(data[10:]))), 0)
		}
	})
}

func TestWithdrawn(t *testing.T) {
	frame := AppendWithdrawn(nil, 258)
	if want := "\x00\x00\x00\x08\x00\x00\x00\x05\x00\x00\x01\x02"; string(frame) != want {
		t.Fatalf("got %q, want %q", frame, want)
	}
	if p, err := ParseWithdrawn(frame[8:]); p != 258 || err != nil {
		t.Fatalf("got partition %d, error %v", p, err)
	}
	for _, bad := range []string{"", "\x00\x00\x00", "\x00\x00\x00\x00\x00", "\xff\xff\xff\xff"} {
		if _, err := ParseWithdrawn([]byte(bad)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q: got error %v", bad, err)
		}
	}
}
