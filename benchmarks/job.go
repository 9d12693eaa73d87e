package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/pprof"
	"time"

	"github.com/delayqueue/delayqueue/benchmarks/internal/contender"
	"github.com/delayqueue/delayqueue/benchmarks/internal/workload"
)

// jobVariable is the environment variable that hands a job to a child process.
const jobVariable = "DELAYQUEUE_BENCHMARK_JOB"

// job is one run of one workload on one contender.
type job struct {
	Workload, Contender string
	Growth              bool
	Items               int
	Lead                time.Duration
	CPUProfile          string
}

// outcome is a child's answer: its figures, or its request for a longer lead.
type outcome struct {
	Figures   workload.Figures
	ShortLead *workload.LeadError
}

// spawn runs j in a fresh copy of this program, so that no heap, timer or
// goroutine of one run can touch the next.
func (j job) spawn() (outcome, error) {
	program, err := os.Executable()
	if err != nil {
		return outcome{}, err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return outcome{}, err
	}
	child := exec.Command(program)
	child.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	child.Stderr = os.Stderr
	answer, err := child.Output()
	if err != nil {
		return outcome{}, err
	}
	var result outcome
	err = json.Unmarshal(answer, &result)
	return result, err
}

// serveJob is the child's side of spawn.
func serveJob(encoded string, out io.Writer) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return fmt.Errorf("%s: %w", jobVariable, err)
	}
	figures, err := j.run()
	result := outcome{Figures: figures}
	if err != nil && !errors.As(err, &result.ShortLead) {
		return err
	}
	return json.NewEncoder(out).Encode(result)
}

func (j job) run() (figures workload.Figures, err error) {
	contenders, contendersErr := filter(jobVariable, j.Contender, contender.All(), contenderName)
	workloads, workloadsErr := filter(jobVariable, j.Workload, allWorkloads(j.Growth, j.Items), workloadName)
	if err := errors.Join(contendersErr, workloadsErr); err != nil {
		return nil, err
	}
	if j.CPUProfile != "" {
		file, createErr := os.Create(j.CPUProfile)
		if createErr != nil {
			return nil, createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return nil, err
		}
		defer pprof.StopCPUProfile()
	}
	return workloads[0].Run(workload.Env{Contender: contenders[0], Items: j.Items, Lead: j.Lead})
}
