package pgqueue_test

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
	"github.com/delayqueue/delayqueue/pgqueue/internal/pgstore"
)

//go:generate go test -run TestSchemaFileIsWhatOpenRuns -update
var update = flag.Bool("update", false, "write schema.sql anew")

func TestSchemaFileIsWhatOpenRuns(t *testing.T) {
	want := "-- Code generated from internal/pgstore/sql by go generate. DO NOT EDIT.\n\n" + pgstore.Script()
	if *update {
		require.NoError(t, os.WriteFile("schema.sql", []byte(want), 0o644))
	}
	require.True(t, want == string(queuetest.Must(os.ReadFile("schema.sql"))(t)), "run go generate")
}
