package pgtest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// findPrograms returns the folder of PostgreSQL's programs.
func findPrograms() (string, error) {
	server := "postgres"
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is well formed
	if folder := os.Getenv("POSTGRES_BIN"); folder != "" {
		server = filepath.Join(folder, server)
	} else if len(debian) > 0 {
		server = slices.MaxFunc(debian, cmp.Compare)
	}
	path, err := exec.LookPath(server)
	if err != nil {
		return "", fmt.Errorf("pgtest: install PostgreSQL (Debian: postgresql), or set POSTGRES_BIN to the folder of its programs: %w", err)
	}
	return filepath.Abs(filepath.Dir(path))
}

func (s *Server) program(name string) string { return filepath.Join(s.bin, name) }
