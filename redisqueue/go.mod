module github.com/delayqueue/delayqueue/redisqueue

go 1.25

require (
	github.com/redis/go-redis/v9 v9.22.0
	github.com/delayqueue/delayqueue v0.0.0-20261231230856-a8813075dd90
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/benbjohnson/clock v1.3.5 // indirect
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.uber.org/atomic v1.11.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.30.0 // indirect
)

replace github.com/delayqueue/delayqueue => ../
