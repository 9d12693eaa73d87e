package mattn_test

import (
	"testing"

	"github.com/delayqueue/delayqueue/integration/sqlite"
)

func TestDriver(t *testing.T) { sqlite.Run(t, dsn) }
