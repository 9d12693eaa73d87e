// This program runs its arguments as a command, with the address of a new
// PostgreSQL server in the environment variable POSTGRES_URL.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"

	"github.com/delayqueue/delayqueue/internal/tests/pgtest"
)

func main() {
	server, err := pgtest.Launch()
	if err != nil {
		log.Fatal(err)
	}
	command := exec.Command(os.Args[1], os.Args[2:]...)
	command.Env = append(os.Environ(), "POSTGRES_URL="+server.URL())
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := errors.Join(command.Run(), server.Stop()); err != nil {
		log.Fatal(err)
	}
}
