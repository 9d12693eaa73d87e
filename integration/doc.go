// Package integration has the tests that need a browser, an ORM or a further driver.
// They are in a module of their own, so that users download none of those.
//
//   - browser: the dashboard in Chromium
//   - orm: pgqueue in the transactions of sqlx and GORM
//   - sqlite: sqlitequeue on the drivers of mattn and ncruces
//   - values: generated protobuf messages as values, on every store
package integration
