package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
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
	ask := func(method, path, form string) string {
		request, err := http.NewRequest(method, "http://"+listener.Addr().String()+"/debug/queues/"+path, strings.NewReader(form))
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		return string(body)
	}

	assert.Contains(t, ask(http.MethodGet, "", ""), "The queue has 500 dead letters")
	assert.Contains(t, ask(http.MethodGet, "webhooks", ""), "acme answered 503 Service Unavailable for order #")
	assert.Contains(t, ask(http.MethodPost, "webhooks", "do=requeue-all&topic=merchant:globex"), "Requeued 125 dead letters")
}
