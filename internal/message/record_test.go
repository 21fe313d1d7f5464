package message

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func same(a, b Record) bool {
	return bytes.Equal(a.Key, b.Key) && a.TraceID == b.TraceID && a.Terms == b.Terms &&
		bytes.Equal(a.Headers, b.Headers) && bytes.Equal(a.Body, b.Body)
}

// Sizes gather where a varint gains a byte.
var anyField = rapid.Custom(func(t *rapid.T) []byte {
	size := rapid.OneOf(rapid.IntRange(0, 3), rapid.IntRange(110, 130), rapid.IntRange(16370, 16390)).Draw(t, "size")
	return bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size)
})

var anyRecord = rapid.Custom(func(t *rapid.T) Record {
	return Record{
		Key:     anyField.Draw(t, "key"),
		TraceID: TraceID(rapid.Uint64().Draw(t, "trace")),
		Headers: anyField.Draw(t, "headers"),
		Body:    anyField.Draw(t, "body"),
		Terms:   rapid.OneOf(rapid.Just(Terms{}), anyTerms).Draw(t, "terms"),
	}
})

var anyTerms = rapid.Custom(func(t *rapid.T) Terms {
	span := rapid.Int64Range(0, int64(MaxTTL))
	return Terms{time.Duration(span.Draw(t, "delay")), time.Duration(span.Draw(t, "ttl")), rapid.Uint64().Draw(t, "channel")}
})

// These bytes are on users' disks, so they must stay readable.
var storedRecords = map[string]Record{
	"\x01\x00":                       {},
	"\x08\x09\x80\x01\x02\x03\x01kb": {Key: []byte("k"), Body: []byte("b"), Terms: Terms{Delay: 128, TTL: 2, Channel: 3}},
	"\x03\x00hi":                     {Body: []byte("hi")},
	"\x04\x01\x01kb":                 {Key: []byte("k"), Body: []byte("b")},
	"\x0f\x07\x01k\x00\x00\x00\x00\x00\x00\x01\x02\x02{}b": {Key: []byte("k"), TraceID: 0x102, Headers: []byte("{}"), Body: []byte("b")},
}

func TestRecordFormat(t *testing.T) {
	for text, want := range storedRecords {
		if got := want.AppendTo(nil); string(got) != text {
			t.Errorf("%+v encodes as %q, want %q", want, got, text)
		}
		var got Record
		if n, err := got.Decode([]byte(text)); err != nil || n != len(text) || !same(got, want) {
			t.Errorf("%q decodes as %+v, %d, %v", text, got, n, err)
		}
	}
}

func TestSizeAtVarintBoundaries(t *testing.T) {
	body := make([]byte, 1<<21)
	for _, edge := range []int{1 << 7, 1 << 14, 1 << 21} {
		for size := edge - 3; size <= edge; size++ {
			if r := (Record{Body: body[:size]}); r.Size() != len(r.AppendTo(nil)) {
				t.Errorf("Size is %d for a body of %d", r.Size(), size)
			}
		}
	}
}

func TestBatchRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := rapid.SliceOfN(anyRecord, 1, 6).Draw(t, "records")
		var b Batch
		for _, r := range records {
			b.Add(&r)
		}
		var got Record // reused, so that a field left over from the last would show
		rest := b.Records
		for i, want := range records {
			cut := rapid.IntRange(0, want.Size()-1).Draw(t, "cut")
			if _, err := got.Decode(rest[:cut]); !errors.Is(err, ErrMalformed) {
				t.Fatalf("record %d cut to %d bytes: %v", i, cut, err)
			}
			n, err := got.Decode(rest)
			if err != nil || n != want.Size() || !same(got, want) {
				t.Fatalf("record %d of %d bytes decodes as %d bytes, %v", i, want.Size(), n, err)
			}
			rest = rest[n:]
		}
		if want := slices.ContainsFunc(records, func(r Record) bool { return r.Terms != Terms{} }); HasTerms(b.Records) != want {
			t.Fatalf("HasTerms is not %v", want)
		}
		if len(rest) != 0 || b.Count != len(records) {
			t.Fatalf("%d bytes left of %d records", len(rest), b.Count)
		}
	})
}

var malformedRecords = map[string]string{
	"nothing":              "",
	"no flags":             "\x00",
	"unknown flag":         "\x01\x10",
	"size past the end":    "\x03\x00a",
	"size unfinished":      "\x80",
	"size near 2^64":       "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00",
	"size over 2^64":       "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02\x00",
	"terms into the next":  "\x03\x08\x01\x01\x01\x00",
	"delay too long":       "\x0c\x08\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x00\x00",
	"TTL negative":         "\x0d\x08\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00",
	"key missing":          "\x01\x01",
	"key into the next":    "\x03\x01\x02k\x01\x00",
	"trace id short":       "\x08\x021234567\x01\x00",
	"headers into the end": "\x03\x04\x02{",
}

func TestDecodeMalformed(t *testing.T) {
	for name, text := range malformedRecords {
		if n, err := new(Record).Decode([]byte(text)); n != 0 || !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %d, %v", name, n, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for text := range storedRecords {
		f.Add([]byte(text + text))
	}
	for _, text := range malformedRecords {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var r, again Record
		n, err := r.Decode(data)
		if err != nil {
			return
		}
		if n < r.Size() || n > len(data) {
			t.Fatalf("read %d of %d bytes, for a record of %d", n, len(data), r.Size())
		}
		if _, err := again.Decode(r.AppendTo(nil)); err != nil || !same(r, again) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
		before := slices.Clone(data)
		for _, field := range [][]byte{r.Key, r.Headers, r.Body} {
			_ = append(field, '!')
		}
		if !bytes.Equal(data, before) {
			t.Fatal("appending to a field changed its neighbour")
		}
	})
}
