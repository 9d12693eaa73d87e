package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// childVariable is set in the environment of a child process.
const childVariable = "DELAYQUEUE_BENCHMARK_CHILD"

// IsChild reports whether [StartChild] started this process. If so, it must call [Serve].
func IsChild() bool { return os.Getenv(childVariable) != "" }

// Child is a copy of this program that answers requests. It is idle between them.
type Child[Request, Answer any] struct {
	process  *exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder
}

// StartChild starts a child process, which is killed if ctx ends.
func StartChild[Request, Answer any](ctx context.Context) (*Child[Request, Answer], error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process := exec.CommandContext(ctx, program)
	process.Env, process.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	requests, requestsErr := process.StdinPipe()
	answers, answersErr := process.StdoutPipe()
	if err := errors.Join(requestsErr, answersErr); err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	return &Child[Request, Answer]{process, requests, json.NewDecoder(answers)}, nil
}

// Ask sends a request and waits for its answer.
func (c *Child[Request, Answer]) Ask(request Request) (answer Answer, err error) {
	if err := json.NewEncoder(c.requests).Encode(request); err != nil {
		return answer, err
	}
	if err := c.answers.Decode(&answer); err != nil {
		return answer, fmt.Errorf("a child process gave no answer: %w", err)
	}
	return answer, nil
}

// Stop tells the child that no more requests will come, and waits for it to exit.
func (c *Child[Request, Answer]) Stop() error {
	return errors.Join(c.requests.Close(), c.process.Wait())
}

// Serve answers the parent's requests until the parent calls [Child.Stop].
func Serve[Request, Answer any](handle func(Request) (Answer, error)) error {
	for requests := json.NewDecoder(os.Stdin); requests.More(); {
		var request Request
		if err := requests.Decode(&request); err != nil {
			return err
		}
		answer, err := handle(request)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil {
			return err
		}
	}
	return nil
}
