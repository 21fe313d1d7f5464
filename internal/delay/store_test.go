package delay_test

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"example.com/strand/internal/catalog"
	"example.com/strand/internal/delay"
	"example.com/strand/internal/delay/delaytest"
	"example.com/strand/internal/message"
	"example.com/strand/internal/segment"
	"example.com/strand/internal/vfs"
)

const name = "delayed.db"

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDisk(t testing.TB) (disk *vfs.Disk, dir string) {
	dir = t.TempDir()
	disk, err := vfs.OpenDisk(dir)
	check(t, err)
	t.Cleanup(func() { check(t, disk.Close()) })
	return disk, dir
}

func mustOpen(t rapid.TB, open delay.Opener) delay.Store {
	t.Helper()
	s, err := open(name)
	check(t, err)
	return s
}

func eachStore(t *testing.T, test func(*testing.T, vfs.FS, delay.Opener)) {
	t.Run("bolt", func(t *testing.T) {
		disk, _ := newDisk(t)
		test(t, disk, delay.Bolt(disk))
	})
	t.Run("delaytest", func(t *testing.T) {
		mem := vfs.NewMem()
		test(t, mem, delaytest.Opener(mem))
	})
}

func put(channel catalog.ChannelID, key delay.Key, size int) delay.Op {
	record := bytes.Repeat([]byte{byte(key.Offset), byte(key.Offset >> 8), byte(key.At)}, size/3+1)[:size]
	return delay.Op{Verb: delay.Put, Channel: channel, Message: delay.Message{
		Key: key, Due: key.At | 1, Attempts: uint16(size), Position: message.Position(key.Offset) * 3, Time: key.At / 2, Record: record,
	}}
}

// scattered puts count messages from an offset on, with times in no order.
func scattered(channel catalog.ChannelID, from, count, size int) []delay.Op {
	ops := make([]delay.Op, count)
	for i := range ops {
		n := uint64(from + i)
		ops[i] = put(channel, delay.Key{At: int64(n * 0x9e3779b97f4a7c15 >> 22), Offset: message.Offset(n)}, size)
	}
	return ops
}

func removals(ops []delay.Op) []delay.Op {
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Verb = delay.Remove
	}
	return ops
}

func same(a, b delay.Message) bool {
	return a.Key == b.Key && a.Due == b.Due && a.Attempts == b.Attempts && a.Position == b.Position && a.Time == b.Time &&
		bytes.Equal(a.Record, b.Record)
}

type model map[catalog.ChannelID]map[message.Offset]delay.Message

func (m model) apply(ops []delay.Op) model {
	for _, op := range ops {
		if m[op.Channel] == nil || op.Verb == delay.Clear {
			m[op.Channel] = map[message.Offset]delay.Message{}
		}
		delete(m[op.Channel], op.Offset)
		if op.Verb == delay.Put {
			m[op.Channel][op.Offset] = op.Message
		}
		if len(m[op.Channel]) == 0 {
			delete(m, op.Channel)
		}
	}
	return m
}

func (m model) scan(channel catalog.ChannelID, from delay.Key, limit, maxBytes int) (found []delay.Message) {
	size := 0
	for _, msg := range slices.SortedFunc(maps.Values(m[channel]), func(a, b delay.Message) int { return a.Compare(b.Key) }) {
		if msg.Compare(from) >= 0 && len(found) < limit && (size < maxBytes || found == nil) {
			found, size = append(found, msg), size+len(msg.Record)
		}
	}
	return found
}

// matches reports whether s holds just what m does.
func (m model) matches(s delay.Store) (bool, error) {
	channels, err := s.Channels()
	equal := slices.Equal(channels, slices.Sorted(maps.Keys(m)))
	for i := 0; i < len(channels) && err == nil; i++ {
		var got []delay.Message
		got, err = s.Scan(channels[i], delay.Key{}, math.MaxInt, math.MaxInt)
		equal = equal && slices.EqualFunc(got, m.scan(channels[i], delay.Key{}, math.MaxInt, math.MaxInt), same)
	}
	return equal, err
}

func (m model) expect(t rapid.TB, s delay.Store, mark delay.Mark) {
	t.Helper()
	if ok, err := m.matches(s); !ok || err != nil || s.Mark() != mark {
		t.Fatalf("messages match: %v, error %v, mark %+v, want %+v", ok, err, s.Mark(), mark)
	}
}

func TestStoresFollowTheModel(t *testing.T) {
	channels := rapid.SampledFrom([]catalog.ChannelID{0, 1, math.MaxUint64})
	keys := rapid.Custom(func(t *rapid.T) delay.Key {
		return delay.Key{
			Round:  rapid.SampledFrom([]delay.Round{0, 0, 1, 256}).Draw(t, "round"),
			At:     rapid.SampledFrom([]int64{0, 1, 2, 255, 256, math.MaxInt64}).Draw(t, "at"),
			Offset: message.Offset(rapid.SampledFrom([]int{0, 1, 5, 127, 128, 1 << 30}).Draw(t, "lane")<<12 + rapid.IntRange(0, 2).Draw(t, "offset")),
		}
	})
	ops := rapid.Custom(func(t *rapid.T) delay.Op {
		op := put(channels.Draw(t, "channel"), keys.Draw(t, "key"), rapid.SampledFrom([]int{0, 1, 9, 256, 1853, 1854, 1855, 3754, 9000}).Draw(t, "size"))
		if op.Verb = map[int]delay.Verb{5: delay.Remove, 6: delay.Remove, 7: delay.Remove, 8: delay.Clear}[rapid.IntRange(0, 9).Draw(t, "verb")]; op.Verb != delay.Put {
			op.Record = nil
		}
		return op
	})
	eachStore(t, func(t *testing.T, fsys vfs.FS, open delay.Opener) {
		rapid.Check(t, func(t *rapid.T) {
			s, want, mark := mustOpen(t, open), model{}, delay.Mark{}
			defer func() {
				check(t, s.Close())
				check(t, fsys.Remove(name))
			}()
			for range rapid.IntRange(1, 4).Draw(t, "steps") {
				batch := rapid.SliceOfN(ops, rapid.IntRange(0, 10).Draw(t, "least"), 30).Draw(t, "ops")
				mark = delay.Mark{Applied: mark.Applied + 1, Suspect: rapid.Bool().Draw(t, "suspect")}
				check(t, s.Apply(batch, mark))
				if rapid.IntRange(0, 3).Draw(t, "reopen") == 3 {
					check(t, s.Close())
					s = mustOpen(t, open)
				}
				want.apply(batch).expect(t, s, mark)
				for range 4 {
					channel, key := channels.Draw(t, "channel"), keys.Draw(t, "from")
					limit, maxBytes := rapid.IntRange(0, 9).Draw(t, "limit"), rapid.SampledFrom([]int{0, 256, 4000, 1 << 20}).Draw(t, "bytes")
					got, err := s.Scan(channel, key, limit, maxBytes)
					if err != nil || !slices.EqualFunc(got, want.scan(channel, key, limit, maxBytes), same) {
						t.Fatalf("Scan gave the wrong %d messages, error %v", len(got), err)
					}
					m, ok, err := s.Get(channel, key.Offset)
					if wanted, has := want[channel][key.Offset]; err != nil || ok != has || !same(m, wanted) {
						t.Fatalf("Get = %+v, %v, %v", m.Key, ok, err)
					}
				}
			}
		})
	})
}

func TestStoresShareNoMemoryAndRefuseCallsOnceClosed(t *testing.T) {
	eachStore(t, func(t *testing.T, _ vfs.FS, open delay.Opener) {
		s, ops := mustOpen(t, open), scattered(1, 1, 1, 10)
		check(t, s.Apply(ops, delay.Mark{}))
		clear(ops[0].Record)
		scanned, err := s.Scan(1, delay.Key{}, 1, 1)
		check(t, err)
		clear(scanned[0].Record)
		kept, _, err := s.Get(1, 1)
		check(t, err)
		check(t, s.Close())
		if !same(kept, scattered(1, 1, 1, 10)[0].Message) {
			t.Errorf("the message became %+v", kept)
		}
		_, scanErr := s.Scan(1, delay.Key{}, 1, 1)
		_, _, getErr := s.Get(1, 1)
		_, channelsErr := s.Channels()
		if errs := []error{scanErr, getErr, channelsErr, s.Apply(nil, delay.Mark{}), s.Close()}; slices.Contains(errs, nil) {
			t.Errorf("after Close: %v", errs)
		}
	})
}

// On disk, the batches are large enough to split transactions, and to make bbolt's file grow and shrink.
func TestStoresAreReadWhileTheyChange(t *testing.T) {
	eachStore(t, func(t *testing.T, fsys vfs.FS, open delay.Opener) {
		size := 10
		if _, onDisk := fsys.(*vfs.Disk); onDisk {
			size = 5000
		}
		s, steady := mustOpen(t, open), scattered(1, 0, 50, 100)
		check(t, s.Apply(steady, delay.Mark{}))
		want := model{}.apply(steady)
		var reader sync.WaitGroup
		reader.Go(func() {
			for all := want.scan(1, delay.Key{}, 99, 1<<20); ; {
				got, err := s.Scan(1, delay.Key{}, 99, 1<<20)
				if err != nil && s.Mark().Applied == 2 {
					return
				}
				if !slices.EqualFunc(got, all, same) {
					t.Errorf("Scan gave %d messages, error %v", len(got), err)
					return
				}
			}
		})
		defer reader.Wait()
		defer s.Close()
		passing := scattered(2, 4000, 1000, size)
		for i, ops := range [][]delay.Op{passing, removals(passing)} {
			check(t, s.Apply(ops, delay.Mark{Applied: segment.Index(i + 1)}))
		}
		want.expect(t, s, delay.Mark{Applied: 2})
	})
}
