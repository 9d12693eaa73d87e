package redistest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMissingProgramIsAnError(t *testing.T) {
	t.Setenv("REDIS_SERVER", "no-such-program")
	_, err := Launch()
	assert.ErrorContains(t, err, "install Redis")
}

func TestABadArgumentIsReportedWithTheLog(t *testing.T) {
	_, err := Launch("--no-such-setting", "1")
	assert.ErrorContains(t, err, "no-such-setting")
}

func TestKillRestartAndStop(t *testing.T) {
	s := Start(t, "--appendonly", "yes")
	addr := s.Addr()
	s.Kill()
	assert.False(t, s.answers())
	assert.DirExists(t, s.file("appendonlydir"))

	require.NoError(t, s.Restart())
	assert.True(t, s.answers())
	assert.Equal(t, addr, s.Addr())

	require.NoError(t, s.Stop())
	assert.False(t, s.answers())
	assert.NoDirExists(t, s.Dir())
}

func TestTheServerDiesWithTheTestBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a process to its parent")
	}
	if os.Getenv("REDISTEST_VICTIM") != "" {
		fmt.Println(Start(t).Port())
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
	var s Server
	_, err = fmt.Fscan(bufio.NewReader(output), &s.port)
	require.NoError(t, err)
	assert.True(t, s.answers())

	require.NoError(t, victim.Process.Kill())
	require.Error(t, victim.Wait())
	assert.Eventually(t, func() bool { return !s.answers() }, time.Minute, 5*time.Millisecond)
}
