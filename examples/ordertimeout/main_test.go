package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		assert.Equal(t, ` 0.00s  order 1  placed, 1s to pay
 0.10s  order 2  placed, 1s to pay
 0.20s  order 3  placed, 1s to pay
 0.30s  order 4  placed, 1s to pay
 0.40s  order 2  paid in time
 0.40s  order 3  extended, 2s to pay from now
 1.00s  order 1  closed on attempt 1, 0s after it was due
 1.30s  order 4  attempt 1 failed: the database is busy
 1.60s  order 4  closed on attempt 2, 0s after it was due
 2.40s  order 3  closed on attempt 1, 0s after it was due

4 scheduled: 3 succeeded, 1 canceled, 1 retried
`, out.String())
	})
}
