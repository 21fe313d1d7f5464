package catalog

import (
	"strings"
	"testing"
)

// These bytes are in users' logs and snapshots, so they must stay readable.
var storedCommands = []struct {
	cmd  Command
	text string
}{
	{
		StartNode{Node{1, "h", "b", 2, 3, "v"}},
		`"start_node","body":{"node":{"id":1,"hostname":"h","broadcast_address":"b","tcp_port":2,"http_port":3,"version":"v"}}`,
	},
	{
		CreateTopic{"t", 1, 1, true, true, true, true, 5},
		`"create_topic","body":{"name":"t","partitions":1,"replicas":1,"ordered":true,"extended":true,"fsync":true,"no_auto_channels":true,"retention_ns":5}`,
	},
	{NewEpoch{"t", 0}, `"new_epoch","body":{"topic":"t","partition":0}`},
	{PauseTopic{"t", true}, `"pause_topic","body":{"topic":"t","paused":true}`},
	{CreateChannel{"t", "c", true}, `"create_channel","body":{"topic":"t","channel":"c","ordered":true}`},
	{PauseChannel{"t", "c", true}, `"pause_channel","body":{"topic":"t","channel":"c","paused":true}`},
	{SetOrder{"t", "c", OrderPartition}, `"set_order","body":{"topic":"t","channel":"c","order":"partition"}`},
	{DeleteChannel{"t", "c", 1}, `"delete_channel","body":{"topic":"t","channel":"c","id":1}`},
	{DeleteTopic{"t", 1}, `"delete_topic","body":{"topic":"t","id":1}`},
	{ClearTombstone{1, 1}, `"clear_tombstone","body":{"node":1,"id":1}`},
}

const storedSnapshot = `{"version":1,"kind":"snapshot","body":{"last_topic":2,"last_channel":1,` +
	`"nodes":[{"id":1,"hostname":"","broadcast_address":"","tcp_port":0,"http_port":0,"version":""}],` +
	`"topics":[{"id":1,"name":"t","ordered":false,"extended":false,"fsync":false,"paused":false,"no_auto_channels":false,` +
	`"retention_ns":0,"replicas":3,"partitions":[{"leader":1,"epoch":1,"replicas":[1],"in_sync":[1]}],` +
	`"channels":[{"id":1,"name":"c","order":"none","paused":false,"from_start":true}]}],"tombstones":{"1":[2]}}}`

func stored(text string) string { return `{"version":1,"kind":` + text + `}` }

func dump(t interface{ Fatal(...any) }, s *State) string {
	data, err := s.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestCommandFormat(t *testing.T) {
	equal(t, len(storedCommands), len(decoders))
	for _, tc := range storedCommands {
		if data, err := Encode(tc.cmd); err != nil || string(data) != stored(tc.text) {
			t.Errorf("%#v encodes as %s, %v", tc.cmd, data, err)
		}
		if cmd, err := Decode([]byte(stored(tc.text))); err != nil || cmd != tc.cmd {
			t.Errorf("%s decodes as %#v, %v", tc.text, cmd, err)
		}
	}
}

func TestDecodeRefusals(t *testing.T) {
	for text, want := range map[string]string{
		``:   "JSON",
		`{}`: "version is 0",
		`{"version":2,"kind":"pause_topic","body":{}}`: "version is 2",
		stored(`"grow_topic","body":{}`):               "grow_topic",
		stored(`"pause_topic"`):                        "not a JSON object",
		stored(`"pause_topic","body":null`):            "not a JSON object",
		stored(`"pause_topic","body":{"until":1}`):     "until",
		stored(`"set_order","body":{"order":"lifo"}`):  "lifo",
	} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestSnapshotFormat(t *testing.T) {
	s := apply(t, withTopic(t), CreateChannel{Topic: "t", Channel: "c"},
		CreateTopic{Name: "u", Partitions: 1}, DeleteTopic{Topic: "u"})
	equal(t, dump(t, s), storedSnapshot)

	for _, bad := range []string{
		storedSnapshot[:len(storedSnapshot)/2],
		strings.Replace(storedSnapshot, `"version":1`, `"version":2`, 1),
		strings.Replace(storedSnapshot, `"fsync"`, `"sync"`, 1),
		stored(`"snapshot","body":{"topics":[null]}`),
		stored(`"pause_topic","body":{}`),
	} {
		if s.Restore([]byte(bad)) == nil {
			t.Errorf("restored %s", bad)
		}
		equal(t, dump(t, s), storedSnapshot)
	}
}

func FuzzDecode(f *testing.F) {
	for _, tc := range storedCommands {
		f.Add([]byte(stored(tc.text)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cmd, err := Decode(data)
		if err != nil {
			return
		}
		if data, err = Encode(cmd); err != nil {
			t.Fatal(err)
		}
		if again, err := Decode(data); err != nil || again != cmd {
			t.Fatalf("%#v came back as %#v, %v", cmd, again, err)
		}
		s := withTopic(t)
		if before := dump(t, s); s.Apply(cmd) != nil {
			equal(t, dump(t, s), before)
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add([]byte(storedSnapshot))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, again := New(), New()
		if s.Restore(data) != nil {
			return
		}
		if err := again.Restore([]byte(dump(t, s))); err != nil {
			t.Fatal(err)
		}
		equal(t, dump(t, again), dump(t, s))
	})
}
