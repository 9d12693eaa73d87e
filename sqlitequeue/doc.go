// Package sqlitequeue keeps a delay queue in the caller's SQLite database. Items
// outlast a restart, there is no server to run, and a timer can commit together
// with the row that it belongs to:
//
//	tx, err := db.BeginTx(ctx, nil)
//	// INSERT the order
//	err = q.Tx(tx).Schedule(ctx, "close:41", 41, 30*time.Minute)
//	err = tx.Commit()
//
// The package imports no driver. It is tested with modernc.org/sqlite,
// github.com/ncruces/go-sqlite3 and github.com/mattn/go-sqlite3, and needs SQLite
// 3.37 or later. Open the database with [DSN], and the queue with [Open].
//
// Most methods, the options and the guarantees are in package durable. Any
// number of processes on one machine can share a file.
//
// # One writer
//
// SQLite lets one transaction write at a time. While one of yours is open the queue starts
// nothing and renews no lease, so keep them short. Inside one, call the queue through
// [Queue.Tx]. A direct call would wait for that very transaction, and fails within twice
// the busy timeout.
package sqlitequeue
