//go:build unix

package faulttest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// fate is what becomes of one call of a script. All but pass cut the connection.
type fate int

const (
	pass        fate = iota
	loseRequest      // the server never sees it
	loseReply        // the server runs it, and the client cannot know
	delay            // the server sees it at deliverDelayed
)

// proxy stands between a client and a server, as a network that can fail.
type proxy struct {
	t           *testing.T
	listener    net.Listener
	server      string
	lostReplies atomic.Int64

	mu      sync.Mutex
	rule    func() fate
	clients map[net.Conn]struct{}
	delayed [][]byte
}

func startProxy(t *testing.T, server string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{t: t, listener: listener, server: server, rule: always(pass), clients: make(map[net.Conn]struct{})}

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

func always(f fate) func() fate { return func() fate { return f } }

func (p *proxy) addr() string { return p.listener.Addr().String() }

// setRule has rule decide the fate of each script call. Other commands pass.
func (p *proxy) setRule(rule func() fate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// cutConnections returns how many there were.
func (p *proxy) cutConnections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client := range p.clients {
		_ = client.Close() // its relay may have been first
	}
	return len(p.clients)
}

// deliverDelayed has the server run the delayed calls, and returns their number.
func (p *proxy) deliverDelayed() int {
	p.mu.Lock()
	requests := p.delayed
	p.delayed = nil
	p.mu.Unlock()

	for _, request := range requests {
		server, err := net.Dial("tcp", p.server)
		require.NoError(p.t, err)
		require.NoError(p.t, server.SetDeadline(time.Now().Add(patience)))
		_, writeErr := server.Write(request)
		_, readErr := server.Read(make([]byte, 1))
		require.NoError(p.t, errors.Join(writeErr, readErr, server.Close()))
	}
	return len(requests)
}

func (p *proxy) relay(client net.Conn) {
	defer func() {
		_ = client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.clients, client)
	}()
	server, err := net.Dial("tcp", p.server)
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

func (p *proxy) relayRequests(client io.Reader, server io.Writer, loseNextReply *atomic.Bool) {
	for requests := bufio.NewReader(client); ; {
		name, request, err := readRequest(requests)
		if err != nil {
			return
		}
		p.mu.Lock()
		rule := p.rule
		p.mu.Unlock()
		if !bytes.HasPrefix(name, []byte("eval")) {
			rule = always(pass)
		}

		switch rule() {
		case loseRequest:
			return
		case delay:
			p.mu.Lock()
			p.delayed = append(p.delayed, request)
			p.mu.Unlock()
			return
		case loseReply:
			loseNextReply.Store(true)
		}
		if _, err := server.Write(request); err != nil {
			return
		}
	}
}

func (p *proxy) relayReplies(server io.Reader, client io.Writer, loseNextReply *atomic.Bool) {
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

// readRequest reads a command, which is an array of bulk strings, and returns its
// name and all its bytes.
func readRequest(r *bufio.Reader) (name, request []byte, err error) {
	var count int
	if _, err := fmt.Fscanf(r, "*%d\n", &count); err != nil {
		return nil, nil, err
	}
	request = fmt.Appendf(nil, "*%d\r\n", count)
	for i := range count {
		var size int
		if _, err := fmt.Fscanf(r, "$%d\n", &size); err != nil {
			return nil, nil, err
		}
		argument := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(r, argument); err != nil {
			return nil, nil, err
		}
		if i == 0 {
			name = argument[:size]
		}
		request = fmt.Appendf(request, "$%d\r\n%s", size, argument)
	}
	return name, request, nil
}
