package servers_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/redistest"
)

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func TestTheServerDiesWithTheTestBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a process to its parent")
	}
	if os.Getenv("REDISTEST_VICTIM") != "" {
		fmt.Println(redistest.Start(t).Addr())
		_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed
		return
	}

	victim := exec.Command(os.Args[0], "-test.run", t.Name())
	victim.Env = append(os.Environ(), "REDISTEST_VICTIM=1", "TMPDIR="+t.TempDir())
	_, err := victim.StdinPipe()
	require.NoError(t, err)
	output, err := victim.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, victim.Start())
	var addr string
	_, err = fmt.Fscan(bufio.NewReader(output), &addr)
	require.NoError(t, err)
	assert.True(t, listens(addr))

	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())
	assert.Eventually(t, func() bool { return !listens(addr) }, time.Minute, 5*time.Millisecond)
}
