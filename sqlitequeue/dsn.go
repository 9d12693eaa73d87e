package sqlitequeue

import (
	"net/url"
	"path/filepath"
	"strings"
)

// DSN returns the data source name for the database file at path, for modernc.org/sqlite
// and github.com/ncruces/go-sqlite3. The path may be relative, and may hold any character.
// The DSN sets:
//
//   - a busy timeout of five seconds, for which a write waits for the lock;
//   - WAL mode, so that readers and the writer do not block each other;
//   - synchronous FULL and, for macOS, fullfsync, so that a commit survives a power cut;
//   - immediate transactions, so that one which reads before it writes does
//     not fail when the queue commits in between.
//
// Further parameters can be appended after an &. To change one of these, write the
// whole DSN yourself, since drivers differ in which of two settings wins.
func DSN(path string) string {
	uri := url.URL{Path: filepath.ToSlash(path)}
	prefix := "file:"
	if strings.HasPrefix(uri.Path, "//") {
		prefix = "file://" // or the first folder would be read as a host
	}
	return prefix + uri.EscapedPath() +
		"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_txlock=immediate"
}
