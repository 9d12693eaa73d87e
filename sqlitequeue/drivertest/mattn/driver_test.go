package mattn_test

import (
	"testing"

	"github.com/delayqueue/delayqueue/sqlitequeue/drivertest/internal/suite"
	"github.com/delayqueue/delayqueue/sqlitequeue/internal/sqlitetest"
)

var driver = sqlitetest.Driver{Name: "sqlite3", DSN: dsn}

func TestContract(t *testing.T) { driver.RunContract(t) }

func TestDriver(t *testing.T) { suite.Run(t, driver) }
