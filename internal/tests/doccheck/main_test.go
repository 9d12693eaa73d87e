package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheckFindsInventedCodeAndBrokenLinks(t *testing.T) {
	problems, err := check(fstest.MapFS{
		"a.go":         {Data: []byte("func f() {\n\tone()\n\ttwo()\n}\n")},
		"docs/good.md": {Data: []byte("```go\none()\ntwo()\n```\n[a](../a.go#L1) [b](https://go.dev) `New[T](x)`")},
		"docs/bad.md":  {Data: []byte("```go\nthree()\n```\n[c](c.md)")},
	})
	require.NoError(t, err)
	assert.Equal(t, []string{
		`docs/bad.md: no Go file has the block "three()"`,
		"docs/bad.md: the link to c.md is broken",
	}, problems)
}
