package feature

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"
)

func TestMessagesFallDueEvenly(t *testing.T) {
	dues := map[time.Duration]bool{}
	for _, a := range newTimetable(1000, time.Second).list {
		if a.send < 0 || a.delay < time.Second || a.delay >= 2*time.Second {
			t.Fatalf("got %+v", a)
		}
		dues[a.send+a.delay] = true
	}
	for i := range 1000 {
		if due := 2*time.Second + time.Duration(i)*100*time.Microsecond; !dues[due] {
			t.Fatalf("nothing falls due at %v", due)
		}
	}
}

func TestWrongArrivalsFail(t *testing.T) {
	table, called := newTimetable(1, time.Second), time.Now()
	table.call(0, called)
	stored, due := called.Add(time.Millisecond), called.Add(table.list[0].delay)
	arrive := func(number uint64, now time.Time) error {
		body := make([]byte, BodyBytes)
		binary.LittleEndian.PutUint64(body, number)
		return table.arrive(body, stored, now)
	}
	refused := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	refused(arrive(0, due.Add(-1)), "1ns early")
	refused(arrive(1, due), "never published")
	if err := arrive(0, due.Add(5*time.Millisecond)); err != nil || !table.complete() {
		t.Fatalf("a message on time gave %v", err)
	}
	if _, late := table.late.Take(); late != 4*time.Millisecond {
		t.Errorf("it was %v late, want 4ms", late)
	}
	refused(arrive(0, due), "twice")
}

func TestOnlyOneLandingIsRight(t *testing.T) {
	seconds := []int64{10, 20, 20, 30}
	storedAt := func(offset int) (time.Time, error) { return time.Unix(seconds[offset], 0), nil }
	for to, right := range map[int64]int{5: 0, 10: 0, 15: 1, 20: 1, 21: 3, 31: 4} {
		for offset := range len(seconds) + 1 {
			if err := (landing{time.Unix(to, 0), offset}).check(len(seconds), storedAt); (err == nil) != (offset == right) {
				t.Errorf("a seek to %d that reached offset %d gave %v", to, offset, err)
			}
		}
	}
}
