package loopback

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

const maxReplyBytes = 64 << 20

// Call makes one request to a server's HTTP port. Any status but 200 is an error.
func Call(ctx context.Context, method, address, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // a kept connection would outlive a server that is restarted
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s: %.200q", method, path, response.Status, body)
	}
	return body, nil
}

// Answers returns a probe that passes once a GET of path succeeds.
func Answers(address, path string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := Call(ctx, http.MethodGet, address, path)
		return err
	}
}
