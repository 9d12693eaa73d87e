module github.com/delayqueue/delayqueue/sqlitequeue/drivertest

go 1.26.0

require (
	github.com/mattn/go-sqlite3 v1.14.53
	github.com/ncruces/go-sqlite3 v0.38.0
	github.com/delayqueue/delayqueue v0.0.0-20261229155059-345c170d4343
	github.com/delayqueue/delayqueue/sqlitequeue v0.0.0
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/benbjohnson/clock v1.3.5 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.7.35401 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace (
	github.com/delayqueue/delayqueue => ../../
	github.com/delayqueue/delayqueue/sqlitequeue => ../
)
