package pgtest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Pooler is a PgBouncer in transaction mode.
type Pooler struct{ service }

const poolerConfig = `[databases]
* = host=127.0.0.1 port=%d auth_user=` + Superuser + `
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
max_client_conn = 1000
server_idle_timeout = 2
`

// LaunchPooler starts a PgBouncer for all the roles and databases of s. The
// program is the one that the environment variable PGBOUNCER names, or else
// pgbouncer on PATH. The caller must Stop it.
func (s *Server) LaunchPooler() (*Pooler, error) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("PGBOUNCER"), "pgbouncer"))
	if err != nil && os.Getenv("PGBOUNCER") == "" {
		program, err = exec.LookPath("/usr/sbin/pgbouncer") // Debian's, which is not on a user's PATH
	}
	if err != nil {
		return nil, fmt.Errorf("pgtest: install PgBouncer (Debian: pgbouncer), or set PGBOUNCER to its path: %w", err)
	}
	p := new(Pooler)
	if err := p.createFolder(); err != nil {
		return nil, err
	}
	err = p.onFreePort(func() error {
		err := errors.Join(
			os.WriteFile(p.file("users"), []byte(`"`+Superuser+`" ""`), 0o644),
			os.WriteFile(p.file("pgbouncer.ini"), fmt.Appendf(nil, poolerConfig, s.port, p.port), 0o644))
		if err != nil {
			return fmt.Errorf("pgtest: %w", err)
		}
		return p.start(program, []string{"pgbouncer.ini"}, syscall.SIGKILL, func() bool { return strings.Contains(p.Log(), "process up") })
	})
	if err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}
