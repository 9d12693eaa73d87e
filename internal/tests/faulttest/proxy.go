//go:build unix

package faulttest

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// Fate is what becomes of one request. All but Pass cut the connection.
type Fate int

// The fates.
const (
	Pass        Fate = iota
	LoseRequest      // the server never sees it
	LoseReply        // the server runs it, and the client cannot know
	Delay            // the server sees it at DeliverDelayed
)

// ReadRequest reads all the bytes of a client's next request, in the server's
// protocol. A request that cannot fail, such as a handshake, always passes.
type ReadRequest func(*bufio.Reader) (request []byte, canFail bool, err error)

// Proxy stands between a client and a server, as a network that can fail.
type Proxy struct {
	t           *testing.T
	listener    net.Listener
	read        ReadRequest
	lostReplies atomic.Int64

	mu      sync.Mutex
	server  string
	rule    func() Fate
	clients map[net.Conn]struct{}
	delayed [][]byte
}

// StartProxy listens on loopback until the test ends, and relays to the TCP address server.
func StartProxy(t *testing.T, server string, read ReadRequest) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{t: t, listener: listener, server: server, read: read, rule: always(Pass), clients: make(map[net.Conn]struct{})}

	var relays sync.WaitGroup
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.mu.Lock()
			p.clients[client] = struct{}{}
			p.mu.Unlock()
			relays.Go(func() { p.relay(client) })
		}
	}()
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		<-accepting
		p.cutConnections()
		relays.Wait()
	})
	return p
}

// always is the rule that gives every request the same fate.
func always(f Fate) func() Fate { return func() Fate { return f } }

// Addr returns the host and port for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// SetRule has rule decide the fate of each request that can fail.
func (p *Proxy) SetRule(rule func() Fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// Redirect sends new connections to another server.
func (p *Proxy) Redirect(server string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
}

func (p *Proxy) dial() (net.Conn, error) {
	p.mu.Lock()
	server := p.server
	p.mu.Unlock()
	return net.Dial("tcp", server)
}

// cutConnections returns how many there were.
func (p *Proxy) cutConnections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client := range p.clients {
		_ = client.Close() // its relay may have been first
	}
	return len(p.clients)
}

// DeliverDelayed has the server run the delayed calls, and returns their number.
func (p *Proxy) DeliverDelayed() int {
	p.mu.Lock()
	requests := p.delayed
	p.delayed = nil
	p.mu.Unlock()

	for _, request := range requests {
		server, err := p.dial()
		require.NoError(p.t, err)
		require.NoError(p.t, server.SetDeadline(time.Now().Add(queuetest.Patience)))
		_, writeErr := server.Write(request)
		_, readErr := server.Read(make([]byte, 1))
		require.NoError(p.t, errors.Join(writeErr, readErr, server.Close()))
	}
	return len(requests)
}

func (p *Proxy) relay(client net.Conn) {
	defer func() {
		_ = client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.clients, client)
	}()
	server, err := p.dial()
	if err != nil {
		return
	}
	var loseNextReply atomic.Bool
	var replies sync.WaitGroup
	replies.Go(func() {
		p.relayReplies(server, client, &loseNextReply)
		_ = client.Close()
	})
	p.relayRequests(client, server, &loseNextReply)
	_ = server.Close()
	replies.Wait()
}

func (p *Proxy) relayRequests(client io.Reader, server io.Writer, loseNextReply *atomic.Bool) {
	for requests := bufio.NewReader(client); ; {
		request, canFail, err := p.read(requests)
		if err != nil {
			return
		}
		p.mu.Lock()
		rule := p.rule
		p.mu.Unlock()
		if !canFail {
			rule = always(Pass)
		}

		switch rule() {
		case LoseRequest:
			return
		case Delay:
			p.mu.Lock()
			p.delayed = append(p.delayed, request)
			p.mu.Unlock()
			return
		case LoseReply:
			loseNextReply.Store(true)
		}
		if _, err := server.Write(request); err != nil {
			return
		}
	}
}

func (p *Proxy) relayReplies(server io.Reader, client io.Writer, loseNextReply *atomic.Bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		if loseNextReply.Load() {
			p.lostReplies.Add(1)
			return
		}
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}
