package nsq

import (
	"encoding/json"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"example.com/strand/internal/message"
)

func TestLabelAgreesWithTheBrokersReading(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "7", "eu", `<"\>`, strings.Repeat("x", message.MaxHeadersBytes)}))
	name := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"a", "b", "##x", HeaderKey, HeaderTraceID, HeaderDispatchTag, HeaderDelay}))
	rapid.Check(t, func(t *rapid.T) {
		e := MsgExt{
			TraceID: rapid.Uint64Range(0, 2).Draw(t, "trace"), DispatchTag: text.Draw(t, "tag"),
			Custom: rapid.MapOfN(name, text, 0, 10).Draw(t, "custom"),
		}
		fields := maps.Collect(maps.All(e.Custom))
		if e.TraceID != 0 {
			fields[HeaderTraceID] = strconv.FormatUint(e.TraceID, 10)
		}
		if e.DispatchTag != "" {
			fields[HeaderDispatchTag] = e.DispatchTag
		}
		headers, _ := json.Marshal(fields)
		got, want := message.Record{TraceID: 9}, message.Record{TraceID: 9}
		if gotErr, wantErr := e.label(&got), want.SetHeaders(headers); (gotErr == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, %v; want %+v, %v", got, gotErr, want, wantErr)
		}
	})
}

func TestLabelAllocatesOnlyTheHeaders(t *testing.T) {
	for want, e := range []MsgExt{{Delay: time.Second}, {DispatchTag: "canary", Custom: map[string]string{"region": "eu", "tier": "gold"}}} {
		var r message.Record
		if got := testing.AllocsPerRun(100, func() { _ = e.label(&r) }); got != float64(want) {
			t.Errorf("%+v took %v allocations, want %d", e, got, want)
		}
	}
}
