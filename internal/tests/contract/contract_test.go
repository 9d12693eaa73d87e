package contract

import "testing"

func TestInProcess(t *testing.T) { runEach(t, sharedTests, startInProcess) }
