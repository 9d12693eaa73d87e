package sqlitestore

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyVersionsWithTheWALResetBugAreARisk(t *testing.T) {
	for _, version := range []string{"3.37.0", "3.44.5", "3.45.9", "3.50.6", "3.51.2"} {
		assert.Len(t, risksOf(version, 2), 1, version)
	}
	for _, version := range []string{"3.44.6", "3.50.7", "3.51.3", "3.52.0", "3.100.0", "4.0.0"} {
		assert.Empty(t, risksOf(version, 2), version)
	}
}
