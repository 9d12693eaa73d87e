package pgqueue_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/delayqueue/delayqueue/internal/tests/queuetest"
)

// patched applies a diff whose changes are separated by empty lines.
func patched(t *testing.T, source, diff string) string {
	for change := range strings.SplitSeq(diff, "\n\n") {
		var before, after string
		for line := range strings.SplitSeq(change, "\n") {
			if line[0] != '+' {
				before += line[1:] + "\n"
			}
			if line[0] != '-' {
				after += line[1:] + "\n"
			}
		}
		require.Equal(t, 1, strings.Count(source, before), "the example has changed:\n%s", before)
		source = strings.Replace(source, before, after, 1)
	}
	return source
}

func TestTheOrderExampleRunsWithTheDocumentedChanges(t *testing.T) {
	t.Parallel()
	read := func(path string) string { return string(queuetest.Must(os.ReadFile(path))(t)) }
	schema, folder := newSchema(t), t.TempDir()
	files := []string{filepath.Join(folder, "orders_test.go")}
	require.NoError(t, os.WriteFile(files[0], []byte(read("testdata/orders_test.go")), 0o600))
	for _, diff := range regexp.MustCompile("(?s)In `(.*?)`:\n\n```diff\n(.*?)\n```").FindAllStringSubmatch(read("examples/orders/README.md"), -1) {
		file, source := filepath.Join(folder, diff[1]), read("../sqlitequeue/examples/orders/"+diff[1])
		require.NoError(t, os.WriteFile(file, []byte(patched(t, source, diff[2])), 0o600))
		files = append(files, file)
	}

	test := exec.CommandContext(t.Context(), "go", append([]string{"test", "-vet=off"}, files...)...)
	test.Env = append(os.Environ(), "ORDERS_URL="+site.DirectURL(schema.Name))
	output, err := test.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, []string{"paid", "closed", "closed"}, schema.Rows(`SELECT status FROM orders ORDER BY id LIMIT 3`))
}
