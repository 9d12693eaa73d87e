//go:build unix

package pgqueue_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/delayqueue/delayqueue/durable"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest"
	"github.com/delayqueue/delayqueue/internal/tests/faulttest/child"
	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue"
)

// poolSize is half of a consumer's workers, so its handlers can fill the pool.
const poolSize = child.Concurrency / 2

func TestMain(m *testing.M) {
	child.Main(func(url string, opts *durable.Options[string]) (child.Queue, error) {
		pool, err := pgxpool.New(context.Background(), url)
		if err != nil {
			return nil, err
		}
		return openShop(context.Background(), pool, opts)
	})
	site.Main(m)
}

func openShop(ctx context.Context, pool *pgxpool.Pool, opts *durable.Options[string]) (child.Queue, error) {
	q, err := pgqueue.Open(ctx, pool, "faults", opts)
	if err != nil {
		return nil, err
	}
	return faulttest.Shop{SQLQueue: withPgx(pool, q)}, nil
}

// urlOf leaves timeouts at their defaults, which is what users get. hosts may be a list.
func urlOf(role, hosts string) string {
	return fmt.Sprintf("postgres://%s@%s/postgres?sslmode=disable&pool_max_conns=%d", role, hosts, poolSize)
}

// direct is the queue at a URL, with no proxies.
func direct(t *testing.T, url string) faulttest.Store {
	return faulttest.Store{Address: url, Open: func(url string) child.Queue {
		return queuetest.Must(openShop(t.Context(), newPool(t, url), nil))(t)
	}}
}

func onSharedServer(t *testing.T) faulttest.Store {
	return direct(t, urlOf(queuetest.Must(site.NewOwner(t.Context()))(t), site.Addr()))
}

// proxy starts a proxy to the site's primary, and returns the URL that leads through it.
func (s *faultSite) proxy() (string, *faulttest.Proxy) {
	via := faulttest.StartProxy(s.t, s.primary.Addr(), s.readRequest)
	s.proxies = append(s.proxies, via)
	return urlOf(s.role, via.Addr()), via
}

// readRequest reads messages up to one that the server answers. Faults are for
// the requests that may commit: a COMMIT, or a statement that is executed.
func (s *faultSite) readRequest(r *bufio.Reader) (request []byte, canFail bool, err error) {
	const startup, query, execute, sync, terminate = 0, 'Q', 'E', 'S', 'X'
	for executes := false; ; {
		kind, message, err := readMessage(r)
		if err != nil {
			return nil, false, err
		}
		request = append(request, message...)
		switch kind {
		case execute:
			executes = true
		case query:
			return request, bytes.HasSuffix(message, []byte("commit\x00")), nil
		case startup, sync, terminate:
			return request, executes && !s.onlyCommitsFail.Load(), nil
		}
	}
}

// readMessage gives the kind 0 to a connection's first message, which has none
// and so starts with the high byte of its length.
func readMessage(r *bufio.Reader) (kind byte, message []byte, err error) {
	head, err := r.Peek(5)
	if err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(head)
	if kind = head[0]; kind != 0 {
		size = 1 + binary.BigEndian.Uint32(head[1:])
	}
	message = make([]byte, size)
	_, err = io.ReadFull(r, message)
	return kind, message, err
}
