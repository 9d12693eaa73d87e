package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDemoStartsWithAnIncident(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- run(ctx, listener) }()
	defer func() { stop(); assert.NoError(t, <-stopped) }()
	bodyOf := func(response *http.Response, err error) string {
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return string(body)
	}

	page := "http://" + listener.Addr().String() + "/debug/queues/"
	assert.Contains(t, bodyOf(http.Get(page)), "The queue has 500 dead letters")
	assert.Contains(t, bodyOf(http.Get(page+"webhooks")), "acme answered 503 Service Unavailable for order #")
	assert.Contains(t, bodyOf(http.PostForm(page+"webhooks", url.Values{"do": {"requeue-all"}, "topic": {"merchant:globex"}})), "Requeued 125 dead letters")
}
