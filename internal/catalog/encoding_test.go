package catalog

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

// These bytes are in users' logs and snapshots, so they must stay readable.
var storedCommands = []struct {
	cmd  Command
	text string
}{
	{Batch{commands{Found{1}}}, `"batch","body":{"commands":[{"version":1,"kind":"found","body":{"cluster":1}}]}`},
	{Found{1}, `"found","body":{"cluster":1}`},
	{BeginTerm{1, 2}, `"begin_term","body":{"cluster":1,"term":2}`},
	{
		StartNode{Node{1, 2, "h", "b", 3, 4, "v", "z", true, true, true, true}},
		`"start_node","body":{"node":{"id":1,"life":2,"hostname":"h","broadcast_address":"b","tcp_port":3,"http_port":4,"version":"v","zone":"z","down":true,"stopping":true,"draining":true,"removing":true}}`,
	},
	{SetDown{1, 2, true}, `"set_down","body":{"node":1,"life":2,"down":true}`},
	{StopNode{1, 2}, `"stop_node","body":{"node":1,"life":2}`},
	{DrainNode{1, true}, `"drain_node","body":{"node":1,"draining":true}`},
	{RemoveNode{1}, `"remove_node","body":{"node":1}`},
	{ForgetNode{1}, `"forget_node","body":{"node":1}`},
	{ClearTombstone{1, Tombstone{2, 3}}, `"clear_tombstone","body":{"node":1,"tombstone":{"topic":2,"partition":3}}`},
	{Resign{ref, 2, 3}, `"resign","body":{"topic":"t","id":1,"partition":0,"epoch":2,"heir":3}`},
	{
		CastVote{ref, 2, 3, Vote{1, 4, 5, 6, true, true}},
		`"cast_vote","body":{"topic":"t","id":1,"partition":0,"epoch":2,"life":3,"vote":{"node":1,"last_epoch":4,"last":5,"committed":6,"proven":true,"damaged":true}}`,
	},
	{CloseBallot{ref, 3, AwaitNone}, `"close_ballot","body":{"topic":"t","id":1,"partition":0,"epoch":3,"patience":2}`},
	{
		SetInSync{ref, 2, ids{1}, map[NodeID]Life{1: 3}, 4, true, ids{2}},
		`"set_in_sync","body":{"topic":"t","id":1,"partition":0,"version":2,"in_sync":[1],"lives":{"1":3},"committed":4,"established":true,"unfit":[2]}`,
	},
	{
		StartMove{ref, 3, Move{1, 2, ReasonDrain}},
		`"start_move","body":{"topic":"t","id":1,"partition":0,"version":3,"move":{"from":1,"to":2,"reason":"drain"}}`,
	},
	{
		FinishMove{ref, 3, Move{1, 2, ReasonDrain}},
		`"finish_move","body":{"topic":"t","id":1,"partition":0,"version":3,"move":{"from":1,"to":2,"reason":"drain"}}`,
	},
	{
		CancelMove{ref, 3, Move{1, 2, ReasonDrain}},
		`"cancel_move","body":{"topic":"t","id":1,"partition":0,"version":3,"move":{"from":1,"to":2,"reason":"drain"}}`,
	},
	{DropReplica{ref, 2, 3}, `"drop_replica","body":{"topic":"t","id":1,"partition":0,"version":2,"node":3}`},
	{FitMinInSync{ref, 2}, `"fit_min_in_sync","body":{"topic":"t","id":1,"partition":0,"version":2}`},
	{MovePartition{ref, 2, 3, 4, true}, `"move_partition","body":{"topic":"t","id":1,"partition":0,"version":2,"from":3,"to":4,"lead":true}`},
	{Unpin{ref, 2}, `"unpin","body":{"topic":"t","id":1,"partition":0,"version":2}`},
	{
		CreateTopic{"t", 1, 3, 2, true, true, true, true, 5, 6, true},
		`"create_topic","body":{"name":"t","partitions":1,"replicas":3,"min_in_sync":2,"ordered":true,"extended":true,"fsync":true,"no_auto_channels":true,"retention_ns":5,"retention_bytes":6,"parking":true}`,
	},
	{SetReplicas{"t", 1, 3, 2}, `"set_replicas","body":{"topic":"t","id":1,"replicas":3,"min_in_sync":2}`},
	{PauseTopic{"t", true}, `"pause_topic","body":{"topic":"t","paused":true}`},
	{GrowTopic{"t", 2}, `"grow_topic","body":{"topic":"t","partitions":2}`},
	{NoteOwnHash{"t"}, `"note_own_hash","body":{"topic":"t"}`},
	{PassBarrier{ref, 2, []ChannelID{3}}, `"pass_barrier","body":{"topic":"t","id":1,"partition":0,"barrier":2,"channels":[3]}`},
	{DeleteTopic{"t", 1, 2}, `"delete_topic","body":{"topic":"t","id":1,"via":2}`},
	{ShunNode{"t", 2, true}, `"shun_node","body":{"topic":"t","node":2,"shunned":true}`},
	{
		CreateChannel{"t", "c", true, 1, "f", true, Policy{TTL: 2}},
		`"create_channel","body":{"topic":"t","channel":"c","ordered":true,"user":1,"filter":"f","aside":true,"policy":{"ttl_ns":2}}`,
	},
	{
		SetPolicy{"t", "c", Policy{}, Policy{1, 2, 3, DropOldest, 4, 5, 6, 7, "d"}},
		`"set_policy","body":{"topic":"t","channel":"c","old":{},"new":{"ttl_ns":1,"max_messages":2,"max_bytes":3,"overflow":"drop_oldest","max_attempts":4,"backoff_ns":5,"max_backoff_ns":6,"expires_ns":7,"dead_letter":"d"}}`,
	},
	{SetFilter{"t", "c", "a", "b", true}, `"set_filter","body":{"topic":"t","channel":"c","old":"a","new":"b","fixed":true}`},
	{SetTraced{"t", "c", true}, `"set_traced","body":{"topic":"t","channel":"c","traced":true}`},
	{
		UpdateTopic{"t", 1, new(time.Duration(0)), new(int64(2)), true, new(false)},
		`"update_topic","body":{"topic":"t","id":1,"retention_ns":0,"retention_bytes":2,"extend":true,"no_auto_channels":false}`,
	},
	{SettleChannel{"t", "c", 1}, `"settle_channel","body":{"topic":"t","channel":"c","id":1}`},
	{LeaveChannel{"t", "c", 1, 2}, `"leave_channel","body":{"topic":"t","channel":"c","id":1,"user":2}`},
	{PauseChannel{"t", "c", true}, `"pause_channel","body":{"topic":"t","channel":"c","paused":true}`},
	{SkipChannel{"t", "c", true}, `"skip_channel","body":{"topic":"t","channel":"c","skipped":true}`},
	{SetOrder{"t", "c", OrderPartition}, `"set_order","body":{"topic":"t","channel":"c","order":"partition"}`},
	{DeleteChannel{"t", "c", 1}, `"delete_channel","body":{"topic":"t","channel":"c","id":1}`},
	{CreateUser{"u", "$h", RoleMonitor}, `"create_user","body":{"name":"u","hash":"$h","role":"monitor"}`},
	{UpdateUser{"u", "$h", RoleNone}, `"update_user","body":{"name":"u","hash":"$h","role":"none"}`},
	{DeleteUser{"u"}, `"delete_user","body":{"name":"u"}`},
	{SetPermission{"u", "v", Permission{"c", "w", "r"}}, `"set_permission","body":{"user":"u","vhost":"v","permission":{"configure":"c","write":"w","read":"r"}}`},
	{ClearPermission{"u", "v"}, `"clear_permission","body":{"user":"u","vhost":"v"}`},
	{CreateVhost{"v", 1, 2}, `"create_vhost","body":{"name":"v","max_topics":1,"max_connections":2}`},
	{UpdateVhost{"v", new(0), new(2)}, `"update_vhost","body":{"name":"v","max_topics":0,"max_connections":2}`},
	{DeleteVhost{"v"}, `"delete_vhost","body":{"name":"v"}`},
}

const storedSnapshot = `{"version":1,"kind":"snapshot","body":{"cluster":7,"revision":11,"last_topic":2,"last_channel":1,"nodes":[` +
	`{"id":1,"life":1,"hostname":"","broadcast_address":"","tcp_port":1,"http_port":0,"version":""},` +
	`{"id":2,"life":1,"hostname":"","broadcast_address":"","tcp_port":2,"http_port":0,"version":""}],` +
	`"topics":[{"id":1,"name":"t","ordered":false,"extended":false,"fsync":false,"paused":false,"no_auto_channels":false,` +
	`"retention_ns":0,"replicas":3,"partitions":[{"leader":1,"epoch":1,"replicas":[1,2],"in_sync":[1],"min_in_sync":1,"version":2,` +
	`"moves":[{"from":1,"to":2,"reason":"operator"}],"pinned":true,"pinned_leader":2}],` +
	`"channels":[{"id":1,"name":"c","order":"none","paused":false,"from_start":true,"settled":true}]}],"removed":[` +
	`{"id":3,"life":1,"hostname":"","broadcast_address":"","tcp_port":3,"http_port":0,"version":"","draining":true,"removing":true}],` +
	`"tombstones":{"1":[{"topic":2,"partition":-1}]},"terms":[{"term":8,"revision":6}]}}`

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
		if cmd, err := Decode([]byte(stored(tc.text))); err != nil || !reflect.DeepEqual(cmd, tc.cmd) {
			t.Errorf("%s decodes as %#v, %v", tc.text, cmd, err)
		}
	}
}

func TestDecodeRefusals(t *testing.T) {
	for text, want := range map[string]string{
		``:   "JSON",
		`{}`: "version is 0",
		`{"version":2,"kind":"pause_topic","body":{}}`: "version is 2",
		stored(`"fold_topic","body":{}`):               "fold_topic",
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
		CreateTopic{Name: "u", Partitions: 1}, DeleteTopic{Topic: "u"}, BeginTerm{7, 8},
		start(2), MovePartition{ref, 0, 1, 2, true}, start(3), RemoveNode{3}, ForgetNode{3})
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
		again, err := Decode(data)
		if err != nil {
			t.Fatal(err)
		}
		if twice, err := Encode(again); err != nil || string(twice) != string(data) {
			t.Fatalf("%s came back as %s, %v", data, twice, err)
		}
		s := cluster(t, 4, 3)
		if before := dump(t, s); s.Apply(cmd) != nil {
			equal(t, dump(t, s), before)
		}
	})
}

func FuzzRestore(f *testing.F) {
	f.Add([]byte(storedSnapshot))
	f.Add([]byte(storedAccess))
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
