package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const story = `Ann and Bob sign up. Ann places order 41, and does not pay.
  Jan 31 10:20:00.0  mail to ann@example.com: please pay order 41 at acme
  Jan 31 10:30:00.0  webhook to acme: order 41 is closed
  Jan 31 10:35:00.0  mail to ann@example.com: order 41 is closed
Ann pays order 42 at globex, whose server is down.
  Jan 31 11:00:00.0  webhook to globex: order 42 is paid (fails)
  Jan 31 11:01:00.0  webhook to globex: order 42 is paid (fails)
  Jan 31 11:05:00.0  mail to ann@example.com: order 42 is paid
  Jan 31 11:11:00.0  webhook to globex: order 42 is paid
Bob pays three orders at acme, which takes five webhooks a second.
  Jan 31 13:00:00.0  webhook to acme: order 43 is paid
  Jan 31 13:00:00.2  webhook to acme: order 44 is paid
  Jan 31 13:00:00.4  webhook to acme: order 45 is paid
  Jan 31 13:05:00.0  mail to bob@example.com: order 43 is paid, order 44 is paid, order 45 is paid
  Feb 01 02:30:00.0  mail to office@shop.example: orders on their way: 4
Bob deletes his account. Four weeks pass, and only Ann is mailed and billed.
  Feb 02 02:30:00.0  mail to office@shop.example: orders on their way: 1
  Feb 07 11:00:00.0  webhook to globex: order 42 is received
  Feb 07 11:05:00.0  mail to ann@example.com: order 42 is received
  Feb 08 02:30:00.0  mail to office@shop.example: orders on their way: 0
  Feb 28 10:05:00.0  mail to ann@example.com: billed for 2027-02-28
Left out: 26 nightly reports that were the same as the night before.
`

func TestItTellsItsStoryAndLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("TMPDIR", folder)

	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	assert.Equal(t, story, out.String())
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Empty(t, left)
}
