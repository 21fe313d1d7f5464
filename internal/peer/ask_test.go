package peer

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// answering serves one call on conn.
func answering[Q, A any](ctx context.Context, conn net.Conn, answer func(context.Context, Q) A) <-chan error {
	return start(func() error {
		hello, err := welcome(conn, Hello{}, acceptAll)
		if err != nil || hello.Purpose != Call {
			return errors.Join(errors.New("no call"), err)
		}
		return Answer(ctx, conn, answer)
	})
}

func neverAnswer(ctx context.Context, _ int) int {
	<-ctx.Done()
	return 0
}

func TestAsk(t *testing.T) {
	near, far := sockets(t)
	done := answering(t.Context(), far, func(_ context.Context, n int) string { return strings.Repeat("x", n) })
	got, err := Ask[int, string](t.Context(), dialTo(near), "there", Hello{}, 1<<20)
	if err != nil || len(got) != 1<<20 {
		t.Fatalf("%d bytes, %v", len(got), err)
	}
	must(t, next(t, done))
}

func TestAskWaitsForASlowAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		done := answering(t.Context(), far, func(_ context.Context, n int) int {
			time.Sleep(30 * time.Second)
			return n + 1
		})
		if got, err := Ask[int, int](t.Context(), dialTo(near), "there", Hello{}, 1); err != nil || got != 2 {
			t.Fatalf("%d, %v", got, err)
		}
		must(t, next(t, done))
	})
}

func TestCancellingAskCancelsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		done := answering(t.Context(), far, neverAnswer)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := Ask[int, int](ctx, dialTo(near), "there", Hello{}, 1); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		wantError(t, next(t, done), "connection lost")
	})
}

func TestAnswerStopsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		done := answering(ctx, far, neverAnswer)
		_, err := Ask[int, int](t.Context(), dialTo(near), "there", Hello{}, 1)
		wantError(t, err, "hung up: context deadline exceeded")
		wantError(t, next(t, done), "context deadline exceeded")
	})
}

func TestAskingAPausedProcessFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		done := start(func() error { _, err := welcome(far, Hello{}, acceptAll); return err })
		if _, err := Ask[int, int](t.Context(), dialTo(near), "there", Hello{}, 1); !errors.Is(err, ErrSilent) {
			t.Fatal(err)
		}
		must(t, next(t, done))
	})
}

func TestMismatchedTypesAreReportedToBothSides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		done := answering(t.Context(), far, neverAnswer)
		_, err := Ask[string, int](t.Context(), dialTo(near), "there", Hello{}, "one")
		wantError(t, err, "decode question")
		wantError(t, next(t, done), "decode question")

		near, far = net.Pipe()
		done = answering(t.Context(), far, func(context.Context, int) string { return "one" })
		_, err = Ask[int, int](t.Context(), dialTo(near), "there", Hello{}, 1)
		wantError(t, err, "decode answer")
		wantError(t, next(t, done), "decode answer")
	})
}
