// Package integration has the tests that need a browser, an ORM, a further driver or a tool.
// They are in a module of their own, so that users download none of those.
//
//   - browser: the dashboard in Chromium
//   - migrate: pgqueue's migrations under goose and golang-migrate
//   - orm: pgqueue in the transactions of sqlx and GORM
//   - shop: the example shop of sqlitequeue, with its tests, on PostgreSQL
//   - sqlite: sqlitequeue on the drivers of mattn and ncruces
//   - values: generated protobuf messages as values, on every store
package integration
